"""Manhattan distance on bytes, which fit four times as many cells as float32.

Coordinates are rounded to a common step. That moves each point by a length that is measured here,
so a row within r of a query is, once rounded, within r plus those two lengths. A query outside
the rows' box is first moved onto it, which brings it nearer to every row by the length of the move.

A byte holds the part of a value within a window around its column's median. A long tail goes on
in two more columns, above and below. Those are nearly all zero, so a query meets only the few in
which it is not.

Gaps are added in fours before they are widened, which is the dear step. Short tails, such as a bell
curve's, go in a window of twice as many steps instead. Its gaps are added in pairs, unless a query
and the rows lie near enough to the medians for four to fit a byte.
"""

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, spans, spread_sample
from knncli.core.search.coordinates import GUESS_MARGIN, SearchCoordinates
from knncli.core.search.kernels.base import Encoded, Kernel, Rows, fill_in_chunks, pairwise

STEPS = 60  # in a window: four values sum to a byte, and most small grids round exactly
FINE = 5  # steps in a typical cell's distance from its median, which is fine enough
TAIL_SHARE = 0.08  # of the cells, at most
LONGEST_TAIL = 16_000  # steps; pulling a value in to this moves no two apart
TILE_COLUMNS = 64  # at once, so that several queries share each fetch of a wide table's rows


class ManhattanKernel(Kernel):
    flat_rows = 8256

    def __init__(self, space: SearchCoordinates, rows: Rows) -> None:
        super().__init__(space, rows)
        self._low, self._high = rows.box()
        sample = rows.numbers(spread_sample(rows.size, 256))
        middle = np.sort(sample, axis=0)[len(sample) // 2]
        self._start, self._step, self._steps = _windows(sample, middle, self._low, self._high)
        self._middle = self._packed(self._round(middle[None])[0])
        self._whole = np.empty((rows.size, rows.width), np.int16)
        self._bytes = np.empty((rows.width + -rows.width % 4, rows.size), np.int8)
        corners = self._round(np.array([self._low, self._high]))[0]
        self._has_tail = self._beyond(corners).any(axis=0)
        self._tails = np.empty((self._has_tail.sum(), rows.size), np.int16)

        def fill(span: slice) -> tuple[float, int]:
            self._whole[span], rounding = self._round(rows.numbers(span))
            self._bytes[:, span] = self._packed(self._whole[span])
            if len(self._tails):
                self._tails[:, span] = self._beyond(self._whole[span])[:, self._has_tail].T
            return float(rounding.max()), int(self._reach(self._bytes[:, span]).max())

        roundings, reaches = zip(*fill_in_chunks(rows.size, rows.width, fill), strict=True)
        self._row_rounding, self._row_reach = max(roundings), max(reaches)
        self._tail_sums = self._tails.sum(axis=0, dtype=np.int32)
        self._most = self._steps * rows.width + int(self._tail_sums.max())  # but a query's tails
        self.value_type = np.uint16 if self._most < 2**15 and not len(self._tails) else np.int32
        # Larger tiles can spill out of the cache, which doubles the time.
        self.tile_size = (1 << 22) // min(rows.width, TILE_COLUMNS)
        self.reopened = min(1 + self._row_rounding / 3, 6)
        self.cost = 0.6 + 0.05 * rows.width

    def _round(self, numbers: Floats) -> tuple[Array, Floats]:
        scaled = np.clip((numbers - self._start) / self._step, -LONGEST_TAIL, LONGEST_TAIL)
        whole = np.rint(scaled)
        # The last term is float64's own error, in a window far from the coordinates' origin.
        error = 1e-15 * len(self._start) * (LONGEST_TAIL + np.abs(self._start).max() / self._step)
        return whole.astype(np.int16), np.abs(scaled - whole).sum(axis=1) + error

    def _packed(self, whole: Array) -> Array:
        """The parts within the windows, column by column, and padded to a multiple of four."""
        packed = np.zeros((self.width + -self.width % 4, len(whole)), np.int8)
        packed[: self.width] = whole.clip(0, self._steps).T
        return packed

    def _beyond(self, whole: Array) -> Array:
        return np.hstack([whole - self._steps, -whole]).clip(0)

    def _reach(self, packed: Array) -> Array:
        """How far each point is from the medians, at most, in four columns that are added up."""
        gaps = np.abs(packed - self._middle)
        fours = (
            gaps[part].reshape(4, -1, gaps.shape[1]).sum(axis=0, dtype=np.int16)
            for part in spans(len(gaps), TILE_COLUMNS)
        )
        reach: Array = np.vstack(list(fours)).max(axis=0)
        return reach

    def encode(self, queries: Points) -> Encoded:
        inside = np.clip(queries.numbers, self._low, self._high)
        whole, rounding = self._round(inside)
        within = self._packed(whole)
        moved = np.abs(queries.numbers - inside).sum(axis=1)
        parts = np.column_stack(
            [whole, self._beyond(whole)[:, self._has_tail], self._reach(within)]
        )
        return Encoded(
            within,
            self._encode_codes(queries),
            rounding + self._row_rounding,
            moved,
            unpacked=parts,
        )

    def limit(self, queries: Encoded, radius: Floats) -> Floats:
        limit: Floats = (
            np.minimum((radius * (1 + 1e-12) - queries.moved) / self._step, 1e9).clip(-1e9)
            + queries.slack
        )
        return limit

    def guess_radius(self, queries: Encoded, value: Floats) -> Floats:
        # In a sum the rounding errors mostly cancel, so a few standard deviations suffice.
        margin = np.minimum(queries.slack, np.sqrt(self.width))
        steps = value + margin
        radius: Floats = (steps * self._step + queries.moved) * GUESS_MARGIN
        return radius

    def values(self, queries: Encoded, rows: Ints | slice, who: Ints) -> Array:
        assert queries.unpacked is not None
        tiles = (
            self._whole[None, rows] if isinstance(rows, slice) else self._whole.take(rows, axis=0)
        )
        gaps = tiles[:, None] - queries.unpacked[who, None, : self.width]
        values: Array = np.einsum("...i->...", np.abs(gaps, out=gaps), dtype=np.int32)
        return values

    def minima(self, queries: Encoded, rows: slice, who: slice, out: Array) -> None:
        assert queries.unpacked is not None
        asked = np.arange(who.start, who.stop)[None]
        tails, reach = queries.unpacked[who, self.width : -1], queries.unpacked[who, -1]
        fours_fit = self._steps == STEPS or self._row_reach + reach.max() < 256
        most = self._most + (tails.sum(axis=1).max() if tails.size else 0)
        total_type = np.uint16 if most < 2**16 else np.int32
        values: Array | None = None
        for part in spans(len(self._bytes), TILE_COLUMNS):
            gaps = pairwise(np.subtract, self._bytes[part], rows, queries.numbers[part], asked)
            gaps = np.abs(gaps, out=gaps)[:, 0].view(np.uint8)
            for _ in range(2 if fours_fit else 1):
                gaps, others = gaps[: len(gaps) // 2], gaps[len(gaps) // 2 :]
                gaps += others
            sums = np.add.reduce(gaps, dtype=np.uint16)
            values = sums.astype(total_type, copy=False) if values is None else values + sums
        assert values is not None
        if tails.size:
            self._add_tails(values, tails, rows)
        out[..., 0] = np.minimum.reduce(values.reshape(len(values), -1, len(out)), axis=1).T

    def _add_tails(self, values: Array, tails: Array, rows: slice) -> None:
        values += self._tail_sums[rows].astype(values.dtype)
        most = int(np.count_nonzero(tails, axis=1).max())
        longest = np.argpartition(-tails, most - 1) if most else tails
        for part in spans(most, TILE_COLUMNS // 2):
            columns = longest[:, part]
            theirs = self._tails[columns, rows]
            changes = theirs - np.take_along_axis(tails, columns, 1)[..., None]
            np.abs(changes, out=changes)
            changes -= theirs  # which are in the sums already
            if values.dtype == np.uint16:
                changes = changes.view(np.uint16)  # which wraps round alike
            values += np.add.reduce(changes, axis=1, dtype=values.dtype)


def _windows(
    sample: Floats, middle: Floats, low: Floats, high: Floats
) -> tuple[Floats, float, int]:
    """Where each column's window starts, the step, and how many steps it has."""
    start, width = low, max(float((high - low).max()), 1e-12)
    if FINE / 2 < np.abs(sample - middle).mean() * STEPS / width < 1.5 * FINE:
        return start, width / (2 * STEPS), 2 * STEPS  # which is cheaper than tails
    while width / STEPS > np.abs(sample.clip(start, start + width) - middle).mean() / FINE > 0:
        narrower = np.maximum(np.minimum(middle - width / 3, high - width / 1.5), low)
        if ((sample < narrower) | (sample > narrower + width / 1.5)).mean() > TAIL_SHARE:
            break
        start, width = narrower, width / 1.5
    return start, max(width / STEPS, 1e-14), STEPS
