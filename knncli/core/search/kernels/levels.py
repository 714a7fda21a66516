"""The categories' part of a powered distance, as one byte, and never too high.

Columns with few levels are taken a few at a time. A table then holds, for each combination of
their levels, its cost against every row, so that a query's costs are the sum of a few lines.
"""

from typing import Any

import numpy as np

from knncli.core.arrays import Array, Floats

MOST_COMBINATIONS = 128
MOST_BYTES = 1 << 25  # in all the tables


class LevelCosts:
    def __init__(self, codes: Array, costs: Floats) -> None:
        """`costs` has that of a mismatch in each column. There may be up to 250 columns."""
        is_even = bool((costs == costs.max()).all())
        self.step = float(costs.max() if is_even else costs.sum() / 250) or 1.0
        self._costs, self._steps = costs, (costs / self.step).astype(np.uint8)
        self._levels, self._columns = codes.max(axis=0) + 1, codes.T.copy()
        most = min(MOST_COMBINATIONS, MOST_BYTES * 3 // codes.size)
        self._compared = np.flatnonzero(self._levels > most)
        self._packs: list[list[int]] = []
        for column in np.argsort(-self._levels)[len(self._compared) :].tolist():
            roomy = (pack for pack in self._packs if self._levels[[*pack, column]].prod() <= most)
            if (pack := next(roomy, None)) is None:
                self._packs.append(pack := [])
            pack.append(column)
        self._tables = [self._table(pack) for pack in self._packs]
        self.cost = 0.08 + 0.04 * len(self._packs) + 0.12 * len(self._compared)  # as a kernel's

    def _table(self, pack: list[int]) -> Array:
        table = np.zeros((1, self._columns.shape[1]), np.uint8)
        for column in pack:
            own = self._unequal(column, np.arange(self._levels[column], dtype=self._columns.dtype))
            table = (table[:, None] + own).reshape(-1, table.shape[1])
        return table

    def _unequal(self, column: int, codes: Array) -> Array:
        costs: Array = (codes[:, None] != self._columns[column]).view(np.uint8)
        costs *= self._steps[column]
        return costs

    def encode(self, codes: Array) -> list[Array]:
        """In a table, an unseen value counts as some level, which can only cost less."""
        lines: list[Any] = [
            np.ravel_multi_index(codes[:, pack].T, self._levels[pack], "clip")
            for pack in self._packs
        ]
        return [*lines, *codes[:, self._compared].T]

    def shortfall(self, codes: Array) -> Floats:
        """How far below the truth each query's costs can be."""
        is_unseen = (codes < 0) | (codes >= self._levels)
        is_unseen[:, self._compared] = False
        short: Floats = is_unseen @ self._costs + (self._costs - self._steps * self.step).sum()
        return short

    def tile(self, encoded: list[Array], queries: slice) -> Array:
        """(queries, rows)"""
        shared, total = np.zeros(self._columns.shape[1], np.uint8), None
        for at, every in enumerate(encoded):
            own = every[queries]
            own = own[:1] if (own == own[0]).all() else own  # as in queries that are sorted
            if at < len(self._tables):
                part = self._tables[at].take(own, axis=0)
            else:
                part = self._unequal(int(self._compared[at - len(self._tables)]), own)
            if len(own) == 1:
                shared += part[0]
            else:
                total = part if total is None else np.add(total, part, out=total)
        if total is None:
            return np.tile(shared, (queries.stop - queries.start, 1))
        if shared.any():
            total += shared
        return total

    def sort_keys(self, codes: Array) -> Floats:
        """In their order, neighbouring queries share lines."""
        keys = np.zeros(len(codes))
        for line in reversed(self.encode(codes)[:7]):
            keys = (keys + np.minimum(line, MOST_COMBINATIONS - 1)) / MOST_COMBINATIONS
        return keys
