"""For queries that far outnumber the rows, in few dimensions: a ready list for each small cell.

A cell's list has every row within some reach of its centre. By the triangle inequality it has every
row within that reach, less the query's own distance from the centre, of any query. So most queries
need only be compared with one list. The others go to the `usual` shortlist.

Coordinates are float32, relative to the centre, so a distance errs by a tiny share of the reach.
"""

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, Points, offsets, spans
from knncli.core.search.coordinates import GUESS_MARGIN, SearchCoordinates
from knncli.core.search.shortlist import MOST_PAIRS, Pairs, Shortlist
from knncli.core.search.splits import ROUNDING, build_splits

ROWS_PER_CELL = 3  # at most
LONGEST_LIST = 64  # a row's place in its list replaces the last six bits of a squared distance
ERROR = 2e-5  # covers those bits and float32's own rounding
NO_ROW = 1e17  # the coordinate that fills a short list
TILE = 1 << 16  # distances at once


class Cells(Shortlist):
    """For Euclidean distance. `length` is that of a list."""

    def __init__(
        self, usual: Shortlist, space: SearchCoordinates, numbers: Floats, length: int
    ) -> None:
        self._usual, self._length = usual, length
        self.block_size, self.cost = usual.block_size, usual.cost
        self._splits = splits = build_splits(numbers, space, ROWS_PER_CELL)
        leaves = np.flatnonzero(splits.left_child < 0)
        leaves = leaves[np.argsort(splits.start[leaves])]
        self._cell_of = np.zeros(len(splits.start), np.intp)
        self._cell_of[leaves] = np.arange(len(leaves))
        sums = np.add.reduceat(numbers[splits.order], splits.start[leaves])
        self._centres = sums / (splits.stop - splits.start)[leaves, None]

        self._rows = np.zeros((len(leaves), self._length), np.intp)
        self._offsets = np.full((numbers.shape[1], *self._rows.shape), NO_ROW, np.float32)
        self._reach = np.empty(len(leaves))
        for span in spans(len(leaves), MOST_PAIRS // (16 * self._length)):
            self._fill(span, numbers)
        self._error = ERROR * self._reach + 4 * ROUNDING * np.abs(self._centres).sum(axis=1) + 1e-18

    def _fill(self, cells: slice, numbers: Floats) -> None:
        centres, wanted = self._centres[cells], min(self._length + 1, len(numbers))
        cell, row, reach = self._usual.pairs(Points.of_numbers(centres), wanted, None)
        gaps = numbers[row] - centres[cell]
        distance = np.sqrt(np.einsum("ij,ij->i", gaps, gaps))
        order = np.lexsort((distance, cell))
        place = np.arange(len(order)) - offsets(np.bincount(cell))[cell[order]]
        kept, first_dropped = order[place < self._length], order[place == self._length]
        self._rows[cells][cell[kept], place[place < self._length]] = row[kept]
        self._offsets[:, cells][:, cell[kept], place[place < self._length]] = gaps[kept].T
        np.minimum.at(reach, cell[first_dropped], distance[first_dropped])
        self._reach[cells] = np.minimum(reach, NO_ROW / 2)

    def settles(self, queries: Points, k: int) -> float:
        """The share of these queries that their lists can answer."""
        return float(self._listed(queries.numbers, k)[2].mean())

    def pairs(self, queries: Points, k: int, radius: Floats | None) -> Pairs:
        if radius is not None or 2 * k > self._length:
            return self._usual.pairs(queries, k, radius)
        rows, covered, is_settled = self._listed(queries.numbers, k)
        settled, others = np.flatnonzero(is_settled), np.flatnonzero(~is_settled)
        query, row = [settled.repeat(k)], [rows.take(settled, axis=0).ravel()]
        if len(others):
            found = self._usual.pairs(queries[others], k, None)
            query.append(others[found.query])
            row.append(found.row)
            covered[others] = found.covered
        return Pairs(np.concatenate(query), np.concatenate(row), covered)

    def _listed(self, numbers: Floats, k: int) -> tuple[Ints, Floats, Mask]:
        """The nearest k of each list, the radius that they cover, and whether it holds them."""
        cell = self._cell_of[self._splits.descend(numbers)]
        own = numbers - self._centres.take(cell, axis=0)
        keys = np.empty((len(numbers), k + 1), np.int32)
        for span in spans(len(numbers), TILE // self._length):
            keys[span] = self._sorted_keys(cell[span], own[span].astype(np.float32))[:, : k + 1]
        places = keys[:, :k] & (LONGEST_LIST - 1)
        rows = self._rows.take(places + cell[:, None] * self._length)
        last, next_one = np.sqrt(keys[:, k - 1 :].view(np.float32).T, dtype=np.float64)
        within = self._reach[cell] - np.sqrt(np.einsum("ij,ij->i", own, own))
        error = 2 * self._error[cell]
        covered = np.minimum(next_one, within) - error
        return rows, covered, covered > (last + error) * GUESS_MARGIN

    def _sorted_keys(self, cell: Ints, own: Array) -> Array:
        """Squared distances as integers, which sort alike, ending in each row's place."""
        terms = self._offsets.take(cell, axis=1)
        terms -= own.T[:, :, None]
        keys: Array = np.add.reduce(np.square(terms, out=terms)).view(np.int32)
        keys &= -LONGEST_LIST
        keys |= np.arange(self._length, dtype=np.int32)
        keys.sort()
        return keys
