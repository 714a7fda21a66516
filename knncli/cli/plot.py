from dataclasses import dataclass

from knncli.cli.common import Common
from knncli.cli.declare import ModelPath, OptionalData
from knncli.options import Reading, option
from knncli.parsers import column_names


@dataclass(frozen=True)
class Options:
    heading = "Output"

    output: str = option(
        "The picture: .png, .svg or .pdf. Default: plot.png.",
        "FILE",
        default="plot.png",
        short="-o",
    )
    columns: tuple[str, ...] = option(
        "The two features to draw. Default: the first two principal components.",
        "A,B",
        column_names,
        default=(),
    )


def plot(
    model: ModelPath, data: OptionalData, own: Options, reading: Reading, common: Common
) -> None:
    """Draw the training rows, DATA's predictions and the decision regions.

    Example: `knncli plot model.npz test.csv -o model.png`
    """
    from knncli.commands.plot import scene
    from knncli.files.model.file import load
    from knncli.report.pictures.canvas import open_picture
    from knncli.report.pictures.scene import draw_scene

    with (
        common.running(data or None, reading, model) as context,
        open_picture(own.output, context) as draw,
    ):
        laid_out = scene(context, load(model), own.columns)
        draw(lambda figure: draw_scene(figure, laid_out))
    common.note_written("the picture", own.output)
