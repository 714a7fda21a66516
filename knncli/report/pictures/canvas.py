"""Open a picture file, and hand out a figure to draw on."""

import logging
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import PurePath
from typing import IO, TYPE_CHECKING, Any

from knncli.commands.shared.context import Context
from knncli.errors import UsageError, missing_extra, printable, quoted
from knncli.files.atomic import open_output

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Drawing = Callable[["Figure"], None]
_UNDATED: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_STYLE = {
    "text.parse_math": False,  # a label's $ and _ are drawn as written
    "svg.fonttype": "none",
    "svg.hashsalt": "knncli",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "legend.frameon": False,
}


@contextmanager
def open_picture(path: str | None, context: Context) -> Iterator[Callable[[Drawing], None]]:
    """Yields a function that draws and saves; without a path, it does nothing."""
    if path is None:
        yield lambda drawing: None
        return
    kind = PurePath(path).suffix.lower().lstrip(".")
    if kind not in _UNDATED:
        raise UsageError(f"A plot's name must end in .png, .svg or .pdf, unlike {quoted(path)}.")
    if not find_spec("matplotlib"):
        raise missing_extra("Plotting", "plot")

    def save(drawing: Drawing) -> None:
        with output.writing() as stream:
            has_all_characters = render(drawing, stream, kind)
        output.commit()
        if not has_all_characters and kind != "svg":  # which holds text for its viewer to draw
            context.warnings.append(
                f"The font lacks some characters, which {path} shows as boxes. An .svg keeps them."
            )

    with open_output(path, context.inputs) as output:
        yield save


def render(drawing: Drawing, stream: IO[bytes], kind: str) -> bool:
    """Says whether the font had every character. Other warnings are about crowded layouts."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from matplotlib import style
    from matplotlib.figure import Figure

    with style.context(["default", _STYLE]), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = Figure(figsize=(8.5, 5.8), dpi=130, layout="constrained")
        drawing(figure)
        figure.savefig(stream, format=kind, metadata=_UNDATED[kind])
    return not any("missing from" in str(one.message) for one in caught)


def label(text: object, longest: int = 32) -> str:
    spelled = printable(text)
    return spelled if len(spelled) <= longest else f"{spelled[: longest - 1]}…"


def legend(owner: Any, handles: Sequence[Any], names: Sequence[str], **options: Any) -> None:
    made = owner.legend(handles, ["."] * len(names), **options)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set_text(name)  # set afterwards, because a legend drops labels that start with _
