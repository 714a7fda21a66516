from dataclasses import dataclass
from functools import partial

from knncli.cli.common import Reporting
from knncli.cli.declare import Data
from knncli.options import Columns, Folding, Gates, Reading, Reports, Selection, option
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
    reports: Reports,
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
    from knncli.report.documents import Document, open_reports
    from knncli.report.pictures.canvas import open_picture
    from knncli.report.pictures.scores import draw_validation

    with (
        common.running(data, reading) as context,
        open_picture(own.plot, context) as draw,
        open_reports(reports.report, context) as publish,
    ):
        result = cv(
            context,
            columns,
            grid,
            folding,
            selection,
            gates,
            own.output,
            only_ranks=not common.json,
        )
        saved_as = own.output if all_passed(result.gates) else None
        show = partial(show_validation, result=result, saved_as=saved_as)
        draw(drawing := partial(draw_validation, result=result))
        publish(Document("cv", result.gates, show, drawing))
    common.report(context, lambda: validation_json(result), show, result.gates)
