"""Squared Euclidean distance as one matrix product.

With rows [x, (1 - c)|x|², 1] and queries [-2q, 1, (1 - c)|q|² - limit], the product is
|x - q|² - c(|x|² + |q|²) - limit. A dot product of K terms at unit roundoff u errs by at most
Ku times the sum of their sizes, here 2(|x|² + |q|²) + limit, and rounding the inputs adds a few
u more. So with c = (2K + 16)u, and the limit widened by c, a row within the limit always comes
out at or below zero. A far outlier widens only its own margin.
"""

import numpy as np
from numpy.typing import DTypeLike

from knncli.core.arrays import Array, Floats, Ints, Points
from knncli.core.search.coordinates import LARGEST_RADIUS, SearchCoordinates
from knncli.core.search.kernels.base import Encoded, Kernel, Rows, fill_in_chunks


class ProductKernel(Kernel):
    tile_size = 1056 * 336
    flat_rows = 1056  # a power of two would map a tile's rows to the same cache sets

    def __init__(self, space: SearchCoordinates, rows: Rows, dtype: DTypeLike) -> None:
        super().__init__(space, rows)
        self.value_type = dtype
        precision = np.finfo(dtype)
        terms = rows.width + 2
        self._error = (2 * (terms + len(space.mismatch)) + 16) * float(precision.eps) / 2
        self._underflow = 4 * terms * float(precision.tiny)
        self._rows = np.empty((rows.size, terms), dtype)
        if len(space.mismatch):
            self.flat_rows, self.tile_size = 4160, 1 << 19
        self.cost = (0.3 + 0.022 * terms) * self._rows.itemsize / 4 + self._category_cost

        def fill(span: slice) -> None:
            numbers = rows.numbers(span).astype(np.float64, copy=False)
            self._rows[span, :-2] = numbers
            self._rows[span, -2] = np.einsum("ij,ij->i", numbers, numbers) * (1 - self._error)
            self._rows[span, -1] = 1

        fill_in_chunks(rows.size, terms, fill)

    def encode(self, queries: Points) -> Encoded:
        squares = np.einsum("ij,ij->i", queries.numbers, queries.numbers)
        numbers = np.empty((len(queries), self._rows.shape[1]), self._rows.dtype)
        numbers[:, :-2] = -2 * queries.numbers
        numbers[:, -2] = 1
        numbers[:, -1] = squares * (1 - self._error) - self._underflow
        slack = 6 * self._error * squares + 2 * self._underflow
        return Encoded(numbers, self._encode_codes(queries), slack)

    def limit(self, queries: Encoded, radius: Floats) -> Floats:
        return np.minimum(radius, LARGEST_RADIUS) ** 2

    def guess_radius(self, queries: Encoded, value: Floats) -> Floats:
        square = np.maximum(value, 0) + queries.slack
        return np.sqrt(square) * (1 + 64 * self._error + 1e-8)

    def values(self, queries: Encoded, rows: Ints | slice, who: Ints) -> Array:
        return self._multiply(queries.numbers.take(who, axis=0), queries, rows, who)

    def minima(self, queries: Encoded, rows: slice, who: slice, out: Array) -> None:
        if len(self._mismatch):
            super().minima(queries, rows, who, out)
        else:  # rows lead, which makes the reduction contiguous
            values = self._rows[rows] @ queries.numbers[who].T
            np.minimum.reduce(values.reshape(-1, *out.shape), out=out)

    def hits(self, queries: Encoded, rows: Ints, who: Ints, limit: Floats) -> tuple[Ints, Array]:
        # Folding the limit into the product leaves a comparison with a scalar, twice as fast.
        factors = queries.numbers.take(who, axis=0)
        factors[..., -1] -= limit * (1 + self._error)
        excess = self._multiply(factors, queries, rows, who)
        hit = np.flatnonzero(excess <= 0)
        return hit, excess.take(hit) + limit.take(hit // rows.shape[1])

    def _multiply(self, factors: Array, queries: Encoded, rows: Ints | slice, who: Ints) -> Array:
        tiles = self._rows[None, rows] if isinstance(rows, slice) else self._rows.take(rows, axis=0)
        values: Array = factors @ tiles.swapaxes(1, 2)
        self._add_categories(values, queries, rows, who)
        return values
