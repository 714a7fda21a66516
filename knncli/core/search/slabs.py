"""Queries that lie far beyond the rows in one column, searched among the last rows in it.

From far away, the nearest rows are those with the last values in that column, almost whatever
their other values, so a tree can skip few of its outer leaves. A *slab* holds the last few rows.
Any other row is at least as far as the slab's inner side, which bounds what the slab covers.
"""

import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Floats, Ints, Points, column_extremes, row_maxima
from knncli.core.search.kernels.base import Rows
from knncli.core.search.shortlist import Pairs, Shortlist

FEWEST_ROWS = 128
GROWTH = 6  # from one slab to the next
LEAST_GAP = 4  # times the rows' widest extent


class _Slab(NamedTuple):
    rows: Ints
    inner: float  # the coordinate, towards the query, of the first row that it lacks
    shortlist: Shortlist


class Slabs(Shortlist):
    """For Euclidean distance. Other queries go to the `usual` shortlist."""

    def __init__(
        self, usual: Shortlist, rows: Rows, box: Floats, search: Callable[[Rows], Shortlist]
    ) -> None:
        self._usual, self._rows, self._box, self._search = usual, rows, box, search
        self.block_size, self.cost = usual.block_size, usual.cost
        self._slabs: dict[tuple[int, int], _Slab | None] = {}
        self._lock = threading.Lock()

    def locality(self, queries: Points) -> Ints:
        return self._usual.locality(queries)

    def pairs(self, queries: Points, k: int, radius: Floats | None) -> Pairs:
        reach = LEAST_GAP * np.ptp(self._box, axis=0).max()
        low, high = column_extremes(queries.numbers)
        if (low > self._box[0] - reach).all() and (high < self._box[1] + reach).all():
            return self._usual.pairs(queries, k, radius)

        outside = queries.numbers - queries.numbers.clip(*self._box)
        column = np.abs(outside).argmax(axis=1)
        is_far, is_open = row_maxima(np.abs(outside)) > reach, np.ones(len(queries), bool)
        faces = 2 * column + (outside[np.arange(len(column)), column] > 0)
        covered, found = np.empty(len(queries)), []

        def ask(shortlist: Shortlist, asked: Ints, most: Floats | float) -> tuple[Ints, Ints]:
            query, row, own = shortlist.pairs(
                queries[asked], k, None if radius is None else radius[asked]
            )
            covered[asked], is_open[asked] = own, own > most
            settled = ~is_open[asked][query]
            return asked[query[settled]], row[settled]

        for face in np.unique(faces[is_far]).tolist():
            asked, size = np.flatnonzero(is_far & (faces == face)), max(FEWEST_ROWS, 4 * k)
            while len(asked) and (slab := self._slab(face, size)):
                gaps = outside[asked]
                gaps[:, face // 2] = queries.numbers[asked, face // 2] - slab.inner
                query, row = ask(slab.shortlist, asked, np.linalg.norm(gaps, axis=1) * (1 - 1e-13))
                found.append((query, slab.rows[row]))
                asked, size = asked[is_open[asked]], GROWTH * len(slab.rows)
        if is_open.any():
            found.append(ask(self._usual, np.flatnonzero(is_open), np.inf))
        query, row = map(np.concatenate, zip(*found, strict=True))
        return Pairs(query, row, covered)

    def _slab(self, face: int, size: int) -> _Slab | None:
        """The last `size` rows, and any with the same value. None if that is too many to help."""
        with self._lock:
            if (face, size) not in self._slabs:
                self._slabs[face, size], sign = None, 1 if face % 2 else -1
                if 4 * size < self._rows.size:
                    values = sign * self._rows.numbers(slice(None))[:, face // 2]
                    is_in = values >= np.partition(values, -size)[-size]
                    if 2 * len(rows := np.flatnonzero(is_in)) < len(values):
                        inner = sign * float(values[~is_in].max())
                        self._slabs[face, size] = _Slab(
                            rows, inner, self._search(self._rows.reordered(rows))
                        )
            return self._slabs[face, size]
