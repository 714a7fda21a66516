"""Score rows as mislabelled or outlying, by their neighbours."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, Points, row_spans, spread_sample
from knncli.core.learning import Lesson, learn
from knncli.core.predictor import Predictor
from knncli.core.search.decide import Neighbours
from knncli.core.search.index import Results
from knncli.core.targets import Targets
from knncli.core.threads import single_threaded_blas
from knncli.core.vote import Voter

MOST_VOTERS = 80
FEWEST_TAUGHT = 100  # rows; a metric learned from fewer would bend to the wrong labels
LEARNING_STEPS = 100
SUSPECT_SHARE = 0.15  # of the support that the class's rows usually get
LEAST_SUPPORT = 0.1  # a class that usually gets less cannot be judged
SUSPECT_RESIDUAL = 4.0  # local spreads
OUTLYING = 4.0  # times the remoteness that 90% of distinct rows stay within
MOST_REFERENCE_ROWS = 5000  # that show a model's usual support
_MOST_SHARES = 1 << 22  # held at once


@dataclass(frozen=True)
class Survey:
    """What each row's neighbours say."""

    remoteness: Floats  # the mean distance to the nearest few
    suggestion: Array  # their vote
    label_score: Floats  # higher is more suspect
    suspect: Mask


def focused(plain: Predictor) -> Predictor:
    """The same rows under a quickly learned metric, in which idle columns blur no classes."""
    targets = plain.voter.targets
    if targets.class_count < 2 or len(targets) < FEWEST_TAUGHT or plain.points.width < 2:
        return plain
    rows = spread_sample(len(targets), min(20_000, 2_000_000 // plain.points.width + FEWEST_TAUGHT))
    lesson = Lesson.of(plain.points[rows], targets[rows], plain.space, balanced=False)
    with single_threaded_blas():
        emphasis = learn(lesson, 2, 0, mix=plain.points.numbers.shape[1] > 1, steps=LEARNING_STEPS)
    return Predictor(plain.points, targets, plain.space.with_emphasis(emphasis), plain.settings)


def survey(predictor: Predictor, truth: Targets, queries: Points | None = None) -> Survey:
    """Without `queries`, survey the training rows, each leaving itself out.

    A true class past the predictor's classes is one that it does not know.
    """
    asked = _ask_own(predictor) if queries is None else _ask(predictor, queries, truth)
    if not truth.class_count:
        score = _residual_scores(truth, asked, predictor.voter.targets)
        return Survey(asked["remoteness"], asked["suggestion"], score, score > SUSPECT_RESIDUAL)

    # A row is judged against its class's training rows, so that a rare or scattered class is not
    # flagged wholesale.
    known, support = predictor.voter.targets, asked["support"]
    if queries is None:
        usual = _usual_support(known, support)
    elif len(known) == 1:
        usual = np.ones(2)
    else:
        rows = spread_sample(len(known), MOST_REFERENCE_ROWS)
        usual = _usual_support(known[rows], _ask(predictor, rows, known[rows])["support"])
    is_suspect = support < SUSPECT_SHARE * (usual[truth.values] - LEAST_SUPPORT)
    is_suspect &= asked["suggestion"] != truth.values
    return Survey(asked["remoteness"], asked["suggestion"], 1 - support, is_suspect)


def _ask_own(predictor: Predictor) -> Results:
    known, copies = predictor.voter.targets, predictor.index.copies
    if not copies.any:
        return _ask(predictor, np.arange(len(known)), known)
    # Equal rows with equal targets get equal answers.
    kinds = copies.first * len(known) + np.unique(known.values, return_inverse=True)[1]
    _, rows, which = np.unique(kinds, return_index=True, return_inverse=True)
    return {name: values[which] for name, values in _ask(predictor, rows, known[rows]).items()}


def _ask(predictor: Predictor, queries: Points | Ints, truth: Targets) -> Results:
    """Remoteness, a suggestion, and the true class's `support` or the quantities' `spread`."""
    known = predictor.voter.targets
    k = max(min(MOST_VOTERS, len(known) // 4), predictor.novelty_k)
    centre = 0.0 if known.class_count else float(np.median(known.values))
    squares = Voter(Targets(np.square(known.values - centre)))

    def reduce(near: Neighbours) -> Results:
        weights = [_closeness(near, k)]
        found: Results = {"remoteness": near.mean_distance(predictor.novelty_k)}
        if known.class_count:
            tally = next(predictor.voter.tallies(near, [k], weights))
            found["suggestion"] = tally.prediction
            found["shares"] = tally.probabilities(known.class_count + 1)
        else:
            found["suggestion"] = mean = next(predictor.voter.means(near, [k], weights))
            variance = next(squares.means(near, [k], weights)) - np.square(mean - centre)
            found["spread"] = np.sqrt(np.maximum(variance, 0))
        return found

    parts = []
    for span in row_spans(len(truth), known.class_count, _MOST_SHARES):
        parts.append(found := predictor.search(queries[span], k, reduce))
        if known.class_count:
            labels = truth.values[span]
            found["support"] = found.pop("shares")[np.arange(len(labels)), labels]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _closeness(near: Neighbours, k: int) -> Floats:
    """Weights that fall off steeply, over a floor that lets the wider neighbourhood be heard."""
    nearest, kth = near.distance[near.starts][near.query], near.kth_distance(k)[near.query]
    beyond = np.zeros(len(kth))
    with np.errstate(invalid="ignore"):
        np.divide(near.distance - nearest, kth, out=beyond, where=(kth > 0) & (kth < np.inf))
    return np.exp(-10 * beyond) + 0.5 / MOST_VOTERS


def _usual_support(labels: Targets, support: Floats) -> Floats:
    """By class, and then for an unknown one. A class with no row here is taken to be clear-cut."""
    totals = np.bincount(labels.values, support, labels.class_count + 1)
    sizes = np.append(labels.class_sizes, 0)
    return np.where(sizes > 0, totals / np.maximum(sizes, 1), 1.0)


def _residual_scores(truth: Targets, asked: Results, known: Targets) -> Floats:
    residuals = np.abs(truth.values - asked["suggestion"])
    rounding = 1e-12 * float(np.median(np.abs(known.values))) + 1e-150
    typical = max(float(np.nanmedian(residuals)), rounding)
    scores: Floats = residuals / (asked["spread"] + typical)
    return scores


def outlier_scores(predictor: Predictor) -> Floats:
    """Remoteness in units of the usual among distinct rows, which copies cannot drag to zero."""
    copies = predictor.index.copies
    distinct, remoteness = copies.distinct, np.empty(len(copies.first))
    remoteness[distinct] = predictor.remoteness(distinct)
    usual = remoteness = remoteness[copies.first]
    if copies.any:
        alone = Predictor(
            predictor.points[distinct],
            predictor.voter.targets[distinct],
            predictor.space,
            predictor.settings,
        )
        usual = alone.own_remoteness
    return remoteness / (float(np.quantile(usual, 0.9, method="lower")) or 1)


def disagreement(truth: Targets, suggestion: Ints) -> Floats:
    """Each class's share of rows whose neighbours vote for another."""
    wrong = np.bincount(truth.values, suggestion != truth.values, truth.class_count)
    shares: Floats = wrong / np.maximum(truth.class_sizes, 1)
    return shares
