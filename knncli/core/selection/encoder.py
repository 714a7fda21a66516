"""One network of the embedding, and its gradients.

As in ModernNCA (Ye et al., 2024), each row of a batch is predicted by a soft vote of the others,
and the network moves the rows so that those votes come nearer the truth.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Ints
from knncli.core.predict.targets import Labels, Targets
from knncli.core.selection.inputs import Inputs
from knncli.core.transforms.embedding import look_up

UNITS, LATER_UNITS, COORDINATES = 128, 64, 32
LOG_FLOOR = 0.02  # the loss of a class is -log(share + this), which softens it for hopeless rows
HUBER = 0.6  # standard deviations, past which a quantity's loss grows linearly
NO_VOTE = 1e4  # a distance


class Parameters(NamedTuple):
    """Views of one flat array, so that the optimiser needs only a few calls."""

    slots: Array  # (slots, size): for a knot, the rise from the knot before
    directions: Array  # (columns, size): what a number's standardised value adds
    gains: Array  # (columns, 1)
    first: Array  # (columns × size, units + coordinates): the hidden units, then the linear path
    first_bias: Array
    second: Array
    second_bias: Array
    last: Array
    log_scale: Array


@dataclass(frozen=True)
class Encoder:
    inputs: Inputs
    size: int  # of each cell's vector

    @property
    def _shapes(self) -> list[tuple[int, ...]]:
        columns, size = self.inputs.columns, self.size
        return [
            (len(self.inputs.column), size),
            (columns, size),
            (columns, 1),
            (columns * size, UNITS + COORDINATES),
            (UNITS,),
            (UNITS, LATER_UNITS),
            (LATER_UNITS,),
            (LATER_UNITS, COORDINATES),
            (1,),
        ]

    def zeros(self) -> Array:
        return np.zeros(sum(map(math.prod, self._shapes)), np.float32)

    def views(self, flat: Array) -> Parameters:
        parts = np.split(flat, np.cumsum([math.prod(shape) for shape in self._shapes])[:-1])
        return Parameters(
            *(part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True))
        )

    def initial(self, rng: np.random.Generator) -> Array:
        """A random linear map of the columns. The ramps start at 0, and the hidden path near it."""
        flat, inputs = self.zeros(), self.inputs
        start = self.views(flat)
        levels = start.slots[inputs.first_level :]
        levels[:] = rng.normal(size=levels.shape) / self.size**0.5
        start.directions[:] = rng.normal(size=start.directions.shape)
        start.directions[:] /= np.linalg.norm(start.directions, axis=1, keepdims=True)
        start.gains[:] = 1
        start.first[:] = rng.normal(size=start.first.shape) / inputs.columns**0.5
        start.first[:, UNITS:] /= COORDINATES**0.5
        start.second[:] = rng.normal(size=start.second.shape) * (2 / UNITS) ** 0.5
        start.last[:] = rng.normal(size=start.last.shape) / 100
        return flat

    def table(self, net: Parameters) -> Array:
        """Each slot's vector before its column's gain, centred on the training rows."""
        inputs, knots = self.inputs, len(self.inputs.slots.knots)
        table = net.slots.copy()
        np.cumsum(table[:knots], axis=0, out=table[:knots])
        table -= np.add.reduceat(table * inputs.share, inputs.run_starts)[inputs.run]
        table += inputs.standardised * net.directions[inputs.column]
        return table

    def forward(
        self, net: Parameters, slots: Ints, shares: Array, kept: Array | None = None
    ) -> tuple[Array, Callable[[Array, Parameters], None]]:
        """The rows' coordinates, and a function that takes their gradient back to the parameters.

        `kept` is dropout's multiplier for each row and hidden unit.
        """
        inputs, plain = self.inputs, self.table(net)
        gains = net.gains[inputs.column]
        table = plain * gains
        vectors = look_up(table, np.diff(table, axis=0, append=table[-1:]), slots, shares)
        cells = vectors.reshape(len(slots), -1)
        sums = cells @ net.first
        hidden, gate = _rectified(sums[:, :UNITS] + net.first_bias, kept, slice(UNITS))
        later, later_gate = _rectified(
            hidden @ net.second + net.second_bias, kept, slice(UNITS, None)
        )
        scale = np.exp(net.log_scale)
        coordinates = (later @ net.last + sums[:, UNITS:]) * scale

        def backward(by_coordinate: Array, out: Parameters) -> None:
            out.log_scale[:] = np.vdot(by_coordinate, coordinates)
            by_output = by_coordinate * scale
            np.matmul(later.T, by_output, out=out.last)
            by_later = by_output @ net.last.T * later_gate
            np.matmul(hidden.T, by_later, out=out.second)
            by_hidden = by_later @ net.second.T * gate
            ones = np.ones(len(slots), by_later.dtype)  # a product sums faster than `sum`
            out.second_bias[:], out.first_bias[:] = ones @ by_later, ones @ by_hidden
            by_sum = np.hstack([by_hidden, by_output])
            np.matmul(cells.T, by_sum, out=out.first)
            by_table = _scattered(
                (by_sum @ net.first.T).reshape(vectors.shape), slots, shares, len(table)
            )
            out.gains[:, 0] = np.bincount(inputs.column, np.vecdot(by_table, plain))
            self._table_gradient(by_table * gains, out)

        return coordinates, backward

    def _table_gradient(self, by_table: Array, out: Parameters) -> None:
        inputs, knots = self.inputs, len(self.inputs.slots.knots)
        numbers = len(inputs.slots.knot_counts)
        out.directions[:numbers] = np.add.reduceat(
            by_table * inputs.standardised, inputs.run_starts
        )[:numbers]
        by_table -= inputs.share * np.add.reduceat(by_table, inputs.run_starts)[inputs.run]
        by_table[:knots] = np.cumsum(by_table[:knots][::-1], axis=0)[::-1]
        out.slots[:] = by_table


def _rectified(sums: Array, kept: Array | None, units: slice) -> tuple[Array, Array]:
    gate = (sums > 0).astype(sums.dtype)
    if kept is not None:
        gate *= kept[:, units]
    sums *= gate
    return sums, gate


def _scattered(by_vector: Array, slots: Ints, shares: Array, slot_count: int) -> Array:
    """The reverse of `look_up`. Uses up `by_vector`."""
    numbers = shares.shape[1]
    by_next = by_vector[:, :numbers] * shares[..., None]
    by_vector[:, :numbers] -= by_next
    # As complex numbers, two floats go in each addition.
    pair = np.result_type(by_vector, np.complex64)
    pairs = by_vector.shape[2] // 2
    totals = np.zeros((slot_count + 1) * pairs, pair)
    places = slots[..., None] * pairs + np.arange(pairs)
    np.add.at(totals, places.ravel(), by_vector.view(pair).ravel())
    np.add.at(totals[pairs:], places[:, :numbers].ravel(), by_next.view(pair).ravel())
    return totals.view(by_vector.dtype).reshape(slot_count + 1, -1)[:-1]


def distances_between(queries: Array, rows: Array) -> Array:
    squares = queries @ (-2 * rows.T)
    squares += np.vecdot(rows, rows)
    squares += np.vecdot(queries, queries)[:, None]
    distances: Array = np.sqrt(np.maximum(squares, 1e-4, out=squares), out=squares)
    return distances


def soft_votes(distances: Array, weights: Array | None) -> Array:
    """Each row's share of each query's vote."""
    votes: Array = distances.min(axis=1, keepdims=True) - distances
    np.exp(np.maximum(votes, -30, out=votes), out=votes)  # smaller would be slow subnormal numbers
    if weights is not None:
        votes *= weights
    votes /= (votes @ np.ones(votes.shape[1], votes.dtype))[:, None]
    return votes


def loss_gradient(coordinates: Array, targets: Targets, blocks: Ints | None) -> Array:
    """Of the batch's mean loss. Rows of one block, such as a group, do not vote for each other."""
    values, distances = targets.values, distances_between(coordinates, coordinates)
    if blocks is not None:
        distances[blocks[:, None] == blocks] = NO_VOTE
    np.fill_diagonal(distances, 2 * NO_VOTE)
    votes = soft_votes(distances, targets.weights)
    if isinstance(targets, Labels):
        said = (values[:, None] == values).astype(votes.dtype)
        outcome = np.vecdot(votes, said)
        by_outcome = -1 / (outcome + LOG_FLOOR)
    else:
        said, outcome = values, votes @ values
        by_outcome = np.clip(outcome - values, -HUBER, HUBER)
    if targets.weights is not None:
        by_outcome *= targets.weights
    pulls = votes
    pulls *= outcome[:, None] - said
    pulls *= (by_outcome / len(values))[:, None]
    pulls /= distances
    ones = np.ones(len(values), pulls.dtype)
    gradient: Array = (ones @ pulls + pulls @ ones)[:, None] * coordinates
    gradient -= pulls @ coordinates + pulls.T @ coordinates
    return gradient
