from dataclasses import dataclass

from knncli.cli.common import Common
from knncli.cli.declare import OptionalData
from knncli.errors import counted
from knncli.options import Columns, Reading, Writing, switch


@dataclass(frozen=True)
class Options:
    heading = "Output"

    flag: bool = switch("Add 'imputed', with the names of the columns that were filled.")


def impute(
    data: OptionalData,
    writing: Writing,
    own: Options,
    columns: Columns,
    reading: Reading,
    common: Common,
) -> None:
    """Fill a table's missing numbers, dates and categories from each row's neighbours.

    Every other cell is written as it was. A column in -t or --ignore is neither filled nor used.

    Example: `knncli impute survey.csv --flag -o filled.csv`
    """
    from knncli.commands.impute import impute

    with common.running(data or [], reading, show_progress=bool(writing.output)) as context:
        cells = impute(context, columns, writing, own.flag)
    common.note_written(f"the table, with {counted(cells, 'cell')} filled,", writing.output)
