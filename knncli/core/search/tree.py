"""A k-d tree, walked by a whole block of queries one level at a time.

Each split records the largest coordinate on its left and the smallest on its right. A query
crossing a split must cover the gap to the other side in that column, which replaces any smaller
gap counted there before, starting with those to the rows' box.
The gaps' norm bounds the distance to every row below, so a leaf is
skipped only when none of its rows can be within the radius. A category is split by code, and
its gap is one mismatch. The leaves that remain are swept by the kernel.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import (
    Floats,
    Ints,
    Points,
    group_order,
    offsets,
    ranges,
    row_maxima,
    run_starts,
    spans,
)
from knncli.core.search.coordinates import SearchCoordinates
from knncli.core.search.kernels.base import KernelMaker, Rows
from knncli.core.search.shortlist import (
    MOST_PAIRS,
    Candidates,
    Crowded,
    Pairs,
    Shortlist,
    refuse_crowd,
)
from knncli.core.search.splits import Splits, coordinates

FEWEST_STAGED = 24  # leaves per query
FIRST_STAGE = 0.7  # of the first radius
TILE_WIDTHS = np.array([2, 8, 16, 32, 48, 64, 96, 128])


class _Visits(NamedTuple):
    """The pairs of a query and a leaf that are still to be swept."""

    candidates: Candidates
    query: Ints
    leaf: Ints
    every_leaf: Ints  # with those swept already


class Tree(Shortlist):
    block_size = 24_576

    def __init__(
        self, space: SearchCoordinates, rows: Rows, splits: Splits, make_kernel: KernelMaker
    ) -> None:
        self._space = space
        self._splits, self._is_staged = splits, False
        self._kernel = make_kernel(rows.reordered(splits.order))

    @property
    def box(self) -> Floats:
        """(2, columns): the extent of the rows, in the number columns that it splits."""
        return self._splits.box[:, len(self._space.mismatch) :]

    def locality(self, queries: Points) -> Ints:
        splits = self._splits
        home = splits.descend(coordinates(queries, self._space, splits.width))
        return splits.start[home]

    def pairs(self, queries: Points, k: int, radius: Floats | None) -> Pairs:
        visits = self._staged_visits if self._is_staged and radius is None else self._visits
        candidates, query, leaf, _ = visits(queries, k, radius)
        self._sweep(candidates, query, leaf)
        query, row = candidates.tighten()
        return Pairs(query, self._splits.order[row], candidates.radius)

    def prunes(self, queries: Points, k: int) -> bool:
        """Set `cost` from a few sample queries, and say whether it beats a flat sweep's."""
        splits = self._splits
        queries = queries[: max(1, MOST_PAIRS // len(splits.start))]
        leaf = self._visits(queries, k, None).every_leaf
        if len(leaf) > FEWEST_STAGED * len(queries):
            with suppress(Crowded):
                fewer = self._staged_visits(queries, k, None).every_leaf
                self._is_staged = len(fewer) < 0.8 * len(leaf)
                leaf = fewer if self._is_staged else leaf
        rows = int((splits.stop - splits.start)[leaf].sum())
        self.cost = (150 * len(leaf) + 1.5 * rows * self._kernel.cost) / len(queries)
        return self.cost < self._kernel.size * self._kernel.cost

    def _start(self, queries: Points, k: int, radius: Floats | None) -> tuple[Candidates, Floats]:
        """Candidates with a first radius, and the queries' positions."""
        position = coordinates(queries, self._space, self._splits.width)
        candidates = Candidates(self._kernel, queries, k, radius)
        if radius is None:
            candidates.shrink(self._kth_near_home(candidates, self._splits.descend(position), k))
        return candidates, position

    def _visits(self, queries: Points, k: int, radius: Floats | None) -> _Visits:
        candidates, position = self._start(queries, k, radius)
        query, leaf = self._walk(position, candidates.radius)
        return _Visits(candidates, query, leaf, leaf)

    def _staged_visits(self, queries: Points, k: int, radius: Floats | None) -> _Visits:
        """Sweep the nearest leaves first, since that shrinks the radius for the others."""
        candidates, position = self._start(queries, k, radius)
        near_query, near_leaf = self._walk(position, FIRST_STAGE * candidates.radius)
        self._sweep(candidates, near_query, near_leaf)
        candidates.tighten()
        query, leaf = self._walk(position, candidates.radius)
        size = len(self._splits.start)
        # A pair that has been swept sorts just before its repeat.
        keys = np.concatenate([(near_query * size + near_leaf) * 2, (query * size + leaf) * 2 + 1])
        keys.sort()
        query, leaf = np.divmod(keys[run_starts(keys >> 1) & (keys & 1 > 0)] >> 1, size)
        return _Visits(candidates, query, leaf, np.concatenate([near_leaf, leaf]))

    def _sweep(self, candidates: Candidates, query: Ints, leaf: Ints) -> None:
        splits = self._splits
        for leaves, who in self._tiles(query, leaf):
            starts, stops = splits.start[leaves, None], splits.stop[leaves, None]
            for span in spans(
                len(leaves), self._kernel.tile_size // (splits.leaf_size * max(who.shape[1], 16))
            ):
                rows = starts[span] + np.arange((stops[span] - starts[span]).max())
                candidates.admit(np.where(rows < stops[span], rows, -1), who[span])

    def _kth_near_home(self, candidates: Candidates, home: Ints, k: int) -> Floats:
        """An upper bound on each query's k-th value, from the rows in and beside its own leaf."""
        splits, kernel = self._splits, self._kernel
        leaves_worth = 1 if splits.width <= 3 else 2 if splits.width <= 5 else 4
        length = min(kernel.size, max(splits.leaf_size * leaves_worth, 4 * k))
        kth = np.empty(len(home) + 1)  # padding writes to the last place
        for leaves, who in self._tiles(np.arange(len(home)), home):
            first = np.clip(
                (splits.start[leaves] + splits.stop[leaves] - length) // 2, 0, kernel.size - length
            )
            for span in spans(len(leaves), kernel.tile_size // (length * max(who.shape[1], 16))):
                values = kernel.values(
                    candidates.queries, first[span, None] + np.arange(length), who[span]
                )
                # The k-th smallest of group minima is nearly as tight, and far cheaper to find.
                while (half := values.shape[-1] // 2) >= 4 * k:
                    values = np.minimum(values[..., :half], values[..., half : 2 * half])
                values.sort()
                kth[who[span]] = values[..., k - 1]
        return kth[:-1]

    def _walk(self, position: Floats, radius: Floats) -> tuple[Ints, Ints]:
        splits, power = self._splits, self._space.power
        exponent = 1 if power == math.inf else power
        with np.errstate(over="ignore"):
            limit = radius**exponent * (1 + 1e-10)
        query = np.arange(len(position))
        node = np.zeros(len(position), np.intp)
        outside = np.minimum(np.abs(position - position.clip(*splits.box)), splits.column_gaps)
        bound = row_maxima(outside) if power == math.inf else outside**power @ np.ones(splits.width)
        reached_queries, reached_leaves, reached = [], [], 0
        while len(query):
            child = splits.left_child[node]
            if (at_leaf := child < 0).any():
                done, going = np.flatnonzero(at_leaf), np.flatnonzero(~at_leaf)
                reached_queries.append(query[done])
                reached_leaves.append(node[done])
                reached += len(done)
                query, node, bound, child = query[going], node[going], bound[going], child[going]
            refuse_crowd(reached + len(query), len(position), 2 * MOST_PAIRS)

            value = position.take(query * splits.width + splits.column[node])
            beyond = value - splits.middle[node]
            goes_right = beyond > 0
            gap = np.maximum(np.abs(beyond) + splits.half_gap[node], 0)
            if len(self._space.mismatch):
                gap = np.minimum(gap, splits.largest_gap[node])
            gap **= exponent
            # The gap alone rules out most far sides, before the dearer full bound.
            cross = np.flatnonzero(gap <= limit[query])
            far_bound = self._far_bound(node[cross], value[cross], gap[cross], bound[cross])
            within = np.flatnonzero(far_bound <= limit[query[cross]])
            cross = cross[within]

            query = np.concatenate([query, query[cross]])
            node = np.concatenate([child + goes_right, child[cross] + ~goes_right[cross]])
            bound = np.concatenate([bound, far_bound[within]])
        return np.concatenate(reached_queries), np.concatenate(reached_leaves)

    def _far_bound(self, node: Ints, value: Floats, gap: Floats, bound: Floats) -> Floats:
        splits, power = self._splits, self._space.power
        if power == math.inf:
            return np.maximum(bound, gap)
        counted = np.maximum(np.maximum(splits.low[node] - value, value - splits.high[node]), 0)
        if len(self._space.mismatch):
            counted = np.minimum(counted, splits.largest_gap[node])
        return bound + np.maximum(gap - counted**power, 0)

    def _tiles(self, query: Ints, leaf: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Gather (query, leaf) pairs into tiles: their leaves, largest first, and padded queries.

        Tiles come in a few widths, so that busy and quiet leaves both waste little padding.
        """
        splits = self._splits
        query = query[group_order(leaf, len(splits.start))]
        counts = np.bincount(leaf, minlength=len(splits.start))
        firsts, leaves = offsets(counts), np.flatnonzero(counts)
        leaves = leaves[np.argsort(splits.start[leaves] - splits.stop[leaves])]
        tiles = -(-counts[leaves] // TILE_WIDTHS[-1])
        widths = TILE_WIDTHS[np.searchsorted(TILE_WIDTHS, counts[leaves] / tiles)]
        for width in TILE_WIDTHS:
            if (chosen := widths == width).any():
                these, count = leaves[chosen], counts[leaves[chosen]]
                who = np.full((tiles[chosen].sum(), width), -1)
                who.ravel()[ranges(offsets(tiles[chosen]) * width, count)] = query[
                    ranges(firsts[these], count)
                ]
                yield np.repeat(these, tiles[chosen]), who
