"""Squared Euclidean distance as one matrix product.

With rows [x, (1 - c)|x|², 1] and queries [-2q, 1, (1 - c)|q|² - limit], the product is
|x - q|² - c(|x|² + |q|²) - limit. A dot product of K terms at unit roundoff u errs by at most
Ku times the sum of their sizes, here 2(|x|² + |q|²) + limit, and rounding the inputs adds a few
u more. So with c = (2K + 16)u, and the limit widened by c, a row within the limit always comes
out at or below zero. A far outlier widens only its own margin.

If every |x| is at most R and |q| is more, (|q| - R)² is common to all rows and is left out. The
terms, and so the margin, then grow with |q|R rather than |q|².

A category with few levels joins the product as an indicator of each level but the commonest.
"""

import numpy as np
from numpy.typing import DTypeLike

from knncli.core.arrays import Array, Floats, Ints, Points
from knncli.core.search.coordinates import GUESS_MARGIN, LARGEST_RADIUS, SearchCoordinates
from knncli.core.search.kernels.base import Encoded, Kernel, Rows, fill_in_chunks

MOST_LEVELS = 20


class ProductKernel(Kernel):
    tile_size = 1056 * 336
    flat_rows = 1056  # a power of two would map a tile's rows to the same cache sets

    def __init__(self, space: SearchCoordinates, rows: Rows, dtype: DTypeLike) -> None:
        counts = [np.bincount(codes) for codes in rows.codes.T]
        self._few = np.array([len(one) <= MOST_LEVELS for one in counts], bool)
        super().__init__(space, rows, compared=~self._few)
        # Each indicator's column and level, the levels that have none, and each column's cost.
        levels = [
            np.delete(np.arange(len(one)), one.argmax())
            for one in counts
            if len(one) <= MOST_LEVELS
        ]
        self._column = np.repeat(np.flatnonzero(self._few), [len(one) for one in levels])
        self._level = np.concatenate([np.arange(0), *levels])
        self._commonest = np.array([one.argmax() for one in counts], np.intp)
        self._costs = space.mismatch**2 * self._few

        self.value_type = dtype
        precision = np.finfo(dtype)
        terms = rows.width + len(self._level) + 2
        self._error = (2 * (terms + len(space.mismatch)) + 16) * float(precision.eps) / 2
        self._underflow = 4 * terms * float(precision.tiny)
        self._rows = np.empty((rows.size, terms), dtype)
        if len(self._mismatch):
            self.flat_rows, self.tile_size = 4160, 1 << 18
        self.cost = (0.3 + 0.022 * terms) * self._rows.itemsize / 4 + self._category_cost

        def fill(span: slice) -> float:
            numbers = rows.numbers(span).astype(np.float64, copy=False)
            squares = np.einsum("ij,ij->i", numbers, numbers)
            self._rows[span, : rows.width] = numbers
            self._rows[span, rows.width : -2] = rows.codes[span][:, self._column] == self._level
            self._rows[span, -2] = squares * (1 - self._error)
            self._rows[span, -1] = 1
            return float(squares.max())

        self._reach = max(fill_in_chunks(rows.size, terms, fill)) ** 0.5

    def encode(self, queries: Points) -> Encoded:
        width, squares = (
            queries.numbers.shape[1],
            np.einsum("ij,ij->i", queries.numbers, queries.numbers),
        )
        beyond = np.maximum(np.sqrt(squares) - self._reach, 0)
        constant = np.where(beyond > 0, self._reach * (2 * beyond + self._reach), squares)
        size = constant * (1 + (beyond > 0))
        numbers = np.empty((len(queries), self._rows.shape[1]), self._rows.dtype)
        numbers[:, :width] = -2 * queries.numbers
        if self._few.any():
            rare = (queries.codes != self._commonest) * self._costs
            differs = queries.codes[:, self._column] != self._level
            numbers[:, width:-2] = differs * self._costs[self._column] - rare[:, self._column]
            constant, size = constant + (rare := rare.sum(axis=1)), size + rare
        numbers[:, -2] = 1
        numbers[:, -1] = constant - self._error * size - self._underflow
        slack = 6 * self._error * size + 2 * self._underflow
        return Encoded(numbers, self._encode_codes(queries), slack, beyond)

    def limit(self, queries: Encoded, radius: Floats) -> Floats:
        square = np.minimum(radius, LARGEST_RADIUS) ** 2 * (1 + 1e-12)
        limit: Floats = np.maximum(square - queries.moved**2, 0) * (1 + self._error)
        return limit

    def guess_radius(self, queries: Encoded, value: Floats) -> Floats:
        square = (np.maximum(value, 0) + queries.slack) * (1 + 128 * self._error)
        radius: Floats = np.sqrt(square + queries.moved**2) * GUESS_MARGIN
        return radius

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
