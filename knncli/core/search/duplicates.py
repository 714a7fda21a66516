"""Find rows that are exact copies of each other, so that the search handles each point once."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from knncli.core.arrays import (
    Floats,
    Ints,
    Points,
    group_order,
    offsets,
    row_spans,
    run_starts,
    sum_rows,
)
from knncli.core.threads import once, parallel_map


@dataclass(frozen=True, eq=False)
class Duplicates:
    """Equal rows form a group, which is named by its earliest row."""

    first: Ints  # (rows,): each row's group
    count: Ints  # (rows,): the size of the group that a row names, else 0
    distinct: Ints  # the rows that name a group
    fingerprint: Floats  # (rows,): depends on a row's values alone, not on its position
    _derived: dict[int, tuple[object, Any]] = field(default_factory=dict)

    @property
    def any(self) -> bool:
        return len(self.distinct) < len(self.first)

    @property
    def position(self) -> Ints:
        """Each row's group, as a place in `distinct`."""
        position: Ints = (np.cumsum(self.count > 0) - 1)[self.first]
        return position

    @once
    def members(self) -> tuple[Ints, Ints]:
        """All rows in order of group then row, and where each group starts among them."""
        return group_order(self.first, len(self.first)), offsets(self.count)

    def derived[Derived](self, owner: object, make: Callable[[Duplicates], Derived]) -> Derived:
        """A table by group, made once for each owner."""
        if id(owner) not in self._derived:
            self._derived[id(owner)] = owner, make(self)  # holding the owner keeps its id its own
        return cast(Derived, self._derived[id(owner)][1])


def find_duplicates(points: Points, among: Ints | None = None) -> Duplicates:
    """With `among`, only those sorted rows are examined, and the result speaks only of them."""
    size = len(points)
    if among is not None:
        found = find_duplicates(points[among])
        first, count, fingerprint = np.arange(size), np.ones(size, np.intp), np.zeros(size)
        first[among], count[among], fingerprint[among] = (
            among[found.first],
            found.count,
            found.fingerprint,
        )
        return Duplicates(first, count, np.flatnonzero(count), fingerprint)

    fingerprint = _fingerprints(points)
    first = np.arange(size)
    if run_starts(np.sort(fingerprint)).all():
        return Duplicates(first, np.broadcast_to(np.intp(1), size), first, fingerprint)

    order = np.argsort(fingerprint)
    starts = np.flatnonzero(run_starts(fingerprint[order]))
    first[order] = np.repeat(np.minimum.reduceat(order, starts), np.diff(starts, append=size))
    _separate_collisions(points, first)
    count = np.bincount(first, minlength=size)
    return Duplicates(first, count, np.flatnonzero(count), fingerprint)


def _fingerprints(points: Points) -> Floats:
    """A random projection."""
    number_count = points.numbers.shape[1]
    weights = np.random.default_rng(0).uniform(1, 2, points.width)
    fingerprint = np.empty(len(points))

    def project(span: slice) -> None:
        numbers = np.ascontiguousarray(points.numbers[span], dtype=np.float64)
        fingerprint[span] = sum_rows("ij,j->i", numbers, weights[:number_count])
        if points.codes.size:
            codes = np.ascontiguousarray(points.codes[span], dtype=np.float64)
            fingerprint[span] += sum_rows("ij,j->i", codes, weights[number_count:])

    parallel_map(project, row_spans(len(points), points.width, 1 << 19))
    return fingerprint


def _separate_collisions(points: Points, first: Ints) -> None:
    """Regroup, by their bytes, the rows that share a fingerprint with an unequal row."""
    later = np.flatnonzero(first != np.arange(len(first)))

    def unequal(span: slice) -> Ints:
        rows, claimed = points[later[span]], points[first[later[span]]]
        numbers, codes = rows.numbers != claimed.numbers, rows.codes != claimed.codes
        if not (numbers.any() or codes.any()):
            return later[:0]
        strays: Ints = later[span][numbers.any(axis=1) | codes.any(axis=1)]
        return strays

    strays = np.concatenate(parallel_map(unequal, row_spans(len(later), points.width)))
    if len(strays):
        rows = points[strays]
        values = np.hstack([rows.numbers, rows.codes], dtype=np.float64) + 0.0  # -0.0 is 0.0
        as_bytes = values.view(np.dtype((np.void, 8 * points.width))).ravel()
        _, earliest, group = np.unique(as_bytes, return_index=True, return_inverse=True)
        first[strays] = strays[earliest][group]


def exact_duplicates(points: Points) -> Duplicates:
    """As `find_duplicates`, for rows with gaps: a missing number equals only another."""
    gaps = np.isnan(points.numbers)
    if not gaps.any():
        return find_duplicates(points)
    codes = np.hstack([points.codes, gaps[:, gaps.any(axis=0)]])
    return find_duplicates(Points(np.where(gaps, 0, points.numbers), codes))
