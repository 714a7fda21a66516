"""A searcher and targets, joined into something that answers queries."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points
from knncli.core.predict.targets import Labels, Targets, weighted
from knncli.core.predict.vote import Tally, entry_weights, voter_for
from knncli.core.search.decide import Neighbours
from knncli.core.search.novelty import Novelty
from knncli.core.search.searcher import Queries, Searcher
from knncli.core.transforms.pipeline import Pipeline
from knncli.settings import Settings

Detail = Literal["proba", "neighbours", "novelty", "nearest"]


class Prediction(NamedTuple):
    """One entry per query. A detail that was not asked for has no columns."""

    values: Array  # class numbers or quantities
    proba: Floats  # (queries, classes)
    distances: Floats  # (queries, k)
    neighbours: Ints  # (queries, k)
    nearest: Floats  # the distance to the nearest row
    novelty: Floats


class GridPrediction(NamedTuple):
    """(queries, settings): a column per k, in rising order, and then per weighting."""

    values: Array
    positive: Floats  # the second class's share; no columns unless there are two classes


class Predictor:
    def __init__(
        self, points: Points, targets: Targets, pipeline: Pipeline, settings: Settings
    ) -> None:
        self.settings, self.targets = settings, weighted(targets, settings.class_weight)
        self.searcher = Searcher(points, pipeline, settings.metric, settings.p)
        self.novelty = Novelty(self.searcher, settings.k)
        self.voter = voter_for(self.targets)

    def predict(self, queries: Queries, details: Collection[Detail] = ()) -> Prediction:
        k = self.settings.k

        def reduce(near: Neighbours) -> Prediction:
            weights = [entry_weights(near, self.settings.weights)]
            (vote,) = self.voter.votes(near, [k], weights)
            nothing = np.empty((near.size, 0))
            distances, rows = nothing, np.empty((near.size, 0), np.intp)
            if "neighbours" in details:
                distances, rows = near.nearest_rows(k)
            return Prediction(
                vote.prediction,
                vote.probabilities() if isinstance(vote, Tally) and "proba" in details else nothing,
                distances,
                rows,
                near.distance[near.starts] if "nearest" in details else nothing,
                near.mean_distance(self.novelty.k) if "novelty" in details else nothing,
            )

        found = self.searcher.search(queries, k, reduce)
        if "novelty" in details:
            return found._replace(novelty=self.novelty.rank(found.novelty))
        return found

    def predict_grid(
        self, queries: Queries, ks: Sequence[int], weights: Sequence[str]
    ) -> GridPrediction:
        """One search for many settings."""
        is_binary = isinstance(self.targets, Labels) and self.targets.class_count == 2

        def reduce(near: Neighbours) -> GridPrediction:
            values, positives = [], []
            for vote in self.voter.votes(near, ks, [entry_weights(near, one) for one in weights]):
                is_class = isinstance(vote, Tally)
                values.append(vote.prediction.astype(np.int16) if is_class else vote.prediction)
                if isinstance(vote, Tally) and is_binary:
                    positives.append(vote.votes[1] / (vote.votes[0] + vote.votes[1]))
            return GridPrediction(np.array(values).T, np.reshape(positives, (-1, near.size)).T)

        return self.searcher.search(queries, ks[-1], reduce)
