"""The parts of one prediction: who voted, and which columns it rests on."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points
from knncli.core.diagnostics.importance import effects
from knncli.core.predict.predictor import Prediction, Predictor
from knncli.core.search.decide import Neighbours

MOST_TIED = 10  # rows listed beyond the k nearest


@dataclass(frozen=True)
class Explanation:
    prediction: Prediction
    rows: Ints  # the training rows that vote, nearest first
    distances: Floats
    votes: Floats  # each row's share of the vote
    unlisted: int  # further rows tied for the last place
    effects: Floats  # (columns,)
    column_shares: Floats | None  # (rows, columns): each column's part in each distance


class _Votes(NamedTuple):
    """(1, training rows), for the one query."""

    weight: Floats
    distance: Floats
    has_place: Array


def explain_query(predictor: Predictor, query: Points) -> Explanation:
    k, weighting, size = predictor.settings.k, predictor.weighting, len(predictor.targets)

    def voters(near: Neighbours) -> _Votes:
        near = near.unpooled(size)
        weight, distance, shares = np.zeros((3, size))
        shares[near.row], distance[near.row] = near.shares(k), near.distance
        weight[near.row] = shares[near.row] * weighting.of(near)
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
        prediction,
        rows,
        found.distance[0, rows],
        votes,
        len(placed) - len(rows),
        effects(predictor, query),
        shares,
    )


@np.errstate(over="ignore", invalid="ignore")
def column_shares(predictor: Predictor, rows: Points, query: Points) -> Floats | None:
    """None if the pipeline blends the columns, so that none has a part of its own."""
    searcher, distance = predictor.searcher, predictor.searcher.distance
    if not all(step.keeps_columns for step in searcher.pipeline.steps):
        return None
    differences = distance.differences(searcher.pipeline.transform(rows), searcher.transform(query))
    sizes = np.abs(differences[:, : rows.width])
    relative = _ratio(sizes, sizes.max(axis=1, keepdims=True))
    terms = (relative == 1) * 1.0 if distance.power == math.inf else relative**distance.power
    return _ratio(terms, terms.sum(axis=1, keepdims=True))


def _ratio(part: Array, whole: Array) -> Floats:
    ratio: Floats = np.nan_to_num(part / np.where(whole > 0, whole, 1), nan=1.0)
    return ratio
