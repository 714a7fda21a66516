"""A category with thousands of levels, beside other columns.

Nearly every row differs from a query in that category, which adds the same to each distance and
hides from a tree how far apart they are otherwise. So the rows of the query's own level are all
listed, and the others are searched without the category, within a radius that is less its mismatch.
"""

import numpy as np

from knncli.core.arrays import Floats, Ints, Points, group_order, offsets, ranges
from knncli.core.search.coordinates import SearchCoordinates
from knncli.core.search.duplicates import find_duplicates
from knncli.core.search.kernels.base import Rows
from knncli.core.search.shortlist import Pairs, Shortlist, refuse_crowd

LARGEST_SHARE = 0.002  # of the rows, in a typical query's level
PAIR_COST = 70  # nanoseconds, to measure and decide one


def without(points: Points, column: int) -> Points:
    return Points(points.numbers, np.delete(points.codes, column, axis=1))


def rare_levels(rows: Rows, known: Points) -> int | None:
    """A column that suits this shortlist, judged by a sample of the rows."""
    shares = [np.square(np.bincount(codes)).sum() / len(codes) ** 2 for codes in rows.codes.T]
    if not rows.width or min(shares, default=1) > LARGEST_SHARE:
        return None
    # Rows that only the category tells apart would all tie without it.
    column = int(np.argmin(shares))
    are_apart = len(find_duplicates(without(known, column)).distinct) > 0.98 * len(known)
    return column if are_apart else None


class ByLevel(Shortlist):
    """`others` searches the same rows without the column. For a power of 1 or 2."""

    def __init__(
        self, space: SearchCoordinates, rows: Rows, column: int, others: Shortlist
    ) -> None:
        self._column, self._others, self._codes = column, others, rows.codes[:, column].copy()
        self._power, self._mismatch = space.power, float(space.mismatch[column] ** space.power)
        self._sizes = np.append(np.bincount(self._codes), 0)  # the last is for unseen values
        self._members, self._starts = (
            group_order(self._codes, len(self._sizes)),
            offsets(self._sizes),
        )
        self.block_size = others.block_size
        self.cost = others.cost + PAIR_COST * float(np.square(self._sizes).sum()) / rows.size

    def locality(self, queries: Points) -> Ints:
        return self._others.locality(without(queries, self._column))

    def pairs(self, queries: Points, k: int, radius: Floats | None) -> Pairs:
        codes, power, rest = queries.codes[:, self._column], self._power, None
        level = np.where((codes < 0) | (codes >= len(self._sizes)), -1, codes)
        refuse_crowd(int((sizes := self._sizes[level]).sum()), len(queries))
        if radius is not None:
            rest = np.maximum(radius**power * (1 + 1e-14) - self._mismatch, 0) ** (1 / power)
        # With one more row, the radius also covers the k-th's ties, which the mismatch widens.
        query, row, covered = self._others.pairs(
            without(queries, self._column), min(k + 1, len(self._codes)), rest
        )
        differs = self._codes[row] != codes[query]
        if radius is None:
            radius = (covered**power + self._mismatch) ** (1 / power) * (1 - 1e-14)
        return Pairs(
            np.concatenate([query[differs], np.arange(len(queries)).repeat(sizes)]),
            np.concatenate([row[differs], self._members[ranges(self._starts[level], sizes)]]),
            radius,
        )
