"""Choose a shortlist from the table's shape and a cheap probe. No choice can change an answer."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

import numpy as np

from knncli.core.arrays import Points, column_extremes, spread_sample
from knncli.core.search.by_level import ByLevel, rare_levels, without
from knncli.core.search.cells import LONGEST_LIST, Cells
from knncli.core.search.coordinates import SearchCoordinates
from knncli.core.search.dense import Dense
from knncli.core.search.flat import Flat
from knncli.core.search.join import SelfJoin
from knncli.core.search.kernels.base import Kernel, KernelMaker, Rows
from knncli.core.search.kernels.chebyshev import ChebyshevKernel
from knncli.core.search.kernels.columns import ColumnKernel
from knncli.core.search.kernels.manhattan import ManhattanKernel
from knncli.core.search.kernels.packed import PackedKernel
from knncli.core.search.kernels.product import ProductKernel
from knncli.core.search.projection import Projection, worthwhile_directions
from knncli.core.search.shortlist import Crowded, Shortlist
from knncli.core.search.signatures import Signatures
from knncli.core.search.slabs import Slabs
from knncli.core.search.splits import build_splits, coordinates
from knncli.core.search.tree import Tree

MOST_SCANNED = 4  # queries; more repay converting the rows for a kernel
FEWEST_INDEXED = 1000  # queries, and rows; fewer cannot repay a tree or a projection
FEWEST_PROJECTED = 128  # columns
MOST_PACKED = 96  # columns
MOST_SPLIT = 64  # columns that a tree may split
FEWEST_DENSE = 15  # neighbours, for a sweep that keeps all its values
MOST_DENSE = 20_000  # rows
FEWEST_MIXED_IN_TREE = 10_000  # rows
SLOW_SIGNATURES = 40_000  # nanoseconds per query, past which a tree is worth a try
TREE_COST = 2500  # nanoseconds per query, which no tree over categories beats by much
ROUNDING_REACH = (
    1.05  # times as far out as the furthest rows, from which queries fit no whole numbers
)
FLOAT32_REACH = 1000
FEWEST_JOINED = 8000  # rows
JOINED_WIDTH = 5  # columns per neighbour; with fewer, keeping candidates costs more than it saves
MOST_IN_CELLS = 20_000  # rows, since every worker makes its own lists
QUERIES_FOR_CELLS = 12  # per row; by then the lists would have repaid their making
TREE_CONTRAST = 0.2  # see `contrast`: a tree is tried below this
ROUNDING_CONTRAST = 0.1  # and whole numbers, which blur near rows, above this


class Planner:
    """Holds the current shortlist, and replaces it when the queries show a better one."""

    def __init__(self, space: SearchCoordinates, rows: Rows) -> None:
        self._space = space
        self._rows = rows
        self._lock = threading.Lock()
        self._indexed: bool | None = None
        self._may_use_cells = FEWEST_INDEXED <= rows.size <= MOST_IN_CELLS
        self._fallbacks: Iterator[Shortlist]
        self.shortlist: Shortlist

    def expect(self, sample: Points, k: int, queries_so_far: int) -> Shortlist:
        """The shortlist for queries like `sample`, with an index once enough of them have come."""
        effort = queries_so_far * (1 if self._space.power == 2 else 4)  # other kernels are dearer
        indexed = min(effort, self._rows.size) >= FEWEST_INDEXED
        with self._lock:
            if self._indexed is None or indexed > self._indexed:
                self._fallbacks = shortlists(self._space, self._rows, sample, k, indexed=indexed)
                self.shortlist, self._indexed = next(self._fallbacks), indexed
            if self._may_use_cells and queries_so_far >= QUERIES_FOR_CELLS * self._rows.size:
                self._may_use_cells = False
                self.shortlist = with_cells(self.shortlist, self._space, self._rows, sample, k)
            return self.shortlist

    def self_join(self, k: int) -> SelfJoin | None:
        """For a search by nearly all the rows themselves, if it beats the current shortlist."""
        rows, space, usual = self._rows, self._space, self.shortlist
        is_large = rows.size >= FEWEST_JOINED and rows.width >= JOINED_WIDTH * (k + 5)
        is_plain = not (space.is_stand_in or len(space.mismatch))
        if (
            is_large
            and is_plain
            and isinstance(usual, Flat)
            and isinstance(usual.kernel, ProductKernel)
        ):
            with suppress(Crowded):
                return SelfJoin(usual.kernel, rows, k)
        return None

    def observe(self, shortlist: Shortlist, wasted_pairs: float) -> None:
        """Move to a more precise shortlist when margins admit too many useless pairs per query."""
        wasted_time = wasted_pairs * (100 + 2 * self._rows.width)
        if wasted_time > shortlist.cost + 2000 and not self._space.is_stand_in:
            with self._lock:
                if shortlist is self.shortlist:
                    self.shortlist = next(self._fallbacks, shortlist)


def shortlists(
    space: SearchCoordinates, rows: Rows, sample: Points, k: int, *, indexed: bool
) -> Iterator[Shortlist]:
    """The shortlists that suit the table, fastest first and most precise last."""
    kernels, picks = float_kernels(space), spread_sample(rows.size, 1024)
    known = Points(rows.numbers(picks), rows.codes[picks])
    inside = sample.with_numbers(sample.numbers.clip(*column_extremes(known.numbers)))
    lengths = [np.sort(np.linalg.norm(one.numbers, axis=1)) for one in (sample, known)]
    remoteness = lengths[0][len(sample) * 3 // 4] / (lengths[1][-1] or 1)
    if remoteness > FLOAT32_REACH and space.power != 2:
        kernels = kernels[1:]
    if not indexed:
        yield from (_sweep(kernel(rows), k) for kernel in kernels)
        return

    numbers_only, is_near = not len(space.mismatch), remoteness < ROUNDING_REACH
    if space.power == 2 and numbers_only and is_near and rows.width >= FEWEST_PROJECTED:
        directions = worthwhile_directions(rows)
        if directions is not None:
            yield Projection(rows, directions, lambda points: tree_maker(space, points)(kernels[0]))

    is_additive = space.power in (1, 2) and not space.is_stand_in
    if is_additive and (column := rare_levels(rows, known)) is not None:
        yield from by_level(space, rows, sample, k, column)
        return

    rival: Shortlist | None = None
    if 0 < len(space.mismatch) < 250 and space.power in (1, 2):
        rival = Signatures(space, rows)
        rival.probe(sample, k)
        if rival.cost < TREE_COST:
            yield rival
    nearness, trees = contrast(space, known, inside), None
    is_splittable = rows.width <= MOST_SPLIT or space.power == 2
    # The probe sees a thousand rows. In a far longer table, many more share a query's categories.
    is_promising = nearness < TREE_CONTRAST or (rival and rival.cost > SLOW_SIGNATURES)
    if is_promising and is_splittable and (numbers_only or rows.size >= FEWEST_MIXED_IN_TREE):
        trees = tree_maker(space, Points(rows.numbers(slice(None)), rows.codes))
    may_round = space.power == 1 or (
        nearness > ROUNDING_CONTRAST and not trees and (is_near or space.power != 2)
    )
    for kernel in kernels:
        tree, is_tree = trees(kernel) if trees else None, False
        if tree and (is_tree := tree.prunes(inside, k)):
            best = with_slabs(tree, space, rows, k)
        else:
            yield from _rounded(space, rows, k) if numbers_only and may_round else ()
            best = _sweep(kernel(rows), k)
        # A tree's own estimate is low, by about this much, on tables of categories.
        if rival and TREE_COST <= rival.cost < best.cost * (1.5 if is_tree else 1):
            yield rival
        rival, may_round = None, False
        yield best


def with_slabs(tree: Tree, space: SearchCoordinates, rows: Rows, k: int) -> Shortlist:
    kernel = float_kernels(space)[1]

    def search(slab: Rows) -> Shortlist:
        if slab.size < FEWEST_INDEXED:
            return Flat(kernel(slab), k)
        return tree_maker(space, Points(slab.numbers(slice(None)), slab.codes))(kernel)

    return (
        Slabs(tree, rows, tree.box, search)
        if space.power == 2 and 0 < rows.width <= MOST_SPLIT
        else tree
    )


def by_level(
    space: SearchCoordinates, rows: Rows, sample: Points, k: int, column: int
) -> Iterator[Shortlist]:
    rest = rows._replace(codes=np.delete(rows.codes, column, axis=1))
    for others in shortlists(space.without(column), rest, without(sample, column), k, indexed=True):
        yield ByLevel(space, rows, column, others)


def with_cells(
    usual: Shortlist, space: SearchCoordinates, rows: Rows, sample: Points, k: int
) -> Shortlist:
    is_euclidean = space.power == 2 and not (space.is_stand_in or len(space.mismatch))
    if (
        is_euclidean
        and 0 < rows.width <= 3
        and (length := (k + 3) << rows.width) <= 2 * LONGEST_LIST
    ):
        with suppress(Crowded):
            cells = Cells(usual, space, rows.numbers(slice(None)), min(length, LONGEST_LIST))
            if cells.settles(sample, k) > 0.6:
                return cells
    return usual


def _sweep(kernel: Kernel, k: int) -> Shortlist:
    reopened = k * (0.6 * kernel.width + 4)  # what a flat sweep pays for, in rows
    is_dense = (
        kernel.power == 2 and k >= FEWEST_DENSE and kernel.size <= min(30 * reopened, MOST_DENSE)
    )
    return Dense(kernel) if is_dense else Flat(kernel, k)


def _rounded(space: SearchCoordinates, rows: Rows, k: int) -> Iterator[Shortlist]:
    # Packing speeds the sweep but blurs more rows together, so it pays only on long tables.
    if space.power == 2 and rows.width <= MOST_PACKED and rows.size >= 120 * k * (rows.width + 16):
        yield Flat(PackedKernel(space, rows), k)
    elif space.power in (1, math.inf):
        yield Flat((ManhattanKernel if space.power == 1 else ChebyshevKernel)(space, rows), k)


def float_kernels(space: SearchCoordinates) -> list[KernelMaker]:
    fast = ProductKernel if space.power == 2 else ColumnKernel
    kernels: list[KernelMaker] = [
        partial(fast, space, dtype=dtype) for dtype in (np.float32, np.float64)
    ]
    if fast is ProductKernel:
        kernels.append(partial(ColumnKernel, space, dtype=np.float64))
    return kernels


def tree_maker(space: SearchCoordinates, placed: Points) -> Callable[[KernelMaker], Tree]:
    """Split the rows once, for trees over any kernel."""
    width = len(space.mismatch) + min(placed.numbers.shape[1], MOST_SPLIT)
    leaf_size = 128 if placed.width <= 5 else 256
    splits = build_splits(coordinates(placed, space, width), space, leaf_size)
    return partial(Tree, space, Rows.of(placed), splits)


def contrast(space: SearchCoordinates, rows: Points, queries: Points) -> float:
    """The squared distance to a near row, as a share of that to a typical one.

    It is small in few dimensions and in clusters, where a tree can skip most rows, and nears 1
    in wide noise.
    """
    numbers, asked = rows.numbers, queries.numbers
    squares = np.vecdot(numbers, numbers) + np.vecdot(asked, asked)[:, None] - 2 * asked @ numbers.T
    for column, mismatch in enumerate(space.mismatch):
        squares += (rows.codes[:, column] != queries.codes[:, column, None]) * mismatch**2
    squares.sort()
    shares = np.sort(squares[:, 1] / np.maximum(squares[:, len(rows) // 2], 1e-300))
    return float(shares[len(shares) // 2])
