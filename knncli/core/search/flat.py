"""Every query against every row, keeping only the smallest value in each group of rows.

The k-th smallest group minimum bounds the k-th distance, so only about k groups per query need
to be opened again. A group is skipped only when its minimum is past the kernel's limit, so the
sweep is as safe as its kernel. A group's rows lie far apart in the table, which keeps the bound
tight when the table is sorted.
"""

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, spans
from knncli.core.search.kernels.base import Kernel
from knncli.core.search.shortlist import Candidates, Pairs, Shortlist

MOST_MINIMA = 1 << 22  # held at once, per thread
MOST_QUERIES = 16_384  # per block


class Flat(Shortlist):
    def __init__(self, kernel: Kernel, k: int) -> None:
        self.kernel = kernel
        # Large groups mean fewer minima to sift, small ones fewer rows to open again.
        reopening = k * kernel.reopened * (0.6 * kernel.width + 4)
        self._group = 2 ** int(np.clip(np.log2(kernel.size / reopening) / 2, 1, 5))
        self._tile_queries = max(kernel.tile_size // min(kernel.flat_rows, kernel.size), 1)
        wanted = int(np.clip(MOST_MINIMA // 2 * self._group // kernel.size, 256, MOST_QUERIES))
        self.block_size = min(-(-wanted // self._tile_queries) * self._tile_queries, MOST_QUERIES)
        self.cost = kernel.cost * kernel.size

    def pairs(self, queries: Points, k: int, radius: Floats | None) -> Pairs:
        kernel, count = self.kernel, len(queries)
        candidates = Candidates(kernel, queries, k, radius)
        whole = self._group * kernel.lanes  # a tile's rows must fill groups and lanes
        grouped_rows = kernel.size // whole * whole
        tile_rows = max(kernel.flat_rows, kernel.tile_size // max(count, 64)) // whole * whole
        tiles = list(spans(grouped_rows, tile_rows))
        for panel in spans(len(tiles), MOST_MINIMA * self._group // (count * tile_rows)):
            if panel.start:
                candidates.tighten()
            self._sweep(candidates, tiles[panel], k)
        if grouped_rows < kernel.size:
            candidates.admit(np.arange(grouped_rows, kernel.size)[None], np.arange(count)[None])
        return Pairs(*candidates.tighten(), candidates.radius)

    def _sweep(self, candidates: Candidates, tiles: list[slice], k: int) -> None:
        kernel, group, count = self.kernel, self._group, len(candidates.radius)
        strides = np.array([(tile.stop - tile.start) // group for tile in tiles])
        first_rows = np.concatenate(
            [tile.start + np.arange(stride) for tile, stride in zip(tiles, strides, strict=True)]
        )
        strides = np.repeat(strides, strides)

        minima, whole = kernel.new_minima(len(first_rows), count), group * kernel.lanes
        for part in spans(count, -(-count // -(-count // self._tile_queries))):
            for tile in tiles:
                lines = slice(
                    (tile.start - tiles[0].start) // whole, (tile.stop - tiles[0].start) // whole
                )
                kernel.minima(candidates.queries, tile, part, minima[lines, part])
        if candidates.may_shrink and len(first_rows) >= k:
            candidates.shrink(_kth_smallest(minima, k))

        query, opened = _groups_within(
            minima, kernel.comparable(candidates.limit, minima), kernel.lanes
        )
        for span in spans(len(opened), (1 << 20) // (group * (kernel.width + 4))):
            rows = first_rows[opened[span], None] + strides[opened[span], None] * np.arange(group)
            candidates.admit(rows, query[span, None])


def _kth_smallest(minima: Array, k: int) -> Array:
    """An upper bound per query, from (groups, queries, lanes) minima merged into larger groups."""
    merged = max(len(minima) * minima.shape[2] // (8 * k + 4), 1)
    minima = np.minimum.reduce(
        minima[: len(minima) // merged * merged].reshape(merged, -1, *minima.shape[1:])
    )
    values: Array = minima.swapaxes(0, 1).astype(
        np.promote_types(minima.dtype, np.float32), order="C"
    )
    values = values.reshape(len(values), -1)
    values.partition(k - 1)
    return values[:, k - 1]


def _groups_within(minima: Array, limit: Array, lanes: int) -> tuple[Ints, Ints]:
    """The (query, group) pairs whose minimum is within the query's limit."""
    _, queries, stored_lanes = minima.shape
    cell = np.flatnonzero(minima.reshape(len(minima), -1) <= limit.repeat(stored_lanes))
    pair = cell // stored_lanes  # divmod is several times slower
    line = pair // queries
    query, lane = pair - line * queries, cell - pair * stored_lanes
    if stored_lanes == 1:
        return query, line
    real = lane < lanes
    return query[real], (line * lanes + lane)[real]
