"""Build the k-d tree's splits, a whole level per NumPy call."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Floats, Ints, Points, column_extremes, offsets, ranges
from knncli.core.search.coordinates import SearchCoordinates

SAMPLE = 32  # rows per node that choose its split
ROUNDING = 1e-15  # relative error of a search coordinate, with room to spare


def coordinates(points: Points, space: SearchCoordinates, width: int) -> Floats:
    """Categories, spaced so that unequal codes are a mismatch apart, then the first numbers."""
    numbers = points.numbers[:, : width - len(space.mismatch)]
    if not len(space.mismatch):
        return np.ascontiguousarray(numbers, dtype=np.float64)
    return np.hstack([points.codes * space.mismatch, numbers])


@dataclass(frozen=True)
class Splits:
    """A tree as arrays over its nodes. Node 0 is the root; a right child follows its sibling."""

    width: int
    leaf_size: int
    order: Ints  # the rows, leaf by leaf
    start: Ints  # a node's rows are order[start:stop]
    stop: Ints
    left_child: Ints  # negative at a leaf
    column: Ints
    middle: Floats  # halfway across the empty space between the children
    half_gap: Floats  # from the middle to either child, less a margin for rounding
    largest_gap: Floats  # one mismatch for a category, else infinity
    low: Floats  # what the splits above say about this node's extent in its column
    high: Floats
    box: Floats  # (2, columns): the extent of all the rows
    column_gaps: Floats  # (columns,): as `largest_gap`

    def descend(self, position: Floats) -> Ints:
        """The leaf on whose side of every split each position lies."""
        leaf = np.empty(len(position), np.intp)
        query = np.arange(len(position))
        node = np.zeros(len(position), np.intp)
        while len(query):
            child = self.left_child[node]
            if (at_leaf := child < 0).any():
                leaf[query] = node
                going = np.flatnonzero(~at_leaf)
                query, node, child = query[going], node[going], child[going]
            node = child + (
                position.take(query * self.width + self.column[node]) > self.middle[node]
            )
        return leaf


def build_splits(position: Floats, space: SearchCoordinates, leaf_size: int) -> Splits:
    size, width = position.shape
    largest_gap = np.full(width, np.inf)
    largest_gap[: len(space.mismatch)] = space.mismatch
    rng = np.random.default_rng(0)
    order = np.arange(size)
    start, stop = np.array([0]), np.array([size])
    box = np.array(column_extremes(position))
    box += ROUNDING * np.abs(box).sum(axis=0) * [[-1], [1]]
    low, high = box[:1], box[1:]
    levels = []
    node_count = 0
    while len(start):
        node_count += len(start)
        inner = np.flatnonzero(stop - start > leaf_size)
        level = {"start": start, "stop": stop, "left_child": np.full(len(start), -1)}
        level["column"] = np.zeros(len(start), np.intp)
        level |= {name: np.zeros(len(start)) for name in ("middle", "half_gap", "low", "high")}
        levels.append(level)
        if not len(inner):
            break

        start, sizes, low, high = start[inner], (stop - start)[inner], low[inner], high[inner]
        picks = start[:, None] + (rng.random((len(inner), SAMPLE)) * sizes[:, None]).astype(np.intp)
        column, threshold = _choose(position.take(order[picks], axis=0), largest_gap)
        left_sizes, left_top, right_bottom = _partition(
            position, order, start, sizes, column, threshold
        )

        nodes = np.arange(len(inner))
        margin = ROUNDING * (np.abs(left_top) + np.abs(right_bottom))
        level["left_child"][inner] = node_count + 2 * nodes
        level["column"][inner] = column
        level["middle"][inner] = (left_top + right_bottom) / 2
        level["half_gap"][inner] = (right_bottom - left_top) / 2 - margin
        level["low"][inner], level["high"][inner] = low[nodes, column], high[nodes, column]

        low, high = np.repeat(low, 2, axis=0), np.repeat(high, 2, axis=0)
        high[2 * nodes, column], low[2 * nodes + 1, column] = left_top, right_bottom
        edges = np.column_stack([start, start + left_sizes, start + sizes])
        start, stop = edges[:, :2].ravel(), edges[:, 1:].ravel()

    arrays = {name: np.concatenate([level[name] for level in levels]) for name in levels[0]}
    return Splits(
        width,
        leaf_size,
        order,
        box=box,
        column_gaps=largest_gap,
        largest_gap=largest_gap[arrays["column"]],
        **arrays,
    )


def _choose(sample: Floats, largest_gap: Floats) -> tuple[Ints, Floats]:
    """Split each node's widest column at its mean, which falls between discrete values."""
    steps = np.minimum(np.abs(np.diff(sample, axis=1)), largest_gap)
    column = np.einsum("nsc,nsc->nc", steps, steps).argmax(axis=1)
    values = np.sort(sample[np.arange(len(sample)), :, column], axis=1)
    # Trimmed, so that a heavy tail cannot peel rows off a few at a time.
    trimmed = values[:, SAMPLE // 8 : -SAMPLE // 8]
    varies = trimmed[:, 0] < trimmed[:, -1]
    return column, np.where(varies, trimmed.mean(axis=1), values.mean(axis=1))


def _partition(
    position: Floats, order: Ints, start: Ints, sizes: Ints, column: Ints, threshold: Floats
) -> tuple[Ints, Floats, Floats]:
    """Move each node's low rows ahead of its high ones in `order`.

    Returns the left sizes, the largest value on the left and the smallest on the right.
    """
    places, firsts = ranges(start, sizes), offsets(sizes)
    rows = order[places]
    value = position.take(rows * position.shape[1] + np.repeat(column, sizes))
    goes_right = value > np.repeat(threshold, sizes)
    left_sizes = sizes - np.add.reduceat(goes_right, firsts, dtype=np.intp)
    for node in np.flatnonzero((left_sizes == 0) | (left_sizes == sizes)):
        # Rows that rounding made equal are halved by position; the bounds hold for any split.
        left_sizes[node] = sizes[node] // 2
        goes_right[firsts[node] : firsts[node] + sizes[node]] = (
            np.arange(sizes[node]) >= left_sizes[node]
        )

    sides = []
    for side, side_start, side_sizes, extreme in (
        (np.flatnonzero(~goes_right), start, left_sizes, np.maximum),
        (np.flatnonzero(goes_right), start + left_sizes, sizes - left_sizes, np.minimum),
    ):
        order[ranges(side_start, side_sizes)] = rows[side]
        sides.append(extreme.reduceat(value[side], offsets(side_sizes)))
    return left_sizes, sides[0], sides[1]
