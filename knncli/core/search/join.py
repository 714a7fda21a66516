"""The rows of a wide table against each other, with each pair measured once, not twice.

The product kernel's value and its margin are the same whichever of two rows is the query. So one
tile serves both of its blocks of rows. Blocks meet in rounds that double in length, and each round
shrinks the radii, so a row gathers only a few times k candidates.
"""

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, group_order, offsets, ranges
from knncli.core.search.kernels.base import Rows
from knncli.core.search.kernels.product import ProductKernel
from knncli.core.search.shortlist import Candidates, Pairs, refuse_crowd
from knncli.core.threads import parallel_map

BLOCK = 1056  # rows
MOST_EXCESS = 16  # times the candidates that a tile should give; ties can give far more

_Hits = tuple[int, Ints, Ints, Array]  # a block, its rows by place, the others, and their values


class SelfJoin:
    """Every row's candidates. Raises `Crowded` if they are too many to hold."""

    def __init__(self, kernel: ProductKernel, rows: Rows, k: int) -> None:
        self._kernel, self._k = kernel, k
        # Shuffled, so that each block is a fair sample even of a sorted table.
        shuffled = np.random.default_rng(0).permutation(rows.size)
        blocks = np.array_split(shuffled, max(rows.size // max(BLOCK, 2 * k), 1))
        self._blocks = [*map(np.sort, blocks)]
        self._found = parallel_map(
            lambda block: Candidates(kernel, Points.of_numbers(rows.numbers(block)), k, None),
            self._blocks,
        )
        count, first = len(blocks), 0
        while first <= count // 2:
            gaps = range(first, min(max(2 * first, 1), count // 2 + 1))
            # Half-way round the ring, each pair of blocks would come up twice.
            meetings = [
                (one, gap) for gap in gaps for one in range(gap if 2 * gap == count else count)
            ]
            for both in parallel_map(lambda meeting: self._meet(*meeting), meetings):
                for block, *hits in both:
                    self._found[block].add(*hits)
            pairs, first = parallel_map(Candidates.tighten, self._found), gaps.stop

        query = np.concatenate(
            [one[own] for one, (own, _) in zip(self._blocks, pairs, strict=True)]
        )
        self._rows = np.concatenate([row for _, row in pairs])[group_order(query, rows.size)]
        self._sizes = np.bincount(query, minlength=rows.size)
        self._starts, self._covered = offsets(self._sizes), np.empty(rows.size)
        for own in self._blocks:
            self._covered[own] = self._found.pop(0).radius  # which frees its encoded rows

    def _meet(self, one: int, gap: int) -> list[_Hits]:
        other, own = (one + gap) % len(self._blocks), self._found[one]
        rows, theirs = self._blocks[one], self._blocks[other]
        values = self._kernel.values(own.queries, theirs[None], np.arange(len(rows))[None])[0]
        if not gap:
            own.shrink(np.partition(values, self._k - 1)[:, self._k - 1])

        def within(limit: Floats) -> tuple[Ints, Ints, Array]:
            hit = np.flatnonzero(values <= self._kernel.comparable(limit, values))
            refuse_crowd(
                len(hit), len(rows), MOST_EXCESS * self._k * len(rows) // max(gap, 1) + BLOCK
            )
            return *np.divmod(hit, len(theirs)), values.take(hit)

        line, column, value = within(own.limit[:, None])
        hits = [(one, line, theirs[column], value)]
        if gap:
            line, column, value = within(self._found[other].limit)
            hits.append((other, column, rows[line], value))
        return hits

    def pairs(self, asked: Ints) -> Pairs:
        """As a shortlist's, for these rows as queries."""
        sizes = self._sizes[asked]
        refuse_crowd(int(sizes.sum()), len(asked))
        rows = self._rows[ranges(self._starts[asked], sizes)]
        return Pairs(np.arange(len(asked)).repeat(sizes), rows, self._covered[asked])
