"""Chebyshev distance on bytes, which fit four times as many cells as float32.

Coordinates are rounded to a common step. That moves each point by a length that is measured
here, so by the triangle inequality a row within r of a query is, once rounded, within r plus
those two lengths. A query outside the rows' box is first moved onto it, which brings it nearer
to every row.
"""

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points
from knncli.core.search.coordinates import GUESS_MARGIN, SearchCoordinates
from knncli.core.search.distances import norm
from knncli.core.search.kernels.base import Encoded, Kernel, Rows, fill_in_chunks, pairwise

STEPS = 120  # most small grids of values round exactly


class ChebyshevKernel(Kernel):
    flat_rows = 8256
    value_type = np.uint8

    def __init__(self, space: SearchCoordinates, rows: Rows) -> None:
        super().__init__(space, rows)
        self._low, self._high = rows.box()
        self._step = max(float((self._high - self._low).max()) / STEPS, 1e-12)
        self._columns = np.empty((rows.width, rows.size), np.int8)
        self.tile_size = max((1 << 22) // rows.width, self.flat_rows)
        self.cost = 0.2 + 0.11 * rows.width

        def fill(span: slice) -> float:
            self._columns[:, span], rounding = self._round(rows.numbers(span))
            return float(rounding.max())

        self._row_rounding = max(fill_in_chunks(rows.size, rows.width, fill))

    def _round(self, numbers: Floats) -> tuple[Array, Floats]:
        scaled = (numbers - self._low) / self._step
        whole = np.rint(scaled)
        # The last term is float64's own error, in a box far from the coordinates' origin.
        error = 1e-15 * len(self._low) * (STEPS + np.abs(self._low).max() / self._step)
        return whole.astype(np.int8).T, norm(scaled - whole, self.power) + error

    def encode(self, queries: Points) -> Encoded:
        inside = np.clip(queries.numbers, self._low, self._high)
        whole, rounding = self._round(inside)
        moved = norm(queries.numbers - inside, self.power)
        return Encoded(whole, self._encode_codes(queries), rounding + self._row_rounding, moved)

    def limit(self, queries: Encoded, radius: Floats) -> Floats:
        return np.minimum(radius, 1e30) / self._step + queries.slack

    def guess_radius(self, queries: Encoded, value: Floats) -> Floats:
        radius: Floats = ((value + queries.slack) * self._step + queries.moved) * GUESS_MARGIN
        return radius

    def values(self, queries: Encoded, rows: Ints | slice, who: Ints) -> Array:
        terms = pairwise(np.subtract, self._columns, rows, queries.numbers, who)
        largest: Array = np.abs(terms, out=terms).view(np.uint8).max(axis=0)
        return largest
