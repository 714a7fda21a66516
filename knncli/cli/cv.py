from dataclasses import dataclass

from knncli.cli.common import Reporting
from knncli.cli.declare import Data
from knncli.options import Columns, Folding, Gates, Reading, Selection, option
from knncli.settings import Grid


@dataclass(frozen=True)
class Options:
    heading = "Output"

    output: str | None = option(
        "Fit the best setting on all rows, and save it here.", "FILE", default=None, short="-o"
    )
    plot: str | None = option("Draw the score against k: .png, .svg or .pdf.", "FILE", default=None)


def cv(
    data: Data,
    columns: Columns,
    grid: Grid,
    folding: Folding,
    selection: Selection,
    own: Options,
    gates: Gates,
    reading: Reading,
    common: Reporting,
) -> None:
    """Cross-validate one setting, or a grid of them.

    The options -k, --metric, --weights and --scale take lists, such as 1,3,5 or 1..30.

    Example: `knncli cv train.csv -t species -k 1..30 --weights uniform,distance -o model.npz`
    """
    from knncli.commands.cv import cv
    from knncli.commands.shared.gates import all_passed
    from knncli.report.cv import show_validation, validation_json
    from knncli.report.pictures.canvas import open_picture
    from knncli.report.pictures.scores import draw_validation

    with common.running(data, reading) as context, open_picture(own.plot, context) as draw:
        result = cv(context, columns, grid, folding, selection, gates, own.output)
        draw(lambda figure: draw_validation(figure, result))
    saved_as = own.output if all_passed(result.gates) else None
    common.report(
        context,
        lambda: validation_json(result),
        lambda: show_validation(result, saved_as),
        result.gates,
    )
