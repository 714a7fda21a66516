"""Intervals and sets that hold the truth for a stated share of new rows.

The method is split conformal prediction. Of n exchangeable rows and a new one, the new one's score
is among the lowest r with probability r / (n + 1) or more. So the r-th lowest of n bounds it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, offsets
from knncli.core.search.distances import TIE
from knncli.errors import KnnError, counted

# Of the mean error. Added to every spread, since neighbours that agree exactly can still be wrong.
SPREAD_FLOOR = 0.3


class Calibration(NamedTuple):
    """How a model did on rows that it had not seen."""

    outcomes: Array  # each row's true class, or the size of its error
    confidence: Floats  # the probability that went to that class, or the neighbours' spread


def fewest_rows(coverage: float) -> int:
    return math.ceil(coverage / (1 - coverage) - 1e-9)


def _bound(scores: Floats, coverage: float) -> float:
    if len(scores) < fewest_rows(coverage):
        raise KnnError(
            f"--coverage {coverage:g} needs {counted(fewest_rows(coverage), 'row')} to "
            f"calibrate on, and the model has {len(scores):,}. Ask for less, or fit on more rows."
        )
    return float(np.sort(scores)[max(math.ceil(coverage * (len(scores) + 1) - 1e-9), 1) - 1])


@dataclass(frozen=True)
class Intervals:
    floor: float
    factor: float

    @classmethod
    def of(cls, calibration: Calibration, coverage: float) -> Intervals:
        errors, spreads = calibration
        floor = SPREAD_FLOOR * float(np.sort(errors).mean()) + 1e-150 if len(errors) else 0.0
        return cls(floor, _bound(errors / (spreads + floor), coverage))

    def around(self, predictions: Floats, spreads: Floats) -> tuple[Floats, Floats]:
        # The slack is for rounding: a mean of equal values need not quite equal them.
        half = self.factor * (spreads + self.floor) * (1 + TIE) + 1e-13 * np.abs(predictions)
        return predictions - half, predictions + half


@dataclass(frozen=True)
class Sets:
    least: Floats  # by class: the probability from which it is a candidate
    too_rare: Ints  # classes with too few rows for a bound of their own

    @classmethod
    def of(cls, calibration: Calibration, class_count: int, coverage: float) -> Sets:
        labels, support = calibration
        sizes = np.bincount(labels, minlength=class_count)
        is_rare = sizes < fewest_rows(coverage)
        # The rare classes share one bound, from their rows together if those are enough.
        pooled = is_rare[labels] if sizes[is_rare].sum() >= fewest_rows(coverage) else slice(None)
        least = np.full(class_count, -_bound(-support[pooled], coverage))
        by_class = np.split(support[np.argsort(labels)], offsets(sizes)[1:])
        for label in np.flatnonzero(~is_rare).tolist():
            least[label] = -_bound(-by_class[label], coverage)
        return cls(least, np.flatnonzero(is_rare))

    def candidates(self, predictions: Ints, probabilities: Floats) -> Mask:
        """(rows, classes). The prediction is always one, so that no set is empty."""
        found: Mask = probabilities >= self.least * (1 - TIE)
        found[np.arange(len(found)), predictions] = True
        return found
