"""Rows to validate on, and the ways to split them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Floats, Ints, Points, row_spans
from knncli.core.hashing import value_bits
from knncli.core.predict.targets import Targets
from knncli.core.selection import folds
from knncli.errors import KnnError, counted

TIME_BLOCKS = 20


class Split(NamedTuple):
    """One fold of a dealing, which gives every row's fold."""

    dealing: Ints
    fold: int = 0
    is_forward: bool = False  # whether only earlier folds are trained on

    @property
    def test(self) -> Ints:
        return np.flatnonzero(self.dealing == self.fold)

    @property
    def train(self) -> Ints:
        compare = np.less if self.is_forward else np.not_equal
        return np.flatnonzero(compare(self.dealing, self.fold))


def splits_of(dealing: Ints) -> list[Split]:
    return [Split(dealing, fold) for fold in range(dealing.max() + 1)]


@dataclass(frozen=True)
class Problem:
    """With groups, a split keeps each whole. With times, it tests only on later rows."""

    points: Points
    targets: Targets
    groups: Ints | None = None
    times: Floats | None = None
    dates: tuple[int, ...] = ()  # number columns
    time_column: int | None = None  # a date of which only the calendar parts may be used

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Ints) -> Problem:
        return replace(
            self,
            points=self.points[rows],
            targets=self.targets[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else self.times[rows],
        )

    def canonical_order(self) -> Ints:
        """A shuffle that the rows' values alone decide, whatever their order in a file."""
        every = self.targets.values, self.targets.weights, self.groups, self.times
        others = [one for one in every if one is not None]
        width = self.points.width + len(others)
        multipliers = np.random.default_rng(0).integers(1 << 64, size=width, dtype=np.uint64) | 1
        hashes = np.empty(len(self), np.uint64)
        for span in row_spans(len(self), width):
            rows = self.points[span]
            parts = [rows.numbers, rows.codes, *(one[span, None] for one in others)]
            bits = value_bits(np.hstack(parts, dtype=np.float64))
            bits = (bits ^ (bits >> 32)) * multipliers
            hashes[span] = ((bits ^ (bits >> 29)) * multipliers).sum(axis=1)
        return np.argsort(hashes)

    @property
    def units(self) -> Ints:
        """What no split divides, numbered from 0: the rows, their groups or their times."""
        key = self.times if self.groups is None else self.groups
        return np.arange(len(self)) if key is None else np.unique(key, return_inverse=True)[1]

    @property
    def blocks(self) -> Ints | None:
        """Rows that are too closely related to vouch for each other while a metric is learned."""
        if self.times is None:
            return self.groups
        units = self.units
        return units * TIME_BLOCKS // (int(units.max()) + 1)

    def holdout(self, size: int, seed: int) -> Split:
        units = self.at_least(2)
        if self.times is not None:
            return Split(folds.ordered_holdout(units, size))
        if self.groups is not None:
            shuffled = np.random.default_rng(seed).permutation(units.max() + 1)[units]
            return Split(folds.ordered_holdout(shuffled, size))
        return Split(folds.shuffled_holdout(self.targets, size, seed))

    def folds(self, count: int, seed: int) -> list[Split]:
        if self.times is not None:  # the first period is only ever trained on
            period = folds.ordered_folds(self.at_least(count + 1), count + 1)
            return [Split(period, fold, is_forward=True) for fold in range(1, count + 1)]
        units = self.at_least(count)
        if self.groups is None:
            return splits_of(folds.shuffled_folds(self.targets, count, seed))
        return splits_of(folds.grouped_folds(units, self.targets, count, seed))

    def at_least(self, count: int) -> Ints:
        """The units, of which there must be this many."""
        units = self.units
        if (found := int(units.max()) + 1) < count:
            noun = (
                "different time"
                if self.times is not None
                else "row"
                if self.groups is None
                else "group"
            )
            raise KnnError(f"Cannot split {counted(found, noun)} into {count} folds.")
        return units
