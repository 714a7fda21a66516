"""Queries for which thousands of different rows tie, found without listing those rows.

A *pool* is a set of rows that are all equally far from a query, apart from a few that are nearer.
The few are listed, and one entry stands for the rest. Whether a query is answered in this way
depends on that query alone, so no batch changes a sum's last digit.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import (
    Array,
    Floats,
    Ints,
    Mask,
    Points,
    any_in_row,
    column_extremes,
    ranges,
    run_starts,
    spread_sample,
)
from knncli.core.hashing import mixed, value_bits
from knncli.core.search.decide import NEAREST_LISTED, decide
from knncli.core.search.distances import TIE, Distance
from knncli.core.search.duplicates import Duplicates, find_duplicates
from knncli.core.search.shortlist import refuse_crowd

FEWEST_POOLED = 128  # different rows; fewer are as quick to list
MANY_LEVELS = 128
NO_LEVEL = -2


class Keyed:
    """Rows by a hash of some of their columns."""

    def __init__(self, points: Points, rows: Ints, columns: Ints) -> None:
        self._columns = columns
        keys = self._keys(points[rows])
        order = np.argsort(keys, stable=True)
        self._sorted, self.rows = keys[order], rows[order]

    def _keys(self, points: Points) -> Array:
        cells = value_bits(np.hstack([points.numbers, points.codes])[:, self._columns])
        keys: Array = mixed(mixed(cells) + self._columns.astype(np.uint64)).sum(axis=1)
        return keys

    def find(self, queries: Points) -> tuple[Ints, Ints]:
        """Where each query's matches start in `rows`, and how many there are."""
        keys = self._keys(queries)
        start = self._sorted.searchsorted(keys)
        return start, self._sorted.searchsorted(keys, "right") - start


class Runs(NamedTuple):
    """For each query, a run of `rows`."""

    rows: Ints
    start: Ints
    sizes: Ints

    def part(self, places: Ints) -> Runs:
        return Runs(self.rows, self.start[places], self.sizes[places])

    def pairs(self, groups: Duplicates) -> tuple[Ints, Ints]:
        """Of a query and a row that names a group of equal ones."""
        refuse_crowd(int(self.sizes.sum()), len(self.sizes))
        query = np.arange(len(self.sizes)).repeat(self.sizes)
        row = self.rows[ranges(self.start, self.sizes)]
        if not groups.any:
            return query, row
        names = groups.count[row] > 0
        return query[names], row[names]


class Pooled(NamedTuple):
    """Some of the queries, and the pool of each."""

    asked: Ints
    pools: Duplicates  # a division of the training rows
    pool: Ints  # the row that names it
    distance: Floats  # with `only_for`, the most that a row of the pool can have
    is_exact: bool  # as in `Pool`
    only_for: int | None
    lists: list[Runs]  # of rows that may be nearer, or that may tie though they are not in the pool

    def part(self, places: Ints) -> Pooled:
        return self._replace(
            asked=self.asked[places],
            pool=self.pool[places],
            distance=self.distance[places],
            lists=[one.part(places) for one in self.lists],
        )

    def listed(
        self, groups: Duplicates, measure: Callable[[Ints, Ints], Floats]
    ) -> tuple[Ints, Ints, Floats]:
        """Pairs of a query and a row, each once, with their distance. None is beyond the pool."""
        if self.only_for:
            return self._around_tie(self.only_for, groups, measure)
        size = len(groups.first)
        each = (query * size + row for query, row in (one.pairs(groups) for one in self.lists))
        keys = np.sort(np.concatenate([np.arange(0), *each]))
        query, row = np.divmod(keys[run_starts(keys)], size)
        return _within(query, row, measure(query, row), self.distance)

    def _around_tie(
        self, k: int, groups: Duplicates, measure: Callable[[Ints, Ints], Floats]
    ) -> tuple[Ints, Ints, Floats]:
        """The lists are the rows at the tie's edge, and those that may be the very nearest."""
        edge, (query, row) = (one.pairs(groups) for one in self.lists)
        kept = _smallest(query, distance := measure(query, row), max(k, NEAREST_LISTED))
        top = query[kept], row[kept], distance[kept]
        reach = decide(len(self.asked), *top, groups, None).kth_distance(k)
        tied = _within(*edge, measure(*edge), reach)
        return np.append(top[0], tied[0]), np.append(top[1], tied[1]), np.append(top[2], tied[2])


def _within(query: Ints, row: Ints, distance: Floats, reach: Floats) -> tuple[Ints, Ints, Floats]:
    near = np.flatnonzero(distance * (1 - TIE) <= reach[query])
    return query[near], row[near], distance[near]


def _smallest(query: Ints, distance: Floats, k: int) -> Ints:
    """Where each query's k smallest distances are, the earliest of equal ones. `query` rises."""
    sizes = np.bincount(query)
    table = np.full((len(sizes), max(int(sizes.max()), k)), np.inf)
    table[np.arange(table.shape[1]) < sizes[:, None]] = distance
    within = np.flatnonzero(distance <= np.partition(table, k - 1)[:, k - 1].repeat(sizes))
    within = within[np.lexsort((distance[within], query[within]))]
    return within[np.arange(len(within)) - query[within].searchsorted(query[within]) < k]


class LevelPools:
    """The rows that match a query in everything but the categories with many levels.

    Under Chebyshev distance one mismatch is as far as any number of them, so that is every row.
    """

    def __init__(self, points: Points, distance: Distance, distinct: Ints, many: Mask) -> None:
        self._points, self._distance, self._many = points, distance, many
        width = points.numbers.shape[1]
        blurred = width + np.flatnonzero(many)
        self._shared = (
            np.arange(0)
            if distance.power == math.inf
            else np.delete(np.arange(points.width), blurred)
        )
        self._pools = find_duplicates(self._shared_part(points))
        self._sizes = np.bincount(self._pools.first[distinct], minlength=len(points))
        self._named = Keyed(points, self._pools.distinct, self._shared)
        keys = [blurred] if distance.power == math.inf else blurred[:, None]
        self._lists = [Keyed(points, distinct, columns) for columns in keys]
        self._box = np.array(column_extremes(points.numbers))

    @staticmethod
    def blurred(points: Points, distance: Distance) -> Mask | None:
        """The categories in which a pool's rows may differ; None if the table has no large pool."""
        mismatch = distance.mismatch
        if not len(mismatch) or len(points) < FEWEST_POOLED:
            return None
        if distance.power == math.inf:
            return mismatch > 0 if mismatch.min() == mismatch.max() > 0 else None
        if not (many := np.array([codes.max() >= MANY_LEVELS for codes in points.codes.T])).any():
            return None
        sample = points[spread_sample(len(points), 2048)]
        groups = find_duplicates(Points(sample.numbers, sample.codes * ~many))
        if groups.count.max() < max(FEWEST_POOLED * len(sample) / len(points) / 4, 3):
            return None
        # A row of another pool must be clearly further, though it differs by the least step.
        steps = [
            np.diff(np.unique(values).astype(float)).min(initial=np.inf)
            for values in points.numbers.T
        ]
        least = np.concatenate([steps / distance.scales, mismatch[~many]]).min(initial=np.inf)
        with np.errstate(all="ignore"):
            rise = (least / mismatch[many].max()) ** distance.power / many.sum() / distance.power
        return many if rise > 100 * TIE else None

    def _shared_part(self, points: Points) -> Points:
        cells = np.hstack([points.numbers, points.codes, np.zeros((len(points), 1))])
        return Points.of_numbers(cells[:, np.append(self._shared, -1)])

    def find(self, queries: Points, k: int) -> Pooled:
        start, count = self._named.find(queries)
        pool = self._named.rows.take(start, mode="clip")
        lists = [Runs(keyed.rows, *keyed.find(queries)) for keyed in self._lists]
        listed = sum(one.sizes for one in lists)
        fits = (count > 0) & (
            self._sizes[pool] >= np.maximum(2 * listed, max(FEWEST_POOLED, k + 1))
        )
        fits &= ~any_in_row(
            self._shared_part(queries).numbers != self._shared_part(self._points[pool]).numbers
        )
        unlike = Points(queries.numbers, np.where(self._many, NO_LEVEL, queries.codes))
        distance = self._distance.between(unlike, queries)
        if self._distance.power == math.inf:
            fits &= self._distance.between(far_corner(self._box, queries), queries) <= distance
        every = Pooled(np.arange(len(queries)), self._pools, pool, distance, True, None, lists)
        return every.part(np.flatnonzero(fits))


def far_corner(box: Floats, queries: Points) -> Points:
    corner = np.where(queries.numbers > box.sum(axis=0) / 2, box[0], box[1])
    return Points(corner, np.full_like(queries.codes, NO_LEVEL))
