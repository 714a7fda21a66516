"""How far each column of new rows is from the same column in training, batch by batch."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import (
    Array,
    Floats,
    Ints,
    Points,
    column_extremes,
    merged_sample,
    offsets,
    spread_sample,
)
from knncli.core.diagnostics.swaps import find_swaps
from knncli.core.profile import sorted_columns

MOST_KNOTS = 512  # in a column; fewer in a very wide table
MOST_CELLS = 1_000_000  # of the training rows that stand for them all
FEWEST_SAMPLED = 2000  # rows
FEWEST_STUCK = 50  # rows
STUCK_CHANCE = 1e-6
SWAP_ROWS = 512  # new ones that are looked at for a swap, against four times as many
MOST_SWAP_COLUMNS = 64


@dataclass(frozen=True)
class Histogram:
    """Counts of rows, which take the same room for any number of them."""

    rows: int
    below: Ints  # (number columns, 2, knots): under each knot, and at or under it
    levels: Ints  # each category column's unseen values, and then its levels
    low: Floats  # (number columns,)
    high: Floats
    sample: Array  # a few whole rows' numbers

    def __add__(self, other: Histogram) -> Histogram:
        return Histogram(
            self.rows + other.rows,
            self.below + other.below,
            self.levels + other.levels,
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
            merged_sample(self.sample, self.rows, other.sample, other.rows, SWAP_ROWS),
        )


class ColumnDrift(NamedTuple):
    name: str
    gap: float
    drift: float | None  # what is left of the gap beyond chance
    stuck_on: float | None  # the one value, or level, that every row has
    place: int  # numbers first, then categories
    swapped_with: str | None = None


@dataclass(frozen=True)
class Drift:
    reference: Reference
    new: Histogram
    columns: list[ColumnDrift]  # the worst first

    @property
    def worst(self) -> float | None:
        return max((one.drift for one in self.columns if one.drift is not None), default=None)

    @property
    def stuck(self) -> list[ColumnDrift]:
        return [one for one in self.columns if one.stuck_on is not None]


class Reference:
    """The training rows' distribution, column by column."""

    def __init__(
        self, training: Points, level_counts: Sequence[int], dates: Collection[int]
    ) -> None:
        rows = spread_sample(
            len(training), max(MOST_CELLS // max(training.width, 1), FEWEST_SAMPLED)
        )
        sample, self._dates = training[rows], dates
        count = min(
            len(rows), MOST_KNOTS, max(MOST_CELLS // 16 // max(sample.numbers.shape[1], 1), 32)
        )
        ordered = sorted_columns(sample.numbers)
        quantiles = ordered[:, np.linspace(0, len(rows) - 1, count).astype(np.intp)]
        # A gap sorts above every number, so the last knot counts them.
        self.knots = np.column_stack([quantiles, np.full(len(ordered), np.nan)])
        # float32 sorts twice as fast, and takes 0.1 saved as float32 for 0.1. It must keep the
        # knots apart.
        with np.errstate(over="ignore", invalid="ignore"):
            rounded = self.knots.astype(np.float32)
            is_fine = np.array_equal(np.diff(rounded) > 0, np.diff(self.knots) > 0)
            self._knots = rounded if is_fine else self.knots
            ordered = ordered.astype(self._knots.dtype, copy=False)
        self._sizes = np.array(level_counts, np.intp) + 1
        self.training = self._counted(ordered, sample, 4 * SWAP_ROWS)

    def count(self, points: Points) -> Histogram:
        """A category's code outside its levels is an unseen value."""
        with np.errstate(over="ignore"):
            ordered = sorted_columns(points.numbers, self._knots.dtype)
        return self._counted(ordered, points, SWAP_ROWS)

    def _counted(self, ordered: Array, points: Points, sampled: int) -> Histogram:
        below, codes = np.empty((len(ordered), 2, self.knots.shape[1]), np.intp), points.codes
        for values, knots, counts in zip(ordered, self._knots, below, strict=True):
            counts[0], counts[1] = values.searchsorted(knots), values.searchsorted(knots, "right")
        places = np.where(codes < self._sizes - 1, np.maximum(codes + 1, 0), 0) + offsets(
            self._sizes
        )
        ends = np.full((2, len(ordered)), np.nan)
        if len(codes):
            ends[:] = ordered[:, 0], ordered[np.arange(len(ordered)), below[:, 0, -1] - 1]
            alike = np.flatnonzero(ends[0] == ends[1])  # perhaps only after rounding
            ends[:, alike] = column_extremes(points.numbers.take(alike, axis=1))
        levels = np.bincount(places.ravel(), minlength=self._sizes.sum())
        return Histogram(
            len(codes), below, levels, ends[0], ends[1], _sample(points.numbers, sampled)
        )

    def levels_of(self, histogram: Histogram, place: int) -> Ints:
        category = place - len(self.knots)
        return histogram.levels[offsets(self._sizes)[category] :][: self._sizes[category]]

    def compare(self, new: Histogram, names: Sequence[str | None], others: int = 0) -> Drift:
        """A column with no name is passed over. `others` are more columns that are being tested."""
        tested = [
            (place, name) for place, name in enumerate(names) if name is not None and new.rows
        ]
        columns, swaps, rests = [], self._swaps(new, names), self._apart_from_modes(new)
        for place, name in tested:
            measure = self._number if place < len(self.knots) else self._category
            gap, value, usual = measure(new, place)
            # Stuck, if so many rows alike would be all but impossible at the value's usual share.
            is_stuck = new.rows >= FEWEST_STUCK and usual**new.rows < STUCK_CHANCE / len(tested)
            drift = beyond_chance(gap, len(tested) + others, self.training.rows, new.rows)
            if rest := rests.get(place):
                other = beyond_chance(rest[0], len(tested) + others, *rest[1:])
                gap, drift = (rest[0], other) if (other or 0) > (drift or 0) else (gap, drift)
            drift, stuck_on = 1.0 if place in swaps else drift, value if is_stuck else None
            columns.append(ColumnDrift(name, gap, drift, stuck_on, place, swaps.get(place)))
        return Drift(self, new, worst_first(columns))

    def _swaps(self, new: Histogram, names: Sequence[str | None]) -> dict[int, str | None]:
        """By place: the name of the column that it has changed places with."""
        places = [at for at in range(new.sample.shape[1]) if names[at] is not None]
        found = find_swaps(self.training.sample[:, places], new.sample[:, places])
        partners = {places[one]: names[places[other]] for one, other in found.items()}
        return {at: name for at, name in partners.items() if name != names[at]}  # not in a vector

    def _number(self, new: Histogram, place: int) -> tuple[float, float, float]:
        """The Kolmogorov-Smirnov statistic; any value that all rows share, and its usual share."""
        old, now = (one.below[place] / one.rows for one in (self.training, new))
        if place in self._dates:  # later dates are no surprise, but earlier ones and gaps are
            return max(now[0, 0], abs(now[0, -1] - old[0, -1])), 0, 1
        gap, value = float(np.abs(old - now).max()), float(new.low[place])
        if value != new.high[place] or now[0, -1] < 1:
            return gap, 0, 1
        with np.errstate(over="ignore"):
            rounded = self._knots.dtype.type(value)
        at = int(self._knots[place].searchsorted(rounded))
        share = old[1, at] - old[0, at] if self._knots[place, at] == rounded else 0
        return gap, value, self._at_most(share)

    def _apart_from_modes(self, new: Histogram) -> dict[int, tuple[float, int, int]]:
        """For a column that is mostly one value: the gap among its other rows, and how many."""
        equal = self.training.below[:, 1] - self.training.below[:, 0]
        places = np.flatnonzero(2 * equal.max(axis=1) > self.training.rows)
        modes, shares, sizes = equal[places].argmax(axis=1), [], []
        for one in (self.training, new):
            counts = one.below[places]
            below, at_most = (one.below[places, side, modes][:, None, None] for side in (0, 1))
            sizes.append(rest := one.rows - (at_most - below))
            shares.append((counts - (at_most - below) * (counts >= at_most)) / np.maximum(rest, 1))
        gaps = np.abs(shares[0] - shares[1]).max(axis=(1, 2))
        every = zip(*(one.ravel().tolist() for one in (places, gaps, *sizes)), strict=True)
        return {
            at: (gap, old, now)
            for at, gap, old, now in every
            if old and now and at not in self._dates
        }

    def _category(self, new: Histogram, place: int) -> tuple[float, float, float]:
        """The largest gap in a level's share, and the rest as for a number."""
        counts, now = self.levels_of(self.training, place), self.levels_of(new, place) / new.rows
        old = counts / self.training.rows
        # New rows have unseen values about as often as training rows had lone ones (Good-Turing).
        unseen = now[0] - np.count_nonzero(counts == 1) / self.training.rows
        gap, level = max(float(np.abs(old - now)[1:].max()), unseen), int(now.argmax())
        return gap, level - 1, self._at_most(old[level]) if level and now[level] == 1 else 1

    def _at_most(self, share: float) -> float:
        """A training share, allowing for the luck of its sample."""
        rows = self.training.rows
        return float(min(share + 3 * math.sqrt(share * (1 - share) / rows) + 3 / rows, 1))


def _sample(numbers: Array, most: int) -> Array:
    """Of no columns, where there are too few or too many to look for a swap."""
    is_used = 3 <= numbers.shape[1] <= MOST_SWAP_COLUMNS
    return numbers[spread_sample(len(numbers), most)] if is_used else np.empty((0, 0))


def worst_first(columns: list[ColumnDrift]) -> list[ColumnDrift]:
    """A vector's worst number stands for it."""
    worst: dict[str, ColumnDrift] = {}
    for one in sorted(columns, key=lambda one: (-(one.drift or 0), -one.gap)):
        worst.setdefault(one.name, one)
    return list(worst.values())


def beyond_chance(gap: float, columns: int, training_rows: int, new_rows: int) -> float | None:
    """What is left of a gap after the most that sampling explains in any of the columns.

    That allowance fails about one time in twenty. None if the rows are too few to tell anything.
    """
    allowance = math.sqrt(math.log(40 * columns) * (1 / training_rows + 1 / new_rows) / 2)
    return max(0.0, (gap - allowance) / (1 - allowance)) if allowance < 1 else None
