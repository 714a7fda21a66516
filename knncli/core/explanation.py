"""The parts of one prediction: who voted, and which columns make up their distances."""

import math
from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, spread_sample
from knncli.core.predictor import Predictor
from knncli.core.search.decide import Neighbours
from knncli.core.search.index import Results
from knncli.core.vote import entry_weights

MOST_TIED = 10  # rows listed beyond the k nearest


@dataclass(frozen=True)
class Explanation:
    results: Results  # what `Predictor.predict` says of the query
    rows: Ints  # the training rows that vote, nearest first
    distances: Floats
    votes: Floats  # each row's share of the vote
    unlisted: int  # further rows tied for the last place
    column_shares: Floats  # (rows, columns): each column's part in each distance


def explain_query(predictor: Predictor, query: Points) -> Explanation:
    k, targets = predictor.settings.k, predictor.voter.targets

    def voters(near: Neighbours) -> Results:
        """Every training row's distance and weight, for the one query."""
        weight, distance = np.zeros((2, len(targets)))
        placed = np.zeros(len(targets), bool)
        shares = near.shares(k)
        weight[near.row] = shares * entry_weights(near, predictor.settings.weights)
        distance[near.row], placed[near.row] = near.distance, shares > 0
        group = near.copies.first
        return {
            "weight": weight[None, group],
            "distance": distance[None, group],
            "placed": placed[None, group],
        }

    found = predictor.search(query, k, voters)
    weight, distance = found["weight"][0], found["distance"][0]
    if predictor.voter.balanced:
        weight = weight / targets.class_sizes[targets.values]
    results = predictor.predict(query, ["proba", "neighbours"])
    placed = np.flatnonzero(found["placed"][0])
    rows = np.concatenate(
        [results["neighbours"][0], np.setdiff1d(placed, results["neighbours"][0])[:MOST_TIED]]
    )
    shares = column_shares(predictor, predictor.points[rows], query)
    return Explanation(
        results, rows, distance[rows], weight[rows] / weight.sum(), len(placed) - len(rows), shares
    )


@np.errstate(over="ignore", invalid="ignore")
def column_shares(predictor: Predictor, rows: Points, query: Points) -> Floats:
    space, distance, width = predictor.space, predictor.index.distance, rows.numbers.shape[1]
    placed = space.place(rows, distance.metric, are_queries=False)
    sizes = np.abs(distance.differences(placed, predictor.place(query)))
    if space.mixing is not None:
        # A learned map blends the columns, so each is sized by how far it alone would move the row.
        alone = np.abs(space.centred(rows.numbers) - space.centred(query.numbers)) * np.linalg.norm(
            space.mixing, axis=1
        )
        blended, categories = np.split(sizes, [placed.numbers.shape[1]], axis=1)
        lengths = [np.linalg.norm(part, axis=1, keepdims=True) for part in (blended, alone)]
        sizes = np.hstack([alone * _ratio(*lengths), categories])
    elif distance.metric == "cosine":
        sizes = sizes[:, :width]
    relative = _ratio(sizes, sizes.max(axis=1, keepdims=True))
    terms = (relative == 1) * 1.0 if distance.power == math.inf else relative**distance.power
    return _ratio(terms, terms.sum(axis=1, keepdims=True))


def _ratio(part: Array, whole: Array) -> Floats:
    return np.nan_to_num(part / np.where(whole > 0, whole, 1), nan=1.0)


def importance(predictor: Predictor) -> Floats:
    """Each column's mean share of the distance between two training rows."""
    training = predictor.points
    rows = spread_sample(len(training), 1000)
    shares = column_shares(
        predictor, training[rows], training[np.random.default_rng(0).permutation(rows)]
    )
    return _ratio(shares.sum(axis=0), shares.sum())
