"""Predict rows that a model has not seen, to calibrate its probabilities, sets and intervals."""

from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, offsets
from knncli.core.predict.conformal import Calibration
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Targets
from knncli.core.predict.vote import MeanVoter, smooth
from knncli.core.search.decide import Neighbours
from knncli.core.search.searcher import Queries
from knncli.core.selection.problem import Problem

MOST_CALIBRATED = 4000  # rows, unless the classes are many
FEWEST_PER_CLASS = 200
MOST_ROWS = 20_000
SMOOTHINGS = 10.0 ** np.arange(-6, -0.9, 0.25)  # of the whole vote


class Unseen(NamedTuple):
    truth: Array
    outcomes: Array  # as in `Calibration`
    confidence: Floats
    focus: Floats  # the probability of one chosen class

    @property
    def calibration(self) -> Calibration:
        return Calibration(self.outcomes, self.confidence)

    def smoothed(self, smoothing: float, class_count: int) -> Unseen:
        confidence, focus = (
            smooth(one, smoothing, class_count) for one in (self.confidence, self.focus)
        )
        return self._replace(confidence=confidence, focus=focus)


def predict_unseen(
    predictor: Predictor, queries: Queries, truth: Targets, label: int | None
) -> Unseen:
    k, voter, weighting = predictor.settings.k, predictor.voter, predictor.weighting

    def reduce(near: Neighbours, asked: Ints) -> Unseen:
        values, weights = truth.values[asked], weighting.of(near)
        if isinstance(voter, MeanVoter):
            mean, spread = voter.mean_and_spread(near, k, weights)
            return Unseen(values, np.abs(values - mean), spread, np.zeros(len(asked)))
        (tally,) = voter.votes(near, [k], [weights])
        return Unseen(values, values, tally.support(values), tally.support(label or 0))

    return predictor.searcher.search_each(queries, k, reduce)


def leave_one_out(predictor: Predictor, label: int | None = None) -> Unseen:
    """Honest only if no target shaped the metric. With a label, the classes keep their shares."""
    points, targets = predictor.searcher.points, predictor.targets
    rows = Problem(points, targets).canonical_order()
    if label is None and isinstance(targets, Labels):  # a rare class gets as many rows as any
        rows = rows[np.argsort(targets.values[rows], kind="stable")]
        place = np.arange(len(rows)) - np.repeat(offsets(targets.class_sizes), targets.class_sizes)
        each = max(MOST_CALIBRATED // targets.class_count, FEWEST_PER_CLASS)
        rows = rows[
            np.argsort(place, kind="stable")[: min(np.count_nonzero(place < each), MOST_ROWS)]
        ]
    else:
        rows = rows[: MOST_CALIBRATED if label is None else MOST_ROWS]
    return predict_unseen(predictor, rows, targets[rows], label)


def best_smoothing(support: Floats, class_count: int) -> float:
    """The one with the least log loss, counting one more row that got no vote for its class."""
    support = np.append(support, 0)
    losses = [-np.log(smooth(support, one, class_count)).sum() for one in SMOOTHINGS]
    return float(SMOOTHINGS[np.argmin(losses)])
