"""Train an embedding's networks, and join them into one step."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, run_starts
from knncli.core.predict.targets import Labels, Targets
from knncli.core.search.searcher import Searcher
from knncli.core.selection import encoder
from knncli.core.selection.encoder import COORDINATES, UNITS, Encoder, Parameters
from knncli.core.selection.inputs import Inputs
from knncli.core.selection.nca import learn_metric
from knncli.core.selection.optimiser import Adam
from knncli.core.selection.ridge import ridge_directions
from knncli.core.transforms.embedding import Embedding, look_up, look_up_numbers
from knncli.core.transforms.fitting import pipeline_in_units
from knncli.settings import Settings

BATCHES = (64, 256)  # on a small table, which noisy steps keep from being memorised, and a large
DROPOUTS = (0.3, 0.15)
TABLE_SIZES = (500, 2000)  # rows
MOST_STEPS = 1500  # on a small table
LEARNING_RATE = 0.006
GAIN_RATE = 15  # times as fast, so that idle columns fade before they are memorised
# Some tables follow sharp rules and others smooth curves, so the networks take turns in how fast
# their ramps learn, and those at a threshold.
STYLES = ((1, 3), (0, 0))
RIDGE_WEIGHT = 1.2  # of the linear model that a smooth network starts from
MOST_RIDGE_ROWS = 3000
SCALE_RATE = 3
WEIGHT_DECAY = 0.05
RAMP_DECAY = 1.0  # far stronger, so that a column bends only where many rows agree
GAIN_PENALTY = 0.03  # L1
WARM_UP = 10  # steps
AVERAGING = 0.01  # the share of the newest weights in their running average, which is what is kept
PATIENCE = 4  # checks with no gain
VECTOR_SIZES = {12: 8, 18: 6, 256: 4}  # of a cell, up to each number of columns; and then 2
MOST_CHECKED = 1500  # rows on each side of a check
MOST_RANKS = 20  # columns
LEAST_RANK_WEIGHT = 0.1  # of the largest
MOST_RANKED_ROWS = 20_000
VARIANCE_KEPT = 0.99


class Trained(NamedTuple):
    parameters: Array
    steps: int


class Ranks(NamedTuple):
    columns: Ints
    table: Floats


class _Rows(NamedTuple):
    slots: Ints
    shares: Array
    targets: Targets  # in float32; quantities are standardised

    def take(self, rows: Ints | slice) -> _Rows:
        return _Rows(self.slots[rows], self.shares[rows], self.targets[rows])


class Trainer:
    def __init__(self, points: Points, targets: Targets, blocks: Ints | None) -> None:
        inputs = Inputs.fit(points, targets)
        size = next((size for most, size in VECTOR_SIZES.items() if inputs.columns <= most), 2)
        self._encoder = Encoder(inputs, size)
        self._blocks = blocks
        self._centre, self._spread = np.mean(targets.values), np.std(targets.values) or 1
        self._rows = self._located(points, targets)

    @property
    def most_steps(self) -> int:
        """More rows repay more steps, and more columns make each one dearer."""
        cost = 1 + self._encoder.inputs.columns * self._encoder.size / 250
        return int(min(max(MOST_STEPS, len(self._rows.slots) / 4), 12_000 / cost))

    def train(
        self,
        steps: int,
        seed: Sequence[int],
        advance: Callable[[float], None],
        check: tuple[Points, Targets] | None = None,
    ) -> Trained:
        """With rows to `check` on, stop where they are predicted best."""
        rng, model, size = np.random.default_rng(seed), self._encoder, len(self._rows.slots)
        flat, gradient, average = model.initial(rng), model.zeros(), model.zeros()
        net, gradients, adam = model.views(flat), model.views(gradient), Adam(flat)
        rates, retained = self._rates(*(style := STYLES[sum(seed) % len(STYLES)]))
        if not any(style):
            self._add_ridge(net)
        batch_size = int(np.interp(size, TABLE_SIZES, BATCHES))
        dropout = float(np.interp(size, TABLE_SIZES, DROPOUTS))
        draws = rng.random((8 * BATCHES[-1], UNITS + encoder.LATER_UNITS), np.float32)
        kept = (draws > dropout) / np.float32(1 - dropout)
        checked = check and self._located(*check).take(slice(MOST_CHECKED))
        interval, waiting = int(np.clip(size // 60, 10, max(50, steps // 30))), np.arange(0)
        best, least, done = Trained(average, steps), np.inf, 0
        for step in range(1, steps + 1):
            if len(waiting) < min(batch_size, size):
                waiting = rng.permutation(size)
            rows, waiting = waiting[:batch_size], waiting[batch_size:]
            batch, first = self._rows.take(rows), rng.integers(len(kept) - batch_size)
            placed, backward = model.forward(
                net, batch.slots, batch.shares, kept[first:][: len(rows)]
            )
            blocks = None if self._blocks is None else self._blocks[rows]
            backward(encoder.loss_gradient(placed, batch.targets, blocks), gradients)
            change = adam(gradient)
            change *= rates if step >= WARM_UP else rates * (step / WARM_UP)
            flat *= retained
            flat -= change
            np.maximum(net.gains - GAIN_PENALTY * GAIN_RATE * LEARNING_RATE, 0, out=net.gains)
            np.subtract(flat, average, out=change)
            change *= max(AVERAGING, 4 / (step + 3))
            average += change
            if step % interval:
                continue
            advance((step - done) / steps)
            done = step
            if checked and (loss := self._loss(model.views(average), checked)) < least:
                best, least = Trained(average.copy(), step), loss
            elif checked and step >= best.steps + max(PATIENCE * interval, best.steps // 3):
                break
        advance(1 - done / steps)
        return best

    def ranks(self, seed: int, *, wanted: bool) -> Ranks:
        """The number columns' ranks, weighted and scaled to a typical gap of 1."""
        inputs, rows = self._encoder.inputs, self._rows.take(slice(MOST_RANKED_ROWS))
        numbers, share = rows.shares.shape[1], inputs.share[:, 0].astype(np.float64)
        if not (wanted and numbers):
            return Ranks(np.arange(0), np.zeros(len(share)))
        table = np.cumsum(share) - share / 2
        table -= np.bincount(inputs.run, table * share)[inputs.run]
        table[len(inputs.slots.knots) :] = 0  # a gap is in the middle
        points = Points.of_numbers(look_up_numbers(table, rows.slots[:, :numbers], rows.shares))
        plain = pipeline_in_units(np.ones(numbers), Settings())
        scale = learn_metric(plain, points, rows.targets, 2, seed, mix=False).final_scale
        assert scale is not None
        weights = np.zeros(inputs.columns)
        columns = np.sort(np.argsort(scale.scales, kind="stable")[:MOST_RANKS])
        weights[columns] = 1 / scale.scales[columns]
        columns = columns[weights[columns] > LEAST_RANK_WEIGHT * weights.max()]
        distinct = Points.of_numbers(
            np.unique(points.numbers[:3000, columns] * weights[columns], axis=0)
        )
        searcher = Searcher(
            distinct, pipeline_in_units(np.ones(len(columns)), Settings()), "euclidean", 2
        )
        return Ranks(columns, table * weights[inputs.column] / searcher.typical_gap)

    def joined(self, trained: Sequence[Trained], ranks: Ranks) -> Embedding:
        """The networks' coordinates side by side, cut down to their principal components."""
        model, sample = self._encoder, self._rows.take(slice(4096))
        nets = [model.views(one.parameters) for one in trained]
        placed = np.hstack([self._placed(net, sample) for net in nets], dtype=np.float64)
        placed -= placed.mean(axis=0)
        variances, directions = (one[..., ::-1] for one in np.linalg.eigh(placed.T @ placed))
        count = np.searchsorted(np.cumsum(variances), VARIANCE_KEPT * variances.sum()) + 1
        components = np.split(directions[:, : min(int(count), COORDINATES)], len(nets))
        ends = [
            (part * np.exp(net.log_scale) / len(nets) ** 0.5).astype(np.float32)
            for part, net in zip(components, nets, strict=True)
        ]
        return Embedding(
            **vars(model.inputs.slots),
            rank_columns=ranks.columns,
            ranks=ranks.table,
            tables=np.array([model.table(net) * net.gains[model.inputs.column] for net in nets]),
            linear=np.array(
                [net.first[:, UNITS:] @ end for net, end in zip(nets, ends, strict=True)]
            ),
            first=np.array([net.first[:, :UNITS] for net in nets]),
            first_bias=np.array([net.first_bias for net in nets]),
            second=np.array([net.second for net in nets]),
            second_bias=np.array([net.second_bias for net in nets]),
            last=np.array([net.last @ end for net, end in zip(nets, ends, strict=True)]),
        )

    def _located(self, points: Points, targets: Targets) -> _Rows:
        slots, shares = self._encoder.inputs.slots.locate(points)
        if targets.weights is not None:
            weights: Array = (targets.weights / targets.weights.mean()).clip(1e-6)
            weights = weights.astype(np.float32)
            targets = replace(targets, weights=weights)
        if not isinstance(targets, Labels):
            values = ((targets.values - self._centre) / self._spread).clip(-1e6, 1e6)
            targets = replace(targets, values=values.astype(np.float32))
        return _Rows(slots, shares.astype(np.float32), targets)

    def _rates(self, ramps: float, thresholds: float) -> tuple[Array, Array]:
        """Each parameter's learning rate, and the share of it that weight decay leaves."""
        model = self._encoder
        rates, decays = model.zeros() + LEARNING_RATE, model.zeros() + WEIGHT_DECAY
        rate, decay = model.views(rates), model.views(decays)
        rate.gains[:] *= GAIN_RATE
        rate.log_scale[:] *= SCALE_RATE
        decay.slots[: len(model.inputs.slots.knots)] = RAMP_DECAY
        for free in (decay.log_scale, decay.first_bias, decay.second_bias):
            free[:] = 0
        retained = 1 - rates * decays
        rate.slots[: len(model.inputs.slots.knots)] *= ramps
        rate.slots[model.inputs.thresholds] = LEARNING_RATE * thresholds
        return rates, retained

    def _add_ridge(self, net: Parameters) -> None:
        rows, table = self._rows.take(slice(MOST_RIDGE_ROWS)), self._encoder.table(net)
        cells = look_up(table, np.diff(table, axis=0, append=table[-1:]), rows.slots, rows.shares)
        directions = ridge_directions(cells.reshape(len(cells), -1), rows.targets, COORDINATES)
        net.first[:, UNITS : UNITS + directions.shape[1]] += RIDGE_WEIGHT * directions

    def _placed(self, net: Parameters, rows: _Rows) -> Array:
        return self._encoder.forward(net, rows.slots, rows.shares)[0]

    def _loss(self, net: Parameters, checked: _Rows) -> float:
        """The Brier score or squared error of a soft vote among some of the training rows."""
        voters = self._rows.take(
            np.argsort(self._rows.targets.values[:MOST_CHECKED], kind="stable")
        )
        distances = encoder.distances_between(self._placed(net, checked), self._placed(net, voters))
        votes, said = encoder.soft_votes(distances, voters.targets.weights), voters.targets.values
        truth = checked.targets.values
        if isinstance(checked.targets, Labels):
            starts = np.flatnonzero(run_starts(said))
            shares = np.add.reduceat(votes, starts, axis=1)
            losses = np.vecdot(shares, shares - 2 * (said[starts] == truth[:, None]))
        else:
            losses = np.square(votes @ said - truth)
        return float(np.average(losses, weights=checked.targets.weights))
