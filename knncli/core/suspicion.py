"""Score rows as mislabelled or outlying, from one search for each row's neighbours."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, Points, row_spans
from knncli.core.predictor import Predictor
from knncli.core.search.decide import Neighbours
from knncli.core.search.index import Results
from knncli.core.targets import Targets
from knncli.core.vote import Voter

MOST_VOTERS = 80
SUSPECT_SHARE = 0.15  # of the support that the class's rows usually get
LEAST_SUPPORT = 0.1  # a class that usually gets less cannot be judged
SUSPECT_RESIDUAL = 4.0  # local spreads
OUTLYING = 4.0  # times the remoteness that 90% of distinct rows stay within
_MOST_SHARES = 1 << 22  # held at once


@dataclass(frozen=True)
class Survey:
    """What each row's neighbours say."""

    remoteness: Floats  # the mean distance to the nearest few
    suggestion: Array  # their vote
    label_score: Floats  # higher is more suspect
    suspect: Mask


def survey(predictor: Predictor, truth: Targets, queries: Points | None = None) -> Survey:
    """Without `queries`, survey the training rows, each leaving itself out.

    A true class past the predictor's classes is one that it does not know.
    """
    index, known = predictor.index, predictor.voter.targets
    others = len(known) - (queries is None)
    k = min(max(min(MOST_VOTERS, others // 4), predictor.novelty_k), others)
    asked = np.arange(len(truth))
    answer_of = asked
    if queries is None and index.copies.any:  # equal rows with equal targets get equal answers
        value = np.unique(truth.values, return_inverse=True)[1]
        _, asked, answer_of = np.unique(
            index.copies.first * len(truth) + value, return_index=True, return_inverse=True
        )

    centre = 0.0 if known.class_count else float(np.median(known.values))
    squares = Voter(Targets(np.square(known.values - centre)))

    def reduce(near: Neighbours) -> Results:
        weights, found = (
            [_closeness(near, k)],
            {"remoteness": near.mean_distance(predictor.novelty_k)},
        )
        if known.class_count:
            tally = next(predictor.voter.tallies(near, [k], weights))
            return found | {
                "suggestion": tally.prediction,
                "shares": tally.probabilities(known.class_count + 1),
            }
        mean, square = (
            next(voter.means(near, [k], weights)) for voter in (predictor.voter, squares)
        )
        return found | {
            "suggestion": mean,
            "spread": np.sqrt(np.maximum(square - np.square(mean - centre), 0)),
        }

    parts = []
    for span in row_spans(len(asked), known.class_count, _MOST_SHARES):
        rows = asked[span]
        found = (
            index.search_own(rows, k, reduce)
            if queries is None
            else index.search(predictor.place(queries[rows]), k, reduce)
        )
        if known.class_count:
            found["support"] = found.pop("shares")[np.arange(len(rows)), truth.values[rows]]
        parts.append(found)
    whole = {name: np.concatenate([part[name] for part in parts])[answer_of] for name in parts[0]}
    score, suspect = (
        _judge_labels(truth, whole) if known.class_count else _judge_quantities(truth, whole)
    )
    return Survey(whole["remoteness"], whole["suggestion"], score, suspect)


def _closeness(near: Neighbours, k: int) -> Floats:
    """Weights that fall off steeply, over a floor that lets the wider neighbourhood be heard."""
    nearest, kth = near.distance[near.starts][near.query], near.kth_distance(k)[near.query]
    beyond = np.zeros(len(kth))
    with np.errstate(invalid="ignore"):
        np.divide(near.distance - nearest, kth, out=beyond, where=(kth > 0) & (kth < np.inf))
    return np.exp(-10 * beyond) + 0.5 / MOST_VOTERS


def _judge_labels(truth: Targets, found: Results) -> tuple[Floats, Mask]:
    # Judged against its own class, so that a rare or scattered class is not flagged wholesale.
    support, labels = found["support"], truth.values
    usual = np.bincount(labels, support)[labels] / np.bincount(labels)[labels]
    bar = SUSPECT_SHARE * (usual - LEAST_SUPPORT)
    return 1 - support, (support < bar) & (found["suggestion"] != labels)


def _judge_quantities(truth: Targets, found: Results) -> tuple[Floats, Mask]:
    residuals = np.abs(truth.values - found["suggestion"])
    floor = max(
        float(np.nanmedian(residuals)), 1e-6 * float(np.nanmax(np.abs(truth.values))), 1e-300
    )
    score = residuals / (found["spread"] + floor)
    return score, score > SUSPECT_RESIDUAL


def outlier_scores(predictor: Predictor, points: Points, remoteness: Floats) -> Floats:
    """Remoteness in units of the usual among distinct rows, which copies cannot drag to zero."""
    usual, distinct = remoteness, predictor.index.copies.distinct
    if predictor.index.copies.any:
        alone = Predictor(
            points[distinct], predictor.voter.targets[distinct], predictor.space, predictor.settings
        )
        usual = alone.own_remoteness
    return remoteness / (float(np.quantile(usual, 0.9, method="lower")) or 1)


def disagreement(truth: Targets, suggestion: Ints) -> Floats:
    """Each class's share of rows whose neighbours vote for another."""
    wrong = np.bincount(truth.values, suggestion != truth.values, truth.class_count)
    shares: Floats = wrong / np.maximum(truth.class_sizes, 1)
    return shares
