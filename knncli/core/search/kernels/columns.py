"""Any p-norm, summed column by column from direct differences.

Rounding a coordinate at unit roundoff u moves it by at most u times its size. By the triangle
inequality a distance r to the query q then moves by at most u(2|q| + r), and the sum adds a
relative u per column. Below p = 1 the triangle inequality holds for the p-th power instead,
so the margin is applied to that.
"""

import math

import numpy as np
from numpy.typing import DTypeLike

from knncli.core.arrays import Array, Floats, Ints, Points, spans
from knncli.core.search.coordinates import GUESS_MARGIN, LARGEST_RADIUS, SearchCoordinates
from knncli.core.search.kernels.base import Encoded, Kernel, Rows, fill_in_chunks, pairwise


class ColumnKernel(Kernel):
    flat_rows = 4160

    def __init__(self, space: SearchCoordinates, rows: Rows, dtype: DTypeLike) -> None:
        super().__init__(space, rows)
        self._columns = np.empty((rows.width, rows.size), dtype)
        self.value_type = dtype
        self._group = min(max(rows.width, 1), 8)  # columns per call
        self.tile_size = (1 << 21) // self._group // self._columns.itemsize
        self.cost = 0.3 + 0.1 * self._columns.nbytes / rows.size + self._category_cost

        precision = np.finfo(dtype)
        self._inner = min(self.power, 1)  # distance ** inner obeys the triangle inequality
        self._outer = 2 if self.power == 2 else 1  # and that ** outer is the value
        roundoff = float(precision.eps)
        self._error = (4 * roundoff) ** self._inner + (rows.width + len(self._codes)) * roundoff
        self._underflow = rows.width * float(precision.tiny) ** (self._inner / self._outer)

        def fill(span: slice) -> None:
            self._columns[:, span] = rows.numbers(span).T

        fill_in_chunks(rows.size, rows.width, fill)

    def encode(self, queries: Points) -> Encoded:
        sizes = (np.abs(queries.numbers) ** self._inner).sum(axis=1)
        slack = 2 * (4 * float(np.finfo(self._columns.dtype).eps)) ** self._inner * sizes
        numbers = queries.numbers.T.astype(self._columns.dtype)
        return Encoded(numbers, self._encode_codes(queries), slack + self._underflow)

    def limit(self, queries: Encoded, radius: Floats) -> Floats:
        reach = np.minimum(radius**self._inner, 10 * LARGEST_RADIUS / (1 + self._error))
        limit: Floats = (reach * (1 + self._error) + queries.slack) ** self._outer
        return limit

    def guess_radius(self, queries: Encoded, value: Floats) -> Floats:
        reach = (value ** (1 / self._outer) + queries.slack) * (1 + 2 * self._error)
        radius: Floats = reach ** (1 / self._inner) * GUESS_MARGIN
        return radius

    def values(self, queries: Encoded, rows: Ints | slice, who: Ints) -> Array:
        combine = np.maximum if self.power == math.inf else np.add
        length = rows.stop - rows.start if isinstance(rows, slice) else rows.shape[1]
        values = np.zeros((*who.shape, length), self._columns.dtype)
        for group in spans(len(self._columns), self._group):
            terms = pairwise(np.subtract, self._columns[group], rows, queries.numbers[group], who)
            np.abs(terms, out=terms)
            if self.power not in (1, math.inf):
                terms **= self.power
            combine(values, combine.reduce(terms), out=values)
        self._add_categories(values, queries, rows, who)
        return values
