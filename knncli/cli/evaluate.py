from dataclasses import dataclass
from functools import partial

from knncli.cli.common import Reporting
from knncli.cli.declare import Data, ModelPath
from knncli.options import Cluster, Comparing, Decisions, Gates, Reading, Reports, option


@dataclass(frozen=True)
class Options:
    heading = "Output"

    plot: str | None = option(
        "Draw the confusion matrix and curves, or predicted against true: .png, .svg or .pdf.",
        "FILE",
        default=None,
    )


def evaluate(
    model: ModelPath,
    data: Data,
    own: Options,
    decisions: Decisions,
    comparing: Comparing,
    reports: Reports,
    gates: Gates,
    reading: Reading,
    cluster: Cluster,
    common: Reporting,
) -> None:
    """Compare a model's predictions with known targets.

    A gate names rows, a metric, or a class figure such as recall:setosa.
    With --versus it may name gain, gain_low or gain_high.

    Example: `knncli evaluate model.npz test.csv --min accuracy=0.95`
    """
    from knncli.commands.evaluate import evaluate
    from knncli.files.model.file import load
    from knncli.report.documents import Document, open_reports
    from knncli.report.pictures.canvas import open_picture
    from knncli.report.pictures.scores import draw_evaluation
    from knncli.report.scores import evaluation_json, show_evaluation

    with (
        common.running(data, reading, model, comparing.versus) as context,
        open_picture(own.plot, context) as draw,
        open_reports(reports.report, context) as publish,
    ):
        result = evaluate(context, load(model), decisions, comparing, gates, cluster.scheduler)
        show = partial(show_evaluation, result=result)
        draw(drawing := partial(draw_evaluation, result=result))
        publish(Document("evaluate", result.gates, show, drawing))
    common.report(context, lambda: evaluation_json(result), show, result.gates)
