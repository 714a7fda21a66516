"""Pools for queries from so far away that distances which differ still tie.

The tolerance of a tie grows with the distance. From a billion ranges away it takes in every row,
and from less far, the rows with the last values in the far column. Such a pool is used only where
the corners of the rows' box prove that its rows tie with the k-th, and that no other row does.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np

from knncli.core.arrays import Floats, Ints, Points, column_extremes, row_maxima
from knncli.core.search.coordinates import SearchCoordinates
from knncli.core.search.distances import TIE, Distance
from knncli.core.search.duplicates import Duplicates, find_duplicates
from knncli.core.search.pools import FEWEST_POOLED, Pooled, far_corner
from knncli.core.threads import once

FAR = 30  # times a typical row's distance from the centre
LEAST_SHARE = 0.02  # of the rows, in a pool that few other queries may share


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
        asked = np.flatnonzero(row_maxima(np.abs(placed)) > FAR)
        nearest, furthest = self._bounds(queries[asked], self._box)
        if (all_tie := np.isfinite(furthest) & (furthest * (1 - TIE) <= nearest)).any():
            yield self._pooled(asked[all_tie], 0, 1, -np.inf, nearest[all_tie], None)
        asked = asked[~all_tie]
        column = np.abs(placed[asked]).argmax(axis=1)
        faces = 2 * column + (placed[asked, column] > 0)
        for face in np.unique(faces).tolist():
            yield from self._on_face(
                queries, asked[faces == face], face // 2, 1 if face % 2 else -1, k
            )

    def _on_face(
        self, queries: Points, asked: Ints, column: int, sign: int, k: int
    ) -> Iterator[Pooled]:
        """Times `sign`, the column's values rise towards these queries."""
        own, ordered = queries[asked], np.sort(sign * self._points.numbers[:, column].astype(float))
        kth = ordered[-k]
        first = ordered.searchsorted(
            kth - TIE * (sign * own.numbers[:, column].astype(float) - kth)
        ).clip(1, len(ordered) - k)

        def at(values: Floats | float) -> tuple[Floats, Floats]:
            boxes = self._box[:, None].repeat(len(own), axis=1)
            boxes[:, :, column] = sign * values
            return self._bounds(own, boxes)

        has_few_values = np.count_nonzero(np.diff(ordered)) * FEWEST_POOLED < len(ordered)
        fits = len(ordered) - first >= max(
            FEWEST_POOLED, 0 if has_few_values else LEAST_SHARE * len(ordered)
        )
        if not fits.any():
            return
        low, high = at(kth)
        fits &= np.isfinite(high) & (sign * own.numbers[:, column].astype(float) > ordered[-1])
        nearest, furthest = at(ordered[-1])[0], at(ordered[first])[1] * (1 - TIE)
        fits &= (nearest >= high * (1 - TIE)) & (furthest <= low)
        fits &= at(ordered[first - 1])[0] * (1 - TIE) > high
        kinds = 2 * first + (furthest <= nearest)
        for kind in np.unique(kinds[fits]).tolist():
            these, least = fits & (kinds == kind), float(ordered[kind // 2])
            yield self._pooled(
                asked[these], column, sign, least, low[these], None if kind % 2 else k
            )

    def _bounds(self, queries: Points, box: Floats) -> tuple[Floats, Floats]:
        nearest = queries.with_numbers(np.clip(queries.numbers, *box))
        return self._distance.between(nearest, queries), self._distance.between(
            far_corner(box, queries), queries
        )

    def _pooled(
        self, asked: Ints, column: int, sign: int, least: float, distance: Floats, k: int | None
    ) -> Pooled:
        pools, row = self._division(column, sign, least)
        return Pooled(asked, pools, np.full(len(asked), row), distance, False, k, [])

    @once
    def _division(self) -> Callable[[int, int, float], tuple[Duplicates, int]]:
        @lru_cache(4)
        def divide(column: int, sign: int, least: float) -> tuple[Duplicates, int]:
            is_in = sign * self._points.numbers[:, column].astype(float) >= least
            return find_duplicates(Points.of_numbers(is_in[:, None] * 1.0)), int(is_in.argmax())

        return divide
