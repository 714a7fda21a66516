"""Standard output: the pieces that every report is made of."""

import json
import math
import sys
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from knncli.commands.shared.gates import DeadColumns, Gate
from knncli.errors import listed, printable

if TYPE_CHECKING:
    from rich.text import Text

Cell = str | tuple[str, str]  # text, or text and its style
Json = dict[str, Any]
WIDTH_OFF_TERMINAL = 120  # for choosing a layout; nothing is cut to fit it


def print_json(report: Json, warnings: list[str], gates: Sequence[Gate] | None = None) -> None:
    if gates is not None:
        report["gates"] = [{**vars(gate), "passed": gate.passed} for gate in gates]
    print(json.dumps({**report, "warnings": warnings}, allow_nan=False), flush=True)


def figure(value: float | None) -> str:
    if value is None:
        return "n/a"
    if isinstance(value, int):
        return f"{value:,}"
    size = abs(value)
    if size == 0 or 0.001 <= size < 10:
        return f"{value:.4f}"
    return (
        f"{value:,.{max(3 - int(math.log10(size)), 0)}f}" if 10 <= size < 1e12 else f"{value:.4g}"
    )


def percent(share: float | None, digits: int = 1) -> str:
    """Never rounded to none or all of the rows, unless that is so."""
    if share is None:
        return "n/a"
    step = 10.0 ** -(digits + 2)
    if 0 < share < step / 2:
        return f"<{step:.{digits}%}"
    return f">{1 - step:.{digits}%}" if 1 - step / 2 <= share < 1 else f"{share:.{digits}%}"


def gate_text(gate: Gate) -> str:
    if isinstance(gate, DeadColumns):
        return (
            f"{listed(gate.columns)} is missing in every row, and training nearly always had it. "
            "To go on all the same, use --max missing=1"
        )
    value = "undefined" if gate.value is None else figure(gate.value)
    if (
        gate.value is not None
        and (float(value.replace(",", "")) - gate.limit) * (gate.value - gate.limit) <= 0
        and not gate.passed
    ):
        value = f"{gate.value:.10g}"  # rounded, it would seem to pass
    return (
        f"{gate.name} is {value}, and must be at "
        f"{'least' if gate.kind == 'min' else 'most'} {gate.limit:.10g}"
    )


class Page:
    """Users' text goes in as plain `Text` with its control characters spelled out."""

    def __init__(self) -> None:
        from rich.console import Console  # not needed for --json

        on_terminal = sys.stdout.isatty()
        self._console = Console(force_terminal=on_terminal, width=None if on_terminal else 100_000)
        self.width = self._console.width if on_terminal else WIDTH_OFF_TERMINAL
        self._is_unicode = self._console.encoding.startswith("utf")

    def line(self, *parts: Cell) -> None:
        self._console.print(_text(*parts))

    def heading(self, title: str, note: str = "") -> None:
        self.line()
        self.line((title, "bold"), (note and f"  {note}", "dim"))

    def table(
        self, header: Sequence[str] | None, rows: Iterable[Sequence[Cell]], align: str
    ) -> None:
        """`align` has an 'l' or 'r' per column; the last stands for any further ones."""
        from rich.segment import Segment, Segments
        from rich.table import Table

        cells = [[_text(cell) for cell in row] for row in rows]
        table = Table(
            box=None, show_header=header is not None, header_style="dim", padding=(0, 0, 0, 2)
        )
        for place, title in enumerate(header or [""] * len(cells[0])):
            is_right = align[min(place, len(align) - 1)] == "r"
            table.add_column(_text(title), justify="right" if is_right else "left", overflow="fold")
        for row in cells:
            table.add_row(*row)
        for line in self._console.render_lines(table, pad=False):
            while line and not line[-1].text.strip():
                line.pop()
            line[-1:] = [Segment(last.text.rstrip(), last.style) for last in line[-1:]]
            self._console.print(Segments([*line, Segment.line()]), end="")

    def columns_that_fit(self, rows: Sequence[Sequence[Cell]]) -> int:
        widths = (
            2 + max(_text(cell).cell_len for cell in column) for column in zip(*rows, strict=True)
        )
        return sum(total <= self.width for total in accumulate(widths))

    def bar(self, share: float, width: int = 20) -> Cell:
        return ("█" if self._is_unicode else "#") * round(share * width), "cyan"

    def sparkline(self, shares: Iterable[float]) -> Cell:
        steps = "▁▂▃▄▅▆▇█" if self._is_unicode else "_.-:=+*#"
        return "".join(steps[round(share * 7)] for share in shares), "cyan"

    def gates(self, gates: Sequence[Gate]) -> None:
        if gates:
            self.heading("Gates")
            marks = {True: ("passed", "green"), False: ("FAILED", "bold red")}
            self.table(None, [[marks[gate.passed], gate_text(gate)] for gate in gates], "l")


def _text(*parts: Cell) -> "Text":
    from rich.text import Text

    styled = [(part, "") if isinstance(part, str) else part for part in parts]
    return Text.assemble(*((printable(text), style) for text, style in styled))
