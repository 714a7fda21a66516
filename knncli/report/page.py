"""The pieces that every report is made of."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from knncli.commands.shared.gates import DeadColumns, Gate
from knncli.errors import listed

Cell = str | tuple[str, str]  # text, or text and its style
Json = dict[str, Any]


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


def styled(cell: Cell) -> tuple[str, str]:
    return (cell, "") if isinstance(cell, str) else cell


def alignments(align: str, count: int) -> list[bool]:
    """Whether each column is to the right."""
    return [letter == "r" for letter in align.ljust(count, align[-1])[:count]]


class Page:
    """Where a report goes. Any cell may be a user's text, so every cell is escaped."""

    width = 120  # for choosing a layout; nothing is cut to fit it
    is_unicode = True

    def line(self, *parts: Cell) -> None:
        raise NotImplementedError

    def heading(self, title: str, note: str = "") -> None:
        raise NotImplementedError

    def table(
        self, header: Sequence[str] | None, rows: Iterable[Sequence[Cell]], align: str
    ) -> None:
        """`align` has an 'l' or 'r' per column; the last stands for any further ones."""
        raise NotImplementedError

    def bar(self, share: float, width: int = 20) -> Cell:
        return ("█" if self.is_unicode else "#") * round(share * width), "cyan"

    def sparkline(self, shares: Iterable[float]) -> Cell:
        steps = "▁▂▃▄▅▆▇█" if self.is_unicode else "_.-:=+*#"
        return "".join(steps[round(share * 7)] for share in shares), "cyan"

    def gates(self, gates: Sequence[Gate]) -> None:
        if gates:
            self.heading("Gates")
            marks = {True: ("passed", "green"), False: ("FAILED", "bold red")}
            self.table(None, [[marks[gate.passed], gate_text(gate)] for gate in gates], "l")
