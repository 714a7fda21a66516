"""What every kernel provides, and the category term that they share."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from knncli.core.arrays import CHUNK, Array, Floats, Ints, Mask, Points, column_extremes, row_spans
from knncli.core.search.coordinates import SearchCoordinates
from knncli.core.threads import parallel_map


class Rows(NamedTuple):
    """Training rows in search coordinates, made on demand to spare a float64 copy of them all."""

    size: int
    width: int  # number columns
    numbers: Callable[[Ints | slice], Floats]
    codes: Array

    @classmethod
    def of(cls, points: Points) -> Rows:
        width = points.numbers.shape[1]
        return cls(len(points), width, lambda rows: points[rows].numbers, points.codes)

    def box(self) -> tuple[Floats, Floats]:
        parts = fill_in_chunks(
            self.size, self.width, lambda span: column_extremes(self.numbers(span))
        )
        lows, highs = zip(*parts, strict=True)
        return np.min(lows, axis=0), np.max(highs, axis=0)

    def reordered(self, order: Ints) -> Rows:
        codes = self.codes.take(order, axis=0)
        return Rows(len(order), self.width, lambda rows: self.numbers(order[rows]), codes)


class Encoded(NamedTuple):
    """A block of queries in a kernel's own form."""

    numbers: Array
    codes: Array  # (category columns, queries)
    slack: Floats  # (queries,): how far rounding can move this query's values
    moved: Floats | float = 0.0  # how far it was moved to fit the kernel's range
    offset: Floats | float = 0.0  # its value at distance 0
    unpacked: Array | None = None


class Kernel:
    """Computes a value that grows with distance, for tiles of queries against rows.

    Its promise: a row within `radius` of a query has a value of at most `limit(radius)`.
    """

    tile_size: int  # cells per call
    flat_rows: int  # rows per tile when every query meets every row
    cost: float  # nanoseconds per cell, roughly; only ratios matter
    value_type: DTypeLike
    reopened = 1.0  # groups per neighbour that its margins make a flat sweep open again
    lanes = 1  # rows that share one stored number

    def __init__(
        self, space: SearchCoordinates, rows: Rows, compared: Mask | slice = slice(None)
    ) -> None:
        """`compared` are the category columns that are left to `_add_categories`."""
        self._compared = compared
        self.size = rows.size
        self.width = rows.width + len(space.mismatch)
        self.power = space.power
        self._unseen = int(rows.codes.max(initial=0)) + 1
        self._codes = np.ascontiguousarray(
            rows.codes.T[compared], dtype=np.min_scalar_type(-self._unseen - 1)
        )
        self._mismatch = space.mismatch[compared] ** (1 if space.power == math.inf else space.power)
        self._category_cost = 0.4 + 0.1 * len(self._codes) if len(self._codes) else 0.0

    def encode(self, queries: Points) -> Encoded:
        raise NotImplementedError

    def limit(self, queries: Encoded, radius: Floats) -> Floats:
        raise NotImplementedError

    def guess_radius(self, queries: Encoded, value: Floats) -> Floats:
        """A radius that should hold every row whose value is at most `value`."""
        raise NotImplementedError

    def values(self, queries: Encoded, rows: Ints | slice, who: Ints) -> Array:
        """(tiles, queries, rows), from (tiles, rows) or one slice of rows, and (tiles, queries)."""
        raise NotImplementedError

    def new_minima(self, groups: int, queries: int) -> Array:
        """Room for (groups / lanes, queries, stored lanes) values."""
        return np.empty((groups, queries, 1), self.value_type)

    def minima(self, queries: Encoded, rows: slice, who: slice, out: Array) -> None:
        """Cut `rows` into runs as long as `out`, and take minima across the runs."""
        values = self.values(queries, rows, np.arange(who.start, who.stop)[None])[0]
        out[..., 0] = np.minimum.reduce(values.reshape(len(values), -1, len(out)), axis=1).T

    def hits(self, queries: Encoded, rows: Ints, who: Ints, limit: Floats) -> tuple[Ints, Array]:
        """The flat positions and values of the cells within their query's limit."""
        values = self.values(queries, rows, who)
        hit = np.flatnonzero(values <= self.comparable(limit, values)[..., None])
        return hit, values.take(hit)

    @staticmethod
    def comparable(limit: Floats, values: Array) -> Array:
        """The limit in the values' own type, in which comparing is much faster."""
        if values.dtype.kind == "u":
            limit = np.clip(limit, 0, np.iinfo(values.dtype).max)
        return limit.astype(values.dtype)

    def _encode_codes(self, queries: Points) -> Array:
        return np.minimum(queries.codes.T[self._compared], self._unseen).astype(self._codes.dtype)

    def _add_categories(
        self, values: Array, queries: Encoded, rows: Ints | slice, who: Ints
    ) -> None:
        """Comparing codes directly is cheaper than indicator columns, whatever the levels."""
        if not len(self._mismatch):
            return
        unequal = pairwise(np.not_equal, self._codes, rows, queries.codes, who)
        combine = np.maximum if self.power == math.inf else np.add
        if (self._mismatch == 1).all():
            count_type = np.min_scalar_type(len(unequal))
            combine(values, combine.reduce(unequal.view(np.uint8), dtype=count_type), out=values)
        else:
            for column, cost in zip(unequal, self._mismatch.astype(values.dtype), strict=True):
                combine(values, column * cost, out=values)


KernelMaker = Callable[[Rows], Kernel]


def pairwise(
    operation: np.ufunc, columns: Array, rows: Ints | slice, queries: Array, who: Ints
) -> Array:
    """(columns, tiles, queries, rows), from rows and queries that are stored column by column."""
    tiles = columns[:, None, rows] if isinstance(rows, slice) else columns.take(rows, axis=1)
    with np.errstate():  # restores the buffer size on exit
        if tiles.shape[-1] >= 128:
            np.setbufsize(64)  # or NumPy copies both operands, to lengthen its inner loop
        result: Array = operation(tiles[:, :, None, :], queries[:, who, None], order="C")
    return result


def fill_in_chunks[Result](rows: int, width: int, fill: Callable[[slice], Result]) -> list[Result]:
    return parallel_map(fill, row_spans(rows, width, 2 * CHUNK))
