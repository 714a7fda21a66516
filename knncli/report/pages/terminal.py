"""A report on standard output."""

import sys
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import IO, TYPE_CHECKING

from knncli.errors import printable
from knncli.report.page import Cell, Page, alignments, styled

if TYPE_CHECKING:
    from rich.text import Text


class Terminal(Page):
    """Users' text goes in as plain `Text` with its control characters spelled out."""

    def __init__(self, file: IO[str] | None = None) -> None:
        from rich.console import Console  # not needed for --json

        on_terminal = (file or sys.stdout).isatty()
        self._console = Console(
            file=file, force_terminal=on_terminal, width=None if on_terminal else 100_000
        )
        self.width = self._console.width if on_terminal else Page.width
        self.is_unicode = self._console.encoding.startswith("utf")

    def line(self, *parts: Cell) -> None:
        self._console.print(_text(*parts))

    def heading(self, title: str, note: str = "") -> None:
        self.line()
        self.line((title, "bold"), (note and f"  {note}", "dim"))

    def table(
        self, header: Sequence[str] | None, rows: Iterable[Sequence[Cell]], align: str
    ) -> None:
        from rich.segment import Segment, Segments
        from rich.table import Table

        cells = [[_text(cell) for cell in row] for row in rows]
        table = Table(
            box=None, show_header=header is not None, header_style="dim", padding=(0, 0, 0, 2)
        )
        titles = header or [""] * len(cells[0])
        for title, is_right in zip(titles, alignments(align, len(titles)), strict=True):
            table.add_column(_text(title), justify="right" if is_right else "left", overflow="fold")
        for row in cells:
            table.add_row(*row)
        segments = []
        for line in self._console.render_lines(table, pad=False):
            while line and not line[-1].text.strip():
                line.pop()
            line[-1:] = [Segment(last.text.rstrip(), last.style) for last in line[-1:]]
            segments += [*line, Segment.line()]
        self._console.print(Segments(segments), end="")

    def columns_that_fit(self, rows: Sequence[Sequence[Cell]]) -> int:
        widths = (
            2 + max(_text(cell).cell_len for cell in column) for column in zip(*rows, strict=True)
        )
        return sum(total <= self.width for total in accumulate(widths))


def _text(*parts: Cell) -> Text:
    from rich.text import Text

    return Text.assemble(*((printable(text), style) for text, style in map(styled, parts)))
