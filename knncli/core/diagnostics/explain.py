"""The parts of one prediction: who voted, and which columns make up their distances."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, spread_sample
from knncli.core.predict.predictor import Prediction, Predictor
from knncli.core.predict.vote import entry_weights
from knncli.core.search.decide import Neighbours
from knncli.core.transforms.linear import Linear

MOST_TIED = 10  # rows listed beyond the k nearest


@dataclass(frozen=True)
class Explanation:
    prediction: Prediction
    rows: Ints  # the training rows that vote, nearest first
    distances: Floats
    votes: Floats  # each row's share of the vote
    unlisted: int  # further rows tied for the last place
    column_shares: Floats  # (rows, columns): each column's part in each distance


class _Votes(NamedTuple):
    """(1, training rows), for the one query."""

    weight: Floats
    distance: Floats
    has_place: Array


def explain_query(predictor: Predictor, query: Points) -> Explanation:
    k, size = predictor.settings.k, len(predictor.targets)

    def voters(near: Neighbours) -> _Votes:
        weight, distance, shares = np.zeros((3, size))
        shares[near.row], distance[near.row] = near.shares(k), near.distance
        weight[near.row] = shares[near.row] * entry_weights(near, predictor.settings.weights)
        group = near.duplicates.first
        return _Votes(weight[None, group], distance[None, group], shares[None, group] > 0)

    found = predictor.searcher.search(query, k, voters)
    weight = found.weight[0] * predictor.targets.row_weights
    prediction = predictor.predict(query, ["proba", "neighbours"])
    placed, nearest = np.flatnonzero(found.has_place[0]), prediction.neighbours[0]
    rows = np.concatenate([nearest, np.setdiff1d(placed, nearest)[:MOST_TIED]])
    shares = column_shares(predictor, predictor.searcher.points[rows], query)
    votes = weight[rows] / weight.sum()
    return Explanation(
        prediction, rows, found.distance[0, rows], votes, len(placed) - len(rows), shares
    )


@np.errstate(over="ignore", invalid="ignore")
def column_shares(predictor: Predictor, rows: Points, query: Points) -> Floats:
    pipeline, distance = predictor.searcher.pipeline, predictor.searcher.distance
    placed = pipeline.transform(rows)
    sizes = np.abs(distance.differences(placed, predictor.searcher.transform(query)))
    if isinstance(last := pipeline.steps[-1], Linear):
        # A learned map blends the columns, so each is sized by how far it alone would move the row.
        before = replace(pipeline, steps=pipeline.steps[:-1]).scaled
        alone = np.abs(before(rows).numbers - before(query).numbers)
        alone *= np.linalg.norm(last.components, axis=0)
        blended, categories = np.split(sizes, [placed.numbers.shape[1]], axis=1)
        lengths = [np.linalg.norm(part, axis=1, keepdims=True) for part in (blended, alone)]
        sizes = np.hstack([alone * _ratio(*lengths), categories])
    elif distance.metric == "cosine":
        sizes = sizes[:, : rows.width]
    relative = _ratio(sizes, sizes.max(axis=1, keepdims=True))
    terms = (relative == 1) * 1.0 if distance.power == math.inf else relative**distance.power
    return _ratio(terms, terms.sum(axis=1, keepdims=True))


def _ratio(part: Array, whole: Array) -> Floats:
    return np.nan_to_num(part / np.where(whole > 0, whole, 1), nan=1.0)


def importance(predictor: Predictor) -> Floats:
    """Each column's mean share of the distance between two training rows."""
    training = predictor.searcher.points
    rows = spread_sample(len(training), 1000)
    shares = column_shares(
        predictor, training[rows], training[np.random.default_rng(0).permutation(rows)]
    )
    return _ratio(shares.sum(axis=0), shares.sum())
