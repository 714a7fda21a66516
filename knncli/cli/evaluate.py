from dataclasses import dataclass

from knncli.cli.common import Reporting
from knncli.cli.declare import Data, ModelPath
from knncli.options import Cluster, Comparing, Decisions, Gates, Reading, option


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
    from knncli.report.pictures.canvas import open_picture
    from knncli.report.pictures.scores import draw_evaluation
    from knncli.report.scores import evaluation_json, show_evaluation

    with (
        common.running(data, reading, model, comparing.versus) as context,
        open_picture(own.plot, context) as draw,
    ):
        result = evaluate(context, load(model), decisions, comparing, gates, cluster.scheduler)
        draw(lambda figure: draw_evaluation(figure, result))
    common.report(
        context, lambda: evaluation_json(result), lambda: show_evaluation(result), result.gates
    )
