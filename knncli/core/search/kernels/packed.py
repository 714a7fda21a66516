"""Squared Euclidean distance on whole numbers, three rows to each float64.

Coordinates are rounded to integers inside a ball of radius 181, so half a squared distance fits
in 16 bits. Rows packed as x0 + 2¹⁶x1 + 2³²x2 keep every sum an integer below 2⁵³, so a float64
product is exact, and its bits are three distances. That is 1.5 times the float32 product's pace.

Pulling points onto a ball moves no two apart, and rounding moves each by a length that is
measured here. So a row within r of a query is, once rounded, within r plus those two lengths.
"""

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, spread_sample
from knncli.core.search.frame import Frame
from knncli.core.search.kernels.base import Encoded, Kernel, Rows, fill_in_chunks

BALL = 181
LANE_WEIGHTS = np.array([1.0, 2.0**16, 2.0**32])
MANTISSA = 2.0**52  # added so that the integers land in the lowest bits
EXPONENT = -(2.0**960)  # makes the top 16 bits, which hold no row, read as a very far one


class PackedKernel(Kernel):
    tile_size = 1536 * 336
    flat_rows = 1536
    lanes = 3

    def __init__(self, frame: Frame, rows: Rows) -> None:
        triples = -(-rows.size // 3)
        super().__init__(frame, rows)
        self._ball = BALL - np.sqrt(rows.width) / 2  # leaves room for rounding
        lengths = np.sort(np.linalg.norm(rows.numbers(spread_sample(rows.size, 512)), axis=1))
        self._step = max(float(lengths[-1 - len(lengths) // 200]), 1e-12) / self._ball
        self._rows = np.empty((triples, rows.width + 2), np.float64)
        self.cost = 0.2 + 0.011 * rows.width

        def fill(span: slice) -> float:
            three = np.minimum(np.arange(3 * span.start, 3 * span.stop), rows.size - 1)
            whole, rounding, _ = self._round(rows.numbers(three))
            packed = self._rows[span]
            packed[:, :-2] = LANE_WEIGHTS @ whole.reshape(-1, 3, rows.width)
            packed[:, -2] = _half_squares(whole).reshape(-1, 3) @ LANE_WEIGHTS + MANTISSA
            packed[:, -1] = LANE_WEIGHTS.sum()
            return float(rounding.max())

        self._row_rounding = max(fill_in_chunks(triples, 3 * rows.width, fill))

    def _round(self, numbers: Floats) -> tuple[Floats, Floats, Floats]:
        """Whole coordinates, and how far rounding and the pull onto the ball moved each row."""
        lengths = np.sqrt(np.einsum("ij,ij->i", numbers, numbers)) / self._step
        pulled = np.maximum(lengths - self._ball, 0)
        scaled = numbers * (self._ball / self._step / np.maximum(lengths, self._ball))[:, None]
        whole = np.rint(scaled)
        scaled -= whole
        return whole, np.sqrt(np.einsum("ij,ij->i", scaled, scaled)) + 1e-9, pulled

    def encode(self, queries: Points) -> Encoded:
        whole, rounding, pulled = self._round(queries.numbers)
        factors = np.column_stack([-whole, np.ones(len(whole)), _half_squares(whole)]) * EXPONENT
        return Encoded(factors, self._encode_codes(queries), rounding + self._row_rounding, pulled)

    def limit(self, queries: Encoded, radius: Floats) -> Floats:
        limit: Floats = np.minimum(radius / self._step + queries.slack, 2 * BALL) ** 2 / 2 + 1
        return limit

    def guess_radius(self, queries: Encoded, value: Floats) -> Floats:
        # Only the part of a rounding error along the line between two points counts, and that
        # has a standard deviation of 0.4 steps.
        radius: Floats = (np.sqrt(2 * value) + 0.7 + queries.moved) * self._step
        return radius

    def values(self, queries: Encoded, rows: Ints | slice, who: Ints) -> Array:
        assert not isinstance(rows, slice)
        triple, lane = np.divmod(rows, self.lanes)
        product = queries.numbers.take(who, axis=0) @ self._rows.take(triple, axis=0).swapaxes(1, 2)
        values: Array = (product.view(np.int64) >> 16 * lane[:, None, :]).astype(np.uint16)
        return values

    def minima(self, queries: Encoded, rows: slice, who: slice, group: int) -> Array:
        product = self._rows[rows.start // 3 : rows.stop // 3] @ queries.numbers[who].T
        lanes = (
            product.astype("<f8", copy=False).view("<u2").reshape(group, -1, product.shape[1], 4)
        )
        minima: Array = np.minimum.reduce(lanes)
        return minima


def _half_squares(whole: Floats) -> Floats:
    """Rounded up, so that no packed distance is negative and borrows from the next."""
    halves: Floats = np.ceil(np.einsum("ij,ij->i", whole, whole) / 2)
    return halves
