"""Choose, for each gap in a table, the row whose value fills it.

Each column is searched in a space of its own: a linear guess at it, and the few columns that say
most about it. Other gaps take their estimates so far, so a second round improves on the first.
"""

from collections.abc import Callable

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, Points, spread_sample
from knncli.core.predict.targets import Labels, Quantities, Targets
from knncli.core.search.searcher import Searcher
from knncli.core.selection.ridge import ridge_directions
from knncli.core.transforms.fitting import pipeline_in_units
from knncli.settings import Settings

ROUNDS = (1000, 50_000)  # the most donors in each; the first only prepares the second
NEIGHBOURS = 20
MOST_TAUGHT = 3000  # rows that shape a column's space
BINS = 12  # of a number, or commonest levels of a category
MOST_INPUTS = 30  # columns in the linear guess
MOST_COORDINATES = 8  # columns beside it
GUESS_WEIGHT = 0.7
SHARPNESS = 3


class _Column:
    """One column's values, as estimated so far, in the forms that other columns use."""

    def __init__(self, values: Array, is_gap: Mask, is_category: bool) -> None:
        self.values, self.is_category = values, is_category
        self.known, self.gaps = np.flatnonzero(~is_gap), np.flatnonzero(is_gap)
        present = values[self.known]
        if is_category:
            order = np.argsort(-np.bincount(present, minlength=values.max() + 1), stable=True)
            self.bins = np.minimum(np.argsort(order)[values], BINS)
            typical = self.known[(present == order[0]).argmax()]
        else:
            ordered = np.sort(present.astype(np.float64))
            self.bins = ordered[len(ordered) * np.arange(1, BINS) // BINS].searchsorted(values)
            low, high = ordered[len(ordered) // 500], ordered[-1 - len(ordered) // 500]
            low, high = (low, high) if low < high else (ordered[0], ordered[-1])
            scaled = (values.clip(low, high).astype(np.float64) - low) / ((high - low) or 1)
            self.scaled = (scaled - scaled[self.known].mean()) / (scaled[self.known].std() or 1)
            typical = self.known[(present == ordered[len(ordered) // 2]).argmax()]
        self.source = np.where(is_gap, typical, np.arange(len(values)))

    def inputs(self, rows: Ints) -> Floats:
        """(rows, 1) for a number; for a category, an indicator of each common level."""
        if self.is_category:
            return np.eye(BINS + 1)[self.bins[self.source[rows]]]
        values: Floats = self.scaled[self.source[rows], None]
        return values


def find_donors(
    points: Points, is_gap: Mask, fillable: Mask, advance: Callable[[float], None]
) -> dict[int, Ints]:
    """For each column that is filled: the row whose value each row takes, mostly its own."""
    numbers = points.numbers.shape[1]
    every = [*points.numbers.T, *points.codes.T]
    columns = {
        at: _Column(values, is_gap[:, at], at >= numbers)
        for at, values in enumerate(every)
        if not is_gap[:, at].all()
    }
    wanted = [at for at, one in columns.items() if fillable[at] and len(one.gaps)]
    for most in ROUNDS:
        for at in wanted:
            if others := [one for place, one in columns.items() if place != at]:
                columns[at].source[columns[at].gaps] = _donors(columns[at], others, most)
            advance(1 / len(ROUNDS) / len(wanted))
    return {at: columns[at].source for at in wanted}


def _donors(column: _Column, others: list[_Column], most: int) -> Ints:
    known = column.known[spread_sample(len(column.known), most)]
    place = _space(column, others, known[spread_sample(len(known), MOST_TAUGHT)])
    rows = Points.of_numbers(place(known))
    searcher = Searcher(rows, pipeline_in_units(np.ones(rows.width), Settings()), "euclidean", 2)
    distances, nearest = searcher.nearest(
        Points.of_numbers(place(column.gaps)), min(NEIGHBOURS, len(known))
    )
    weights = np.exp(-SHARPNESS * distances / np.maximum(distances[:, -1:], 1e-300))
    donors, values = known[nearest], column.values[known[nearest]]
    if column.is_category:  # the commonest
        chosen = np.vecdot(values[:, :, None] == values[:, None], weights[:, None]).argmax(axis=1)
    else:  # the median
        order = np.argsort(values, stable=True)
        weights, donors = (
            np.take_along_axis(weights, order, 1),
            np.take_along_axis(donors, order, 1),
        )
        shares = np.cumsum(weights, axis=1) / weights.sum(axis=1, keepdims=True)
        chosen = (shares >= 0.5).argmax(axis=1)
    found: Ints = donors[np.arange(len(donors)), chosen]
    return found


def _space(column: _Column, others: list[_Column], rows: Ints) -> Callable[[Ints], Floats]:
    outcomes = column.inputs(rows)
    outcomes = outcomes - outcomes.mean(axis=0)
    strengths = np.array([_association(one.bins[one.source[rows]], outcomes) for one in others])
    best = np.argsort(-strengths, stable=True)[:MOST_INPUTS]
    others, strengths = [others[at] for at in best], strengths[best] / (strengths.max() or 1)
    targets: Targets = (
        Labels(column.bins[rows], BINS + 1) if column.is_category else Quantities(outcomes[:, 0])
    )
    guess = ridge_directions(np.hstack([one.inputs(rows) for one in others]), targets, 4)
    near = [at for at in range(min(len(others), MOST_COORDINATES)) if strengths[at] > 0.1]

    def place(asked: Ints) -> Floats:
        inputs = [one.inputs(asked) for one in others]
        return np.hstack(
            [np.hstack(inputs) @ guess * GUESS_WEIGHT, *(inputs[at] * strengths[at] for at in near)]
        )

    return place


def _association(bins: Ints, outcomes: Floats) -> float:
    """The root of the variance that lies between the bins, beyond what chance puts there."""
    sizes = np.bincount(bins)
    between = sum(
        np.square(np.bincount(bins, one)) @ (1 / np.maximum(sizes, 1)) for one in outcomes.T
    )
    return float(max(between - np.count_nonzero(sizes) * outcomes.var(axis=0).sum(), 0) ** 0.5)
