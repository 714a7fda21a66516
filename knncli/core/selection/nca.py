"""Learn which differences matter, by neighbourhood components analysis.

Each step lets a few anchor rows take a soft vote among a sample of the others, and moves the
metric, by Adam, so that those votes come nearer the anchors' own targets.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Ints, Points, narrowest, spread_sample
from knncli.core.predict.targets import Labels, Quantities, Targets
from knncli.core.search.projection import principal_directions
from knncli.core.selection.optimiser import Adam
from knncli.core.transforms.fitting import with_learned_metric
from knncli.core.transforms.pipeline import Pipeline

MOST_COORDINATES = 64  # that a linear map keeps
SMALLEST_WEIGHT = 1e-3  # of the largest, so that every column still breaks ties
STEPS = 200
STEP_CELLS = 1_500_000
LEARNING_RATE = 0.07
COMPONENT_LEARNING_RATE = 0.1  # divided by the square root of the columns
# Weight decay keeps the vote soft, which is what saves small tables. It falls as the rows grow.
WEIGHT_DECAY = 8000
DECAY_EXPONENT = 1.9
DECAY_WITHOUT_COMPONENTS = 0.2  # times as much
DECAY_FOR_QUANTITIES = 0.15
EVENNESS = 3  # rows' worth of pull towards equal weights
LEAST_SPREAD = 0.25  # of the median column's, so that a nearly constant one is not blown up
LOG_FLOOR = 0.1  # the loss of a class is -log(share + this), which softens it for hopeless rows
HUBER = 3  # mean absolute deviations, past which a quantity's loss grows linearly


@dataclass(frozen=True)
class TrainingSet:
    """Rows to learn from, with each number column brought to a spread of 1."""

    numbers: Array  # float32
    spreads: Array  # what the columns were divided by
    codes: Array  # (category columns, rows)
    targets: Targets
    weights: Array  # (rows,): how much it matters to get each row right

    @classmethod
    def of(cls, scaled: Points, targets: Targets) -> TrainingSet:
        numbers = scaled.numbers.clip(-1e30, 1e30)
        spreads = numbers.std(axis=0).clip(1e-100)
        spreads[~numbers.any(axis=0)] = 0
        if spreads.any():
            spreads = np.maximum(spreads, LEAST_SPREAD * np.median(spreads[spreads > 0]))
        else:
            spreads += 1
        weights = (targets.row_weights / targets.row_weights.mean()).astype(np.float32)
        if isinstance(targets, Quantities):
            values = targets.values - targets.values.mean()
            targets = Quantities((values / (np.abs(values).mean() or 1)).astype(np.float32))
        numbers = (numbers / spreads).astype(np.float32)
        return cls(numbers, spreads, narrowest(scaled.codes.T.copy()), targets, weights)


def learn_metric(
    plain: Pipeline,
    points: Points,
    targets: Targets,
    power: int,
    seed: int,
    *,
    mix: bool,
    steps: int = STEPS,
) -> Pipeline:
    """Add weights for the p-norm of this power, 1 or 2. With `mix`, a map of the numbers too."""
    training = TrainingSet.of(plain.scaled(points), targets)
    rng = np.random.default_rng(seed)
    size, width = training.numbers.shape
    anchors, row_count = _step_shape(training, power)
    components = _first_components(training) if mix and width > 1 else None
    # Weights are exp(level + offsets). The level sets how sharp the soft vote is.
    offsets = np.zeros(width + len(training.codes), np.float32)

    def draw() -> Array:
        return rng.choice(size, row_count, replace=False)

    first, _ = powered_distances(training, draw(), anchors, np.exp(offsets), components, power)
    level = _first_level(first, power)

    decay = WEIGHT_DECAY / size**DECAY_EXPONENT
    decay *= DECAY_WITHOUT_COMPONENTS if components is None else 1
    decay *= 1 if isinstance(targets, Labels) else DECAY_FOR_QUANTITIES
    level_steps, offset_steps, component_steps = (
        Adam(level),
        Adam(offsets),
        Adam(offsets if components is None else components),
    )
    for step in range(steps):
        rows, weights = draw(), np.exp(level + offsets)
        distances, backward = powered_distances(training, rows, anchors, weights, components, power)
        by_weight, by_component = backward(loss_gradient(training, rows, distances))
        schedule, penalty = min(1, 2 * (1 - step / steps)), decay * weights**power
        if components is not None:
            by_component += penalty[:width, None] * components
            penalty[:width] *= np.vecdot(components, components)
            rate = schedule * COMPONENT_LEARNING_RATE / width**0.5
            components -= rate * component_steps(by_component)
        by_weight += penalty
        level -= schedule * LEARNING_RATE * level_steps(by_weight.sum(keepdims=True))
        offsets -= schedule * LEARNING_RATE * offset_steps(by_weight + EVENNESS / size * offsets)

    learned = np.maximum(np.exp(offsets - offsets.max(), dtype=np.float64), SMALLEST_WEIGHT)
    learned[:width] /= training.spreads
    return with_learned_metric(
        plain, learned, None if components is None else components.T.astype(np.float64, order="C")
    )


def _first_level(distances: Array, power: int) -> Array:
    """One at which the tenth neighbour's vote is about exp(-3) of the nearest's."""
    distances.sort()
    tenth = distances[:, min(10, distances.shape[1] - 1)]
    gap = np.mean(tenth - distances[:, 1]) + 1e-3 * distances.mean()
    return np.full(1, -np.log(max(gap / 3, 1e-6)) / power, np.float32)


def _step_shape(training: TrainingSet, power: int) -> tuple[int, int]:
    """The anchors and rows per step. Columns that no matrix product can compare make both fewer."""
    size, width = training.numbers.shape
    pairs = STEP_CELLS // max(len(training.codes) + (width if power == 1 else 0), 1)
    rows = min(size, 2048, max(256, pairs // 64))
    return min(size // 2, 128, max(4, pairs // rows)), rows


def _first_components(training: TrainingSet) -> Array:
    width = training.numbers.shape[1]
    if width <= MOST_COORDINATES:
        return np.eye(width, dtype=np.float32)
    sample = training.numbers[spread_sample(len(training.numbers), 2048)].astype(np.float64)
    return principal_directions(sample, MOST_COORDINATES)[0].astype(np.float32)


def powered_distances(
    training: TrainingSet,
    rows: Ints,
    anchors: int,
    weights: Array,
    components: Array | None,
    power: int,
) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
    """Powered distances from the first rows to all, and the chain rule back through them.

    That takes the loss's gradient in the distances, and gives those in the weights' logarithms and
    in the components.
    """
    width = training.numbers.shape[1]
    weighted, codes = training.numbers.take(rows, axis=0), training.codes.take(rows, axis=1)
    weighted *= weights[:width]
    costs = weights[width:] ** power
    unequal = (
        (codes[:, :anchors, None] != codes[:, None, :])
        .astype(np.float32)
        .reshape(len(codes), anchors * len(rows))
    )
    if power == 1:
        by_column = weighted.T.copy()
        gaps = by_column[:, :anchors, None] - by_column[:, None, :]
        gaps = np.abs(gaps, out=gaps).reshape(width, anchors * len(rows))
        distances = (np.ones(width, np.float32) @ gaps).reshape(anchors, -1)
    else:
        placed = weighted if components is None else weighted @ components
        squares = np.vecdot(placed, placed)
        distances = (-2 * placed[:anchors]) @ placed.T
        distances += squares
        distances += squares[:anchors, None]
    if len(codes):
        distances += (costs @ unequal).reshape(anchors, -1)

    def backward(gradient: Array) -> tuple[Array, Array]:
        by_category = power * costs * (unequal @ gradient.ravel())
        if power == 1:
            return np.concatenate([gaps @ gradient.ravel(), by_category]), by_category[:0]
        # An anchor's gradients sum to zero, which removes one term.
        pull = 2 * gradient.sum(axis=0)[:, None] * placed
        pull -= gradient.T @ (2 * placed[:anchors])
        pull[:anchors] -= 2 * (gradient @ placed)
        by_component = weighted.T @ pull if components is not None else pull[:0]
        by_number = (
            (by_component * components).sum(axis=1)
            if components is not None
            else (weighted * pull).sum(axis=0)
        )
        return np.concatenate([by_number, by_category]), by_component

    return distances, backward


def loss_gradient(training: TrainingSet, rows: Ints, distances: Array) -> Array:
    """The gradient of the anchors' mean loss in each distance. Uses up `distances`."""
    anchors, values = len(distances), training.targets.values[rows]
    np.fill_diagonal(distances, np.inf)
    votes: Array = np.subtract(distances.min(axis=1, keepdims=True), distances, out=distances)
    np.exp(np.maximum(votes, -30, out=votes), out=votes)  # smaller would be slow subnormal numbers
    votes /= votes.sum(axis=1, keepdims=True)
    if isinstance(training.targets, Labels):
        said = (values[:anchors, None] == values).astype(np.float32)
        outcome = np.vecdot(votes, said)
        by_outcome = -1 / (outcome + LOG_FLOOR)
    else:
        said, outcome = values, votes @ values
        by_outcome = np.clip(outcome - values[:anchors], -HUBER, HUBER) * 2
    votes *= outcome[:, None] - said
    votes *= (by_outcome * training.weights[rows[:anchors]] / anchors)[:, None]
    return votes
