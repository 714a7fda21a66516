"""Standard error: errors, warnings, notes and progress. Loads rich only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from knncli.errors import printable

_STYLES = {"Error": "bold red", "Gate failed": "bold red", "Warning": "bold yellow"}


def on_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def say(kind: str, message: str) -> None:
    line = f"{kind}: {printable(message)}" if kind else printable(message)
    with suppress(OSError):  # with nowhere to complain, the exit code still tells
        if on_terminal():
            from rich.console import Console
            from rich.text import Text

            text = Text(line)
            text.stylize(_STYLES.get(kind, ""), 0, len(kind) + 1)
            Console(stderr=True).print(text)
        elif sys.stderr:
            print(line, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(*, shown: bool) -> Iterator[Callable[[str, float | None], None]]:
    if not (shown and on_terminal()):
        yield lambda doing, share: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda doing, share: bar.update(
            task, description=doing, completed=share or 0, total=None if share is None else 1.001
        )
