"""Replace each number by its quantile among the training values, from 0 to 1."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points
from knncli.core.profile import present, sorted_columns
from knncli.core.transforms.step import Shape, Step

MOST_KNOTS = 256


@dataclass(frozen=True, eq=False)
class Rank(Step):
    name = "rank"

    knots: Floats  # (columns, knots): evenly spaced quantiles, or all the values of a short column

    @classmethod
    def fit(cls, numbers: Array) -> Rank:
        count = max(min(len(numbers), MOST_KNOTS), 2)
        knots = np.zeros((numbers.shape[1], count))
        for column in range(len(knots)):
            if len(values := present(sorted_columns(numbers[:, column, None])[0])):
                places = np.rint(np.linspace(0, len(values) - 1, count)).astype(np.intp)
                knots[column] = values[places]
        return cls(knots + 0.0)

    def transform(self, rows: Points) -> Points:
        values = rows.numbers.astype(np.float64, order="C")
        for column, knots in zip(values.T, self.knots, strict=True):
            column[:] = _ranks(column, knots)
        return rows.with_numbers(values)

    def checked_shape(self, given: Shape) -> Shape:
        knots = self.require("knots", (given.numbers, None))
        self.check(knots.shape[1] > 1 and (np.diff(knots) >= 0).all(), "knots")
        return given


def _ranks(values: Floats, knots: Floats) -> Floats:
    distinct, first, count = np.unique(knots, return_index=True, return_counts=True)
    middles = (first + (count - 1) / 2) / (len(knots) - 1)
    if len(distinct) == 1:
        return np.full(len(values), middles[0])
    below, share = between_knots(values, distinct)
    ranks: Floats = middles[below] + share * np.diff(middles)[below]
    return ranks


def between_knots(values: Floats, knots: Floats) -> tuple[Ints, Floats]:
    """The knot below each value, and the share of the way to the next. The ends hold the rest."""
    # Not np.interp, whose slopes overflow between knots that are very close.
    inside = values.clip(knots[0], knots[-1])
    below = np.searchsorted(knots[1:-1], inside, side="right")
    return below, (inside - knots[below]) / np.diff(knots)[below]
