from dataclasses import dataclass

from knncli.cli.common import Reporting
from knncli.cli.declare import Data, ModelPath
from knncli.errors import UsageError
from knncli.options import Reading, option
from knncli.parsers import whole_number


@dataclass(frozen=True)
class Options:
    heading = "Row"

    row: int | None = option(
        "The row of DATA to explain, from 1. Default: 1.", "N", whole_number(1), default=None
    )
    row_id: str | None = option("Or the first row with this id.", "VALUE", str.strip, default=None)

    def __post_init__(self) -> None:
        if self.row and self.row_id is not None:
            raise UsageError("Give --row or --row-id, not both.")


def explain(
    model: ModelPath, data: Data, own: Options, reading: Reading, common: Reporting
) -> None:
    """Show why a row got its prediction.

    Example: `knncli explain model.npz new.csv --row 3`
    """
    from knncli.commands.explain import explain
    from knncli.files.model.file import load
    from knncli.report.explain import explanation_json, show_explanation

    with common.running(data, reading, model) as context:
        result = explain(context, load(model), own.row or 1, own.row_id)
    common.report(
        context, lambda: explanation_json(result), lambda page: show_explanation(page, result)
    )
