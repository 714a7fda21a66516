"""Learn which differences matter, by neighbourhood components analysis.

Each step lets a few anchor rows take a soft vote among a sample of the others, and moves the
metric, by Adam, so that those votes come nearer the anchors' own targets.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Ints, Points, spread_sample
from knncli.core.search.projection import principal_directions
from knncli.core.space import Emphasis, Space
from knncli.core.targets import Targets

MOST_COORDINATES = 64  # that a linear map keeps
SMALLEST_WEIGHT = 1e-3  # of the largest, so that every column still breaks ties
STEPS = 300
STEP_CELLS = 1_500_000
RESTRAINT = 8000


@dataclass(frozen=True)
class Lesson:
    """Rows to learn from, with each number column brought to a spread of 1."""

    numbers: Array  # float32
    spreads: Array  # what the columns were divided by
    codes: Array  # (category columns, rows)
    targets: Targets
    importance: Array  # (rows,): of getting each row right

    @classmethod
    def of(cls, points: Points, targets: Targets, space: Space, *, balanced: bool) -> "Lesson":
        numbers = space.centred(points.numbers).clip(-1e30, 1e30)
        spreads = numbers.std(axis=0).clip(1e-100)
        spreads[~numbers.any(axis=0)] = 0
        # A nearly constant column must not be blown up to the size of the others.
        spreads = (
            np.maximum(spreads, 0.25 * np.median(spreads[spreads > 0]))
            if spreads.any()
            else spreads + 1
        )
        importance = np.ones(len(targets))
        if not targets.class_count:
            values = targets.values - targets.values.mean()
            targets = Targets((values / (np.abs(values).mean() or 1)).astype(np.float32))
        elif balanced:
            importance /= targets.class_sizes[targets.values]
        scaled = (numbers / spreads).astype(np.float32)
        return cls(
            scaled,
            spreads,
            points.codes.T.copy(),
            targets,
            (importance / importance.mean()).astype(np.float32),
        )


def learn(lesson: Lesson, power: int, seed: int, *, mix: bool, steps: int = STEPS) -> Emphasis:
    """Weights for the p-norm of this power, 1 or 2. With `mix`, a linear map of the numbers too."""
    rng = np.random.default_rng(seed)
    size, width = lesson.numbers.shape
    anchors, row_count = _step_shape(lesson, power)
    mixing = _first_map(lesson) if mix else None
    # Weights are exp(level + offsets). The level sets how sharp the soft vote is.
    offsets = np.zeros(width + len(lesson.codes), np.float32)
    first, _ = _distances(
        lesson, rng.choice(size, row_count, replace=False), anchors, np.exp(offsets), mixing, power
    )
    first.sort()
    tenth_gap = np.mean(first[:, min(10, row_count - 1)] - first[:, 1]) + 1e-3 * first.mean()
    level = np.full(1, -np.log(max(tenth_gap / 3, 1e-6)) / power, np.float32)

    # A penalty on the metric's size keeps the vote soft, which is what saves small tables.
    restraint = (
        RESTRAINT / size**1.9 * (1 if mix else 0.2) * (1 if lesson.targets.class_count else 0.15)
    )
    level_steps, offset_steps, mixing_steps = _Adam(), _Adam(), _Adam()
    for step in range(steps):
        rows, weights = rng.choice(size, row_count, replace=False), np.exp(level + offsets)
        distances, backward = _distances(lesson, rows, anchors, weights, mixing, power)
        by_weight, by_mixing = backward(_loss_slope(lesson, rows, distances))
        pace, penalty = min(1, 2 * (1 - step / steps)), restraint * weights**power
        if mixing is not None:
            by_mixing += penalty[:width, None] * mixing
            penalty[:width] *= np.vecdot(mixing, mixing)
            mixing -= pace * 0.1 / width**0.5 * mixing_steps(by_mixing)
        by_weight += penalty
        level -= pace * 0.07 * level_steps(by_weight.sum(keepdims=True))
        offsets -= pace * 0.07 * offset_steps(by_weight + 3 / size * offsets)

    learned = np.maximum(np.exp(offsets - offsets.max(), dtype=np.float64), SMALLEST_WEIGHT)
    learned[:width] /= lesson.spreads
    return Emphasis(learned, None if mixing is None else mixing.astype(np.float64))


def _step_shape(lesson: Lesson, power: int) -> tuple[int, int]:
    """The anchors and rows per step. Columns that no matrix product can compare make both fewer."""
    size, width = lesson.numbers.shape
    pairs = STEP_CELLS // max(len(lesson.codes) + (width if power == 1 else 0), 1)
    rows = min(size, 2048, max(256, pairs // 64))
    return min(size // 2, 128, max(4, pairs // rows)), rows


def _first_map(lesson: Lesson) -> Array:
    width = lesson.numbers.shape[1]
    if width <= MOST_COORDINATES:
        return np.eye(width, dtype=np.float32)
    sample = lesson.numbers[spread_sample(len(lesson.numbers), 2048)].astype(np.float64)
    return principal_directions(sample, MOST_COORDINATES)[0].astype(np.float32)


def _distances(
    lesson: Lesson, rows: Ints, anchors: int, weights: Array, mixing: Array | None, power: int
) -> tuple[Array, Callable[[Array], tuple[Array, Array]]]:
    """Powered distances from the first rows to all, and the chain rule back through them.

    That takes the loss's slope in each distance, and gives its slopes in the logarithms of the
    weights and in the map.
    """
    width = lesson.numbers.shape[1]
    weighted, codes = lesson.numbers[rows] * weights[:width], lesson.codes[:, rows]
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
        placed = weighted if mixing is None else weighted @ mixing
        squares = np.vecdot(placed, placed)
        distances = (-2 * placed[:anchors]) @ placed.T
        distances += squares
        distances += squares[:anchors, None]
    if len(codes):
        distances += (costs @ unequal).reshape(anchors, -1)

    def backward(slope: Array) -> tuple[Array, Array]:
        by_category = power * costs * (unequal @ slope.ravel())
        if power == 1:
            return np.concatenate([gaps @ slope.ravel(), by_category]), by_category[:0]
        # An anchor's slopes sum to zero, which removes one term.
        pull = 2 * (slope.sum(axis=0)[:, None] * placed - slope.T @ placed[:anchors])
        pull[:anchors] -= 2 * slope @ placed
        by_mixing = weighted.T @ pull if mixing is not None else pull[:0]
        by_number = (
            (by_mixing * mixing).sum(axis=1)
            if mixing is not None
            else (weighted * pull).sum(axis=0)
        )
        return np.concatenate([by_number, by_category]), by_mixing

    return distances, backward


def _loss_slope(lesson: Lesson, rows: Ints, distances: Array) -> Array:
    """The slope of the anchors' mean loss in each distance. Uses up `distances`."""
    anchors, values = len(distances), lesson.targets.values[rows]
    np.fill_diagonal(distances, np.inf)
    votes: Array = np.subtract(distances.min(axis=1, keepdims=True), distances, out=distances)
    np.exp(np.maximum(votes, -30, out=votes), out=votes)  # smaller would be slow subnormal numbers
    votes /= votes.sum(axis=1, keepdims=True)
    if lesson.targets.class_count:
        said = (values[:anchors, None] == values).astype(np.float32)
        outcome = np.vecdot(votes, said)
        by_outcome = -1 / (outcome + 0.1)  # a logarithmic loss, softened for hopeless rows
    else:
        said, outcome = values, votes @ values
        by_outcome = np.clip(outcome - values[:anchors], -3, 3) * 2
    votes *= outcome[:, None] - said
    votes *= (by_outcome * lesson.importance[rows[:anchors]] / anchors)[:, None]
    return votes


class _Adam:
    def __init__(self) -> None:
        self._mean: Array = np.zeros(1, np.float32)
        self._square: Array = np.zeros(1, np.float32)
        self._steps = 0

    def __call__(self, slope: Array) -> Array:
        self._steps += 1
        self._mean = 0.9 * self._mean + 0.1 * slope
        self._square = 0.98 * self._square + 0.02 * np.square(slope, dtype=np.float64)
        size = np.sqrt(self._square / (1 - 0.98**self._steps))
        step: Array = self._mean / (1 - 0.9**self._steps) / (size + 1e-8)
        return step
