"""A learned non-linear map from a row to a few coordinates. selection/encoder.py trains it.

Each cell looks up a short vector: a level its own, and a number one between those of the knots on
either side. Several small networks read those vectors, and their outputs are summed. The
networks see the broad shape of a table, so some columns' ranks may be added to resolve its detail.

BLAS adds in an order that depends on the batch's shape. So the activations are whole numbers and
the weights lie on a binary grid, small enough that every float64 sum is exact in any order.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, offsets, spans
from knncli.core.threads import once
from knncli.core.transforms.rank import between_knots
from knncli.core.transforms.step import Shape, Step

UNIT = 2.0**14  # an activation of 1
EXACT = 2.0**51
CELLS = 1 << 15  # activations at once, to stay in the cache


@dataclass(frozen=True, eq=False)
class Slots:
    """Where each cell's vector is in a table. The knots come first, column after column."""

    knots: Floats
    knot_counts: Ints  # (number columns,); then comes a slot for each one's missing value
    level_slots: Ints  # for each category column in turn: its levels' slots, then an unseen value's
    level_counts: Ints  # (category columns,)

    def locate(self, rows: Points) -> tuple[Ints, Floats]:
        """Each cell's slot, and how far each number lies towards the next."""
        numbers = rows.numbers.T.astype(np.float64, order="C")
        slots, shares = np.empty((rows.width, len(rows)), np.intp), np.zeros(numbers.shape)
        for column, first in enumerate(offsets(self.knot_counts)):
            knots, values = self.knots[first : first + self.knot_counts[column]], numbers[column]
            slots[column] = first
            if len(knots) > 1:
                below, shares[column] = between_knots(values, knots)
                slots[column] += below
        gaps = np.isnan(numbers)
        if gaps.any():
            slots[: len(numbers)][gaps], shares[gaps] = len(self.knots) + np.nonzero(gaps)[0], 0
        is_known = (rows.codes >= 0) & (rows.codes < self.level_counts)
        levels: Ints = np.where(is_known, rows.codes, self.level_counts)
        places = offsets(self.level_counts + 1) + levels
        slots[len(numbers) :] = self.level_slots[places].T
        return slots.T.copy(), shares.T.copy()


def look_up(table: Array, steps: Array, slots: Ints, shares: Array) -> Array:
    """(rows, columns, size) vectors. `steps` is the table's differences from slot to slot."""
    vectors: Array = table.take(slots, axis=0)
    numbers = shares.shape[1]
    rises = steps.take(slots[:, :numbers], axis=0)
    rises *= shares[..., None]
    vectors[:, :numbers] += rises
    return vectors


def look_up_numbers(table: Floats, slots: Ints, shares: Array) -> Floats:
    """(rows, number columns), from a table with one value per slot."""
    steps = np.diff(table, append=table[-1])
    return look_up(table[:, None], steps[:, None], slots, shares)[..., 0]


class _Network(NamedTuple):
    table: Floats
    steps: Floats
    first: Floats  # the hidden units' weights, and then the linear path's
    first_bias: Floats
    second: Floats
    second_bias: Floats
    last: Floats


@dataclass(frozen=True, eq=False)
class Embedding(Step, Slots):
    name = "embedding"
    keeps_columns = False
    saturates = True

    tables: Array  # (networks, slots, size)
    linear: Array  # (networks, columns × size, coordinates)
    first: Array  # (networks, columns × size, units)
    first_bias: Array
    second: Array  # (networks, units, later units)
    second_bias: Array
    last: Array  # (networks, later units, coordinates)
    rank_columns: Ints  # the number columns that add a coordinate each
    ranks: Floats  # (slots,): weighted

    def transform(self, rows: Points) -> Points:
        slots, shares = self.locate(rows)
        coordinates = np.zeros((len(rows), self.last.shape[2]))
        units = self.first.shape[2]
        for net in self._networks:
            for span in spans(len(rows), max(CELLS // max(net.first.shape), 64)):
                vectors = look_up(net.table, net.steps, slots[span], shares[span])
                inputs = np.rint(vectors, out=vectors).reshape(len(vectors), -1) @ net.first
                hidden = _rectified(inputs[:, :units] + net.first_bias) @ net.second
                hidden += net.second_bias
                coordinates[span] += _rectified(hidden) @ net.last + inputs[:, units:]
        coordinates /= UNIT
        if len(chosen := self.rank_columns):
            ranks = look_up_numbers(self.ranks, slots[:, chosen], shares[:, chosen])
            coordinates = np.hstack([coordinates, ranks])
        return Points.of_numbers(coordinates)

    def with_ranks_times(self, factor: float) -> Embedding:
        chosen = self.rank_columns if factor else self.rank_columns[:0]
        return replace(self, rank_columns=chosen, ranks=self.ranks * factor)

    @once
    def _networks(self) -> list[_Network]:
        networks = []
        for member in range(len(self.tables)):
            table = np.rint(self.tables[member].astype(np.float64) * UNIT)
            both = np.hstack([self.first[member], self.linear[member]])
            first_bias, second_bias = (
                np.rint(bias[member].astype(np.float64) * UNIT)
                for bias in (self.first_bias, self.second_bias)
            )
            first, bound = _on_grid(both, np.abs(table).max())
            second, bound = _on_grid(self.second[member], bound + np.abs(first_bias).max())
            last, _ = _on_grid(self.last[member], bound + np.abs(second_bias).max())
            steps = np.diff(table, axis=0, append=table[-1:])
            networks.append(_Network(table, steps, first, first_bias, second, second_bias, last))
        return networks

    def recoded(self, earlier_codes: Sequence[Ints]) -> Embedding:
        starts, parts = offsets(self.level_counts + 1), [np.empty(0, np.intp)]
        for codes, start, count in zip(earlier_codes, starts, self.level_counts, strict=True):
            parts.append(
                self.level_slots[start + np.append(np.where(codes < 0, count, codes), count)]
            )
        counts = np.array([len(codes) for codes in earlier_codes], np.intp)
        return replace(self, level_slots=np.concatenate(parts), level_counts=counts)

    def checked_shape(self, given: Shape) -> Shape:
        networks, slots, size = self.require("tables", (None, None, None)).shape
        knot_counts = self.require("knot_counts", (given.numbers,), "i")
        level_counts = self.require("level_counts", (given.categories,), "i")
        self.check(
            networks and size and (knot_counts > 0).all() and (level_counts > 0).all(), "sizes"
        )
        knots = self.require("knots", (int(knot_counts.sum()),))
        rises = np.delete(np.diff(knots), offsets(knot_counts)[1:] - 1)
        self.check((rises > 0).all() and len(knots) + given.numbers <= slots, "knots")
        level_slots = self.require("level_slots", (int((level_counts + 1).sum()),), "i")
        self.check(((level_slots >= 0) & (level_slots < slots)).all(), "level_slots")

        inputs = networks, sum(given) * size
        units = self.require("first", (*inputs, None)).shape[2]
        later_units = self.require("second", (networks, units, None)).shape[2]
        coordinates = self.require("last", (networks, later_units, None)).shape[2]
        self.require("first_bias", (networks, units))
        self.require("second_bias", (networks, later_units))
        self.require("linear", (*inputs, coordinates))
        self.check(units and later_units, "sizes")
        self.require("ranks", (slots,))
        chosen = self.require("rank_columns", (None,), "i")
        self.check(((chosen >= 0) & (chosen < given.numbers)).all(), "rank_columns")
        return Shape(coordinates + len(chosen), 0)


def _rectified(sums: Floats) -> Floats:
    return np.rint(np.maximum(sums, 0, out=sums), out=sums)


def _on_grid(weights: Array, bound: float) -> tuple[Floats, float]:
    """Weights whose products with whole numbers up to `bound` sum exactly; and the sums' bound."""
    exact = weights.astype(np.float64)
    bound = (bound + 1) * float(np.ceil(np.abs(exact).sum(axis=0).max()) + 1)
    grid = 2.0 ** np.frexp(bound / EXACT)[1]
    rounded = np.rint(exact / grid) * grid
    return rounded, bound
