"""How far a column of new rows is from the same column in training."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array


class ColumnDrift(NamedTuple):
    name: str
    gap: float
    drift: float | None  # what is left of the gap beyond chance


@dataclass(frozen=True)
class Drift:
    """The one check of columns rather than rows."""

    columns: list[ColumnDrift]  # the worst first

    @classmethod
    def of(cls, gaps: dict[str, tuple[float, int]], training_rows: int) -> "Drift":
        """From each column's gap, and the number of new rows that it was measured on."""
        columns = [
            ColumnDrift(name, gap, beyond_chance(gap, len(gaps), training_rows, rows))
            for name, (gap, rows) in gaps.items()
        ]
        return cls(sorted(columns, key=lambda one: (-(one.drift or 0), -one.gap)))

    @property
    def summary(self) -> float | None:
        return max((one.drift for one in self.columns if one.drift is not None), default=None)


def number_gap(training: Array, new: Array) -> float:
    """The Kolmogorov-Smirnov statistic. A missing value counts as above every number."""
    sides = [np.sort(side.astype(np.float64)) for side in (training, new)]
    values = np.concatenate(sides)
    below, other = (np.searchsorted(side, values, side="right") / len(side) for side in sides)
    return float(np.abs(below - other).max())


def category_gap(training: Array, new: Array, levels: int, commonest_unseen: int) -> float:
    """The largest gap in a level's share. Codes outside range(levels) are unseen values."""
    known = new[(new >= 0) & (new < levels)]
    gaps = np.bincount(training, minlength=levels) / len(training) - np.bincount(
        known, minlength=levels
    ) / len(new)
    return max(float(np.abs(gaps).max()), commonest_unseen / len(new))


def beyond_chance(gap: float, columns: int, training_rows: int, new_rows: int) -> float | None:
    """What is left of a gap after the most that sampling explains in any of the columns.

    That allowance fails about one time in twenty. None if the rows are too few to tell anything.
    """
    allowance = math.sqrt(math.log(40 * columns) * (1 / training_rows + 1 / new_rows) / 2)
    return max(0.0, (gap - allowance) / (1 - allowance)) if allowance < 1 else None
