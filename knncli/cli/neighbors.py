import sys
from typing import Annotated

import typer

from knncli.cli.common import Common
from knncli.errors import counted
from knncli.options import Columns, Pairing, Reading, Writing
from knncli.settings import Distances

Reference = Annotated[
    str,
    typer.Argument(metavar="REFERENCE", help="The table, or the model, to search in.", hidden=True),
]
_QUERIES = "Tables whose rows are looked up. Without them, each reference row meets the others."
Queries = Annotated[
    list[str] | None, typer.Argument(metavar="[QUERIES...]", help=_QUERIES, hidden=True)
]


def neighbors(
    reference: Reference,
    queries: Queries,
    distances: Distances,
    pairing: Pairing,
    columns: Columns,
    writing: Writing,
    reading: Reading,
    common: Common,
) -> None:
    """List each row's nearest rows, one pair to a line.

    Example: `knncli neighbors shops.csv customers.csv --metric haversine --features lat,lon -k 3`
    """
    from knncli.commands.neighbors import neighbors

    rows_on_screen = not writing.output and sys.stdout.isatty()
    with common.running(
        [reference, *(queries or [])], reading, show_progress=not rows_on_screen
    ) as context:
        pairs = neighbors(context, columns, distances, pairing, writing)
    common.note_written(counted(pairs, "pair"), writing.output)
