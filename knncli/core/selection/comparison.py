"""Compare two models' scores on the same rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Floats
from knncli.core.selection.scores import Objective, Scores

# Rows are dealt to this many parts in turn. A prime, so that no cycle in a table lines up with it.
PARTS = 199


class Gain(NamedTuple):
    """The first model's advantage, with its 95% interval."""

    gain: float | None
    gain_low: float | None
    gain_high: float | None


def paired_gain(sides: Sequence[tuple[Sequence[Scores], Objective]]) -> Gain:
    """By the jackknife, which leaves out each part in turn, and so suits any metric."""
    first, second = (
        _shortfalls([part for part in parts if part.rows], objective) for parts, objective in sides
    )
    if not (np.isfinite(first[0]) and np.isfinite(second[0])):
        return Gain(None, None, None)
    gain, count = float(second[0] - first[0]), len(first) - 1
    if count < 2 or not (np.isfinite(first).all() and np.isfinite(second).all()):
        return Gain(gain, None, None)
    half = _student(count - 1) * float((count - 1) * np.var(second[1:] - first[1:])) ** 0.5
    return Gain(gain, gain - half, gain + half)


def _shortfalls(parts: list[Scores], objective: Objective) -> Floats:
    """Of the whole, and then without each part."""
    if len(parts) < 2:
        return np.array([objective.shortfall(parts[0]) if parts else np.inf])
    whole = sum(parts[1:], parts[0])
    return np.array(
        [objective.shortfall(whole), *map(objective.shortfall, _all_but_each(parts, None))]
    )


def _all_but_each(parts: list[Scores], rest: Scores | None) -> Iterator[Scores]:
    """By halves, so that few sums are made and few are held."""
    if len(parts) == 1:
        assert rest is not None
        yield rest
        return
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for own, other in (halves, halves[::-1]):
        total = sum(other[1:], other[0])
        yield from _all_but_each(own, total if rest is None else total + rest)


def _student(freedom: int) -> float:
    """The 97.5% point of Student's t. The series is within 1% from three degrees up."""
    z = 1.959964
    series = z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
    series += (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / (384 * freedom**3)
    return {1: 12.706, 2: 4.303}.get(freedom, series)
