"""Pools for queries from so far away that distances which differ still tie.

The tolerance of a tie grows with the distance. From a billion ranges away it takes in every row,
and from less far, the rows with the last values in the far column. The corners of the rows' box
prove which rows tie with the k-th, and which do not. The few that they leave in doubt are listed.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from knncli.core.arrays import Floats, Ints, Points, column_extremes, row_maxima
from knncli.core.search.coordinates import SearchCoordinates
from knncli.core.search.decide import NEAREST_LISTED
from knncli.core.search.distances import TIE, Distance
from knncli.core.search.duplicates import Duplicates
from knncli.core.search.pools import FEWEST_POOLED, Pooled, Runs, far_corner
from knncli.core.threads import once

FAR = 1000  # times a typical row's distance from the centre
MOST_POOLS = 256  # on one face, since each takes a pass over the rows


class FarPools:
    def __init__(self, points: Points, distance: Distance, space: SearchCoordinates) -> None:
        self._points, self._distance, self._space = points, distance, space

    @once
    def _box(self) -> Floats:
        return np.array(column_extremes(self._points.numbers))

    def find(self, queries: Points, k: int) -> Iterator[Pooled]:
        ends = self._space.transform(Points.of_numbers(np.array(column_extremes(queries.numbers))))
        if (
            np.abs(ends.numbers).max() <= FAR
            or self._distance.metric in ("cosine", "haversine")
            or len(self._points) < FEWEST_POOLED
        ):
            return
        placed = self._space.transform(queries).numbers
        beyond = np.abs(placed) * (queries.numbers != queries.numbers.clip(*self._box))
        asked = np.flatnonzero(row_maxima(beyond) > FAR)
        nearest, furthest = self._bounds(queries[asked], self._box)
        if (all_tie := np.isfinite(furthest) & (furthest * (1 - TIE) <= nearest)).any():
            yield self._pooled(asked[all_tie], 0, -np.inf, nearest[all_tie])
        asked = asked[~all_tie]
        column = beyond[asked].argmax(axis=1)
        faces = 2 * column + (placed[asked, column] > 0)
        for face in np.unique(faces).tolist():
            yield from self._on_face(queries, asked[faces == face], face, k)

    def _on_face(self, queries: Points, asked: Ints, face: int, k: int) -> Iterator[Pooled]:
        """Rows are named by their rank in the far column, whose values rise towards the queries."""
        own, (order, ordered) = queries[asked], self._ranking(face)
        size, kth, theirs = len(order), ordered[-k], _towards(own, face)
        edge = kth - TIE * (theirs - kth)
        if ordered.searchsorted(edge.min()) > size - FEWEST_POOLED:
            return

        def at(rank: Ints | int) -> tuple[Floats, Floats]:
            boxes = self._box[:, None].repeat(len(own), axis=1)
            boxes[:, :, face // 2] = ordered[rank] * (1 if face % 2 else -1)
            return self._bounds(own, boxes)

        # These ranks are guesses, which the bounds must then bear out.
        low, high = at(size - k)
        with np.errstate(invalid="ignore"):
            doubt = 2 * (high - low + 4 * np.spacing(high)) * self._distance.scales[face // 2]
        last_listed = size - max(k, NEAREST_LISTED)
        maybe, sure, top = (
            ordered.searchsorted(one).clip(max=size - k)
            for one in (edge - doubt, edge + doubt, ordered[last_listed] - doubt)
        )
        furthest = (most := at(sure)[1]) * (1 - TIE)
        fits = np.isfinite(high) & (theirs > ordered[-1]) & (furthest <= low)
        fits &= (maybe == 0) | (at(maybe - 1)[0] * (1 - TIE) > high)

        # Where the column has few values, a pool is usually clear-cut, and all its rows tie.
        is_clear = fits & (maybe == sure) & (furthest <= at(size - 1)[0])
        is_clear &= (has_few_values := np.count_nonzero(np.diff(ordered)) * FEWEST_POOLED < size)
        for first in np.unique(sure[is_clear & (size - sure >= FEWEST_POOLED)]).tolist():
            these = is_clear & (sure == first)
            yield self._pooled(asked[these], face, float(ordered[first]), low[these])

        step = 1 if has_few_values else max(size // MOST_POOLS, 32)
        start = ordered.searchsorted(ordered[(-(-sure // step) * step).clip(max=size - 1)])
        fits &= ~is_clear & (start >= sure) & (at(top - 1)[0] > at(last_listed)[1])
        fits &= (top >= start) & (size - start >= FEWEST_POOLED + k)
        lists = Runs(order, maybe, start - maybe), Runs(order, top, size - top)
        for first in np.unique(start[fits]).tolist():
            places = np.flatnonzero(fits & (start == first))
            pooled = self._pooled(asked[places], face, float(ordered[first]), most[places])
            yield pooled._replace(only_for=k, lists=[one.part(places) for one in lists])

    def _bounds(self, queries: Points, box: Floats) -> tuple[Floats, Floats]:
        nearest = queries.with_numbers(np.clip(queries.numbers, *box))
        return self._distance.between(nearest, queries), self._distance.between(
            far_corner(box, queries), queries
        )

    def _pooled(self, asked: Ints, face: int, least: float, distance: Floats) -> Pooled:
        pools, row = self._division(face, least)
        return Pooled(asked, pools, np.full(len(asked), row), distance, False, None, [])

    @once
    def _ranking(self) -> Callable[[int], tuple[Ints, Floats]]:
        @lru_cache(4)
        def rank(face: int) -> tuple[Ints, Floats]:
            order = np.argsort(values := _towards(self._points, face))
            return order, values[order]

        return rank

    @once
    def _division(self) -> Callable[[int, float], tuple[Duplicates, int]]:
        @lru_cache(4)
        def divide(face: int, least: float) -> tuple[Duplicates, int]:
            is_in = _towards(self._points, face) >= least
            first = np.where(is_in, is_in.argmax(), is_in.argmin())
            count = np.bincount(first, minlength=len(first))
            pools = Duplicates(first, count, np.flatnonzero(count), is_in.astype(np.float64))
            return pools, int(is_in.argmax())

        return divide


def _towards(points: Points, face: int) -> Floats:
    """A face is 2 × a column, plus 1 for its upper side. These values rise towards it."""
    return points.numbers[:, face // 2].astype(np.float64) * (1 if face % 2 else -1)
