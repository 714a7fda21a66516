"""Squared Euclidean distance on whole numbers, three rows to each float64.

Coordinates are rounded to bytes inside a ball of radius 181, so |x|²/2 - x·q + 2¹⁴ fits in 16
bits. Rows packed as x0 + 2¹⁶x1 + 2³²x2 keep every sum an integer below 2⁵³, so a float64 product
is exact, and its bits are three such values. That is 1.5 times the float32 product's pace.

Pulling points onto a ball or a box moves no two apart, and rounding moves each by a length that is
measured here. So a row within r of a query is, once rounded, within r plus those two lengths.
"""

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, spread_sample
from knncli.core.search.coordinates import SearchCoordinates
from knncli.core.search.kernels.base import Encoded, Kernel, Rows, fill_in_chunks

BALL = 181
BIAS = 2**14  # at least |q|²/2, so that no lane is negative and borrows from the next
LANE_WEIGHTS = np.array([1.0, 2.0**16, 2.0**32])
MANTISSA = 2.0**52  # added so that the integers land in the lowest bits
EXPONENT = -(2.0**960)  # makes the top 16 bits, which hold no row, read as a very far one


class PackedKernel(Kernel):
    tile_size = 1536 * 384
    flat_rows = 1536
    lanes = 3

    def __init__(self, space: SearchCoordinates, rows: Rows) -> None:
        triples = -(-rows.size // 3)
        super().__init__(space, rows)
        self._ball = BALL - np.sqrt(rows.width) / 2  # leaves room for rounding
        lengths = np.sort(np.linalg.norm(rows.numbers(spread_sample(rows.size, 512)), axis=1))
        self._step = max(float(lengths[-1 - len(lengths) // 200]), 1e-12) / self._ball
        self._packed = np.empty((triples, rows.width + 1), np.float64)
        # The same rows once more, small enough to be fetched quickly one by one.
        self._bytes = np.empty((3 * triples, rows.width), np.int8)
        self._halves = np.empty(3 * triples, np.float32)
        self.cost = 0.2 + 0.011 * rows.width

        def fill(span: slice) -> float:
            three = slice(3 * span.start, 3 * span.stop)
            padded = np.minimum(np.arange(three.start, three.stop), rows.size - 1)
            whole, rounding, _ = self._round(
                rows.numbers(padded if three.stop > rows.size else three)
            )
            self._bytes[three], self._halves[three] = whole, np.ceil(_squares(whole) / 2) + BIAS
            self._packed[span, :-1] = LANE_WEIGHTS @ whole.reshape(-1, 3, rows.width)
            self._packed[span, -1] = self._halves[three].reshape(-1, 3) @ LANE_WEIGHTS + MANTISSA
            return float(rounding.max())

        self._row_rounding = max(fill_in_chunks(triples, 3 * rows.width, fill))

    def _round(self, numbers: Floats) -> tuple[Floats, Floats, Floats]:
        """Whole coordinates, and how far rounding and the pull onto the ball moved each row."""
        lengths = np.sqrt(_squares(numbers)) / self._step
        pulled = np.maximum(lengths - self._ball, 0)
        scaled = numbers * (self._ball / self._step / np.maximum(lengths, self._ball))[:, None]
        whole = np.rint(np.clip(scaled, -127, 127, out=scaled))
        scaled -= whole
        return whole, np.sqrt(_squares(scaled)) + 1e-9, pulled

    def encode(self, queries: Points) -> Encoded:
        whole, rounding, pulled = self._round(queries.numbers)
        factors = np.column_stack([-whole, np.ones(len(whole))]) * EXPONENT
        slack, offset = rounding + self._row_rounding, BIAS - _squares(whole) / 2
        return Encoded(
            factors, self._encode_codes(queries), slack, pulled, offset, whole.astype(np.float32)
        )

    def limit(self, queries: Encoded, radius: Floats) -> Floats:
        reach = np.minimum(radius / self._step + queries.slack, 2 * BALL)
        limit: Floats = reach**2 / 2 + queries.offset + 1
        return limit

    def guess_radius(self, queries: Encoded, value: Floats) -> Floats:
        # Only the part of a rounding error along the line between two points counts, and that
        # has a standard deviation of 0.4 steps.
        steps = np.sqrt(2 * np.maximum(value - queries.offset, 0)) + 0.9 + queries.moved
        radius: Floats = steps * self._step
        return radius

    def values(self, queries: Encoded, rows: Ints | slice, who: Ints) -> Array:
        assert not isinstance(rows, slice)
        assert queries.unpacked is not None
        tiles = self._bytes.take(rows, axis=0).astype(np.float32)
        product = queries.unpacked.take(who, axis=0) @ tiles.swapaxes(1, 2)
        values: Array = self._halves.take(rows)[:, None] - product
        return values

    def minima(self, queries: Encoded, rows: slice, who: slice, out: Array) -> None:
        product = self._packed[rows.start // 3 : rows.stop // 3] @ queries.numbers[who].T
        lanes = product.astype("<f8", copy=False).view("<u2")
        np.minimum.reduce(lanes.reshape(-1, *out.shape), out=out)

    def new_minima(self, groups: int, queries: int) -> Array:
        return np.empty((groups // 3, queries, 4), np.uint16)


def _squares(numbers: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->i", numbers, numbers)
    return squares
