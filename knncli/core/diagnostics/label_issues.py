"""Targets that a row's neighbours contradict."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, Points
from knncli.core.diagnostics.check import RowCheck
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Quantities, Targets, sum_by
from knncli.core.predict.vote import MeanVoter
from knncli.core.search.decide import Neighbours
from knncli.core.search.duplicates import exact_duplicates
from knncli.core.search.searcher import Queries
from knncli.core.selection.nca import learn_metric
from knncli.core.selection.problem import Problem
from knncli.core.threads import single_threaded_blas

MOST_VOTERS = 80
FEWEST_TAUGHT = 100  # rows; a metric learned from fewer would bend to the wrong labels
LEARNING_STEPS = 100
SUSPECT_SHARE = 0.15  # of the support that the class's rows usually get
LEAST_SUPPORT = 0.1  # a class that usually gets less cannot be judged
SUSPECT_RESIDUAL = 4.0  # local spreads
MOST_REFERENCE_ROWS = 5000  # that show a model's usual support


@dataclass(frozen=True)
class LabelIssues(RowCheck):
    scores: Floats  # higher is more suspect; NaN where a row has no target
    given: Array
    suggested: Array  # the neighbours' vote

    def only(self, present: Mask) -> LabelIssues:
        """With nothing said of the other rows."""
        scores = np.where(present, self.scores, np.nan)
        return replace(self, flags=self.flags & present, scores=scores)


class _Opinion(NamedTuple):
    """What each row's neighbours say."""

    suggested: Array
    strength: Floats  # the share of the vote for the row's own class, or the quantities' spread


def focused(plain: Predictor) -> Predictor:
    """The same rows under a quickly learned metric, in which idle columns blur no classes."""
    points, targets = plain.searcher.points, plain.targets
    has_classes = isinstance(targets, Labels) and targets.class_count > 1
    if not has_classes or len(targets) < FEWEST_TAUGHT or points.width < 2:
        return plain
    most = min(20_000, 2_000_000 // points.width + FEWEST_TAUGHT)
    rows = Problem(points, targets).canonical_order()[:most]
    with single_threaded_blas():
        pipeline = learn_metric(
            plain.searcher.pipeline,
            points[rows],
            targets[rows],
            2,
            0,
            mix=True,
            steps=LEARNING_STEPS,
        )
    return Predictor(points, targets, pipeline, plain.settings)


def find_label_issues(
    predictor: Predictor, truth: Targets, queries: Points | None = None
) -> LabelIssues:
    """Without `queries`, check the training rows, each leaving itself out.

    A true class past the predictor's classes is one that it does not know.
    """
    suggested, strength = _ask_distinct(predictor, queries, truth)
    known = predictor.targets
    if not isinstance(known, Labels):
        scores = _residual_scores(np.abs(truth.values - suggested), strength, known)
        return LabelIssues("label", scores > SUSPECT_RESIDUAL, scores, truth.values, suggested)

    # A row is judged against its class's training rows, so that a rare or scattered class is not
    # flagged wholesale.
    if queries is None:
        usual = _usual_support(known, strength)
    elif len(known) == 1:
        usual = np.ones(2)
    else:
        rows = Problem(predictor.searcher.points, known).canonical_order()[:MOST_REFERENCE_ROWS]
        usual = _usual_support(known[rows], _ask(predictor, rows, known[rows]).strength)
    flags = strength < SUSPECT_SHARE * (usual[truth.values] - LEAST_SUPPORT)
    flags &= suggested != truth.values
    return LabelIssues("label", flags, 1 - strength, truth.values, suggested)


def _ask_distinct(predictor: Predictor, queries: Points | None, truth: Targets) -> _Opinion:
    """Equal rows with equal targets get equal answers, so one of them is asked."""
    groups = predictor.searcher.index.duplicates if queries is None else exact_duplicates(queries)
    asked: Queries = np.arange(len(truth)) if queries is None else queries
    if not groups.any:
        return _ask(predictor, asked, truth)
    kinds = groups.first * len(truth) + np.unique(truth.values, return_inverse=True)[1]
    _, rows, which = np.unique(kinds, return_index=True, return_inverse=True)
    suggested, strength = _ask(predictor, asked[rows], truth[rows])
    return _Opinion(suggested[which], strength[which])


def _ask(predictor: Predictor, queries: Queries, truth: Targets) -> _Opinion:
    k = max(
        min(MOST_VOTERS, len(predictor.targets) // 4),
        min(predictor.settings.k, len(predictor.targets) - 1),
        1,
    )
    if isinstance(voter := predictor.voter, MeanVoter):
        return predictor.searcher.search(
            queries, k, lambda near: _Opinion(*voter.mean_and_spread(near, k, _closeness(near, k)))
        )

    def vote_and_support(near: Neighbours, asked: Ints) -> _Opinion:
        (tally,) = voter.votes(near, [k], [_closeness(near, k)])
        return _Opinion(tally.prediction, tally.support(truth.values[asked]))

    return predictor.searcher.search_each(queries, k, vote_and_support)


def _closeness(near: Neighbours, k: int) -> Floats:
    """Weights that fall off steeply, over a floor that lets the wider neighbourhood be heard."""
    nearest, kth = near.distance[near.starts][near.query], near.kth_distance(k)[near.query]
    beyond = np.zeros(len(kth))
    with np.errstate(invalid="ignore"):
        np.divide(near.distance - nearest, kth, out=beyond, where=(kth > 0) & (kth < np.inf))
    return np.exp(-10 * beyond) + 0.5 / MOST_VOTERS


def _usual_support(labels: Labels, support: Floats) -> Floats:
    """By class, and then for an unknown one. A class with no row here is taken to be clear-cut."""
    totals = sum_by(labels.values, support, labels.class_count + 1)
    sizes = np.append(labels.class_sizes, 0)
    return np.where(sizes > 0, totals / np.maximum(sizes, 1), 1.0)


def _residual_scores(residuals: Floats, spreads: Floats, known: Quantities) -> Floats:
    rounding = 1e-12 * float(np.median(np.abs(known.values))) + 1e-150
    present = residuals[~np.isnan(residuals)]  # a row with no target must not set the scale
    return residuals / (spreads + max(float(np.median(present)) if len(present) else 0, rounding))


def disagreement(truth: Labels, suggested: Ints) -> Floats:
    """Each class's share of rows whose neighbours vote for another."""
    wrong = np.bincount(truth.values, suggested != truth.values, truth.class_count)
    shares: Floats = wrong / np.maximum(truth.class_sizes, 1)
    return shares
