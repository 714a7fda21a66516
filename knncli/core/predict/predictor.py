"""A searcher and targets, joined into something that answers queries."""

from collections.abc import Collection
from copy import copy
from typing import Literal, NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points
from knncli.core.predict.targets import Labels, Targets, weighted
from knncli.core.predict.threshold import Threshold
from knncli.core.predict.vote import ClassVoter, MeanVoter, Weighting
from knncli.core.search.decide import Neighbours
from knncli.core.search.novelty import Novelty
from knncli.core.search.searcher import Queries, Searcher
from knncli.core.threads import once
from knncli.core.transforms.fitting import fit_pipeline
from knncli.core.transforms.pipeline import Pipeline
from knncli.settings import Settings

Detail = Literal["proba", "neighbours", "novelty", "nearest", "spread"]


class Prediction(NamedTuple):
    """One entry per query. A detail that was not asked for has no columns."""

    values: Array  # class numbers or quantities
    proba: Floats  # (queries, classes)
    distances: Floats  # (queries, k)
    neighbours: Ints  # (queries, k)
    nearest: Floats  # the distance to the nearest row
    nearest_row: Ints
    novelty: Floats
    spread: Floats  # of the neighbours' quantities


class Predictor:
    def __init__(
        self,
        points: Points,
        targets: Targets,
        pipeline: Pipeline,
        settings: Settings,
        threshold: Threshold | None = None,
    ) -> None:
        self.searcher = Searcher(points, pipeline, settings.metric, settings.p)
        self.given_targets, self.threshold = targets, threshold
        self._vote_by(settings)

    def _vote_by(self, settings: Settings) -> None:
        self.settings, self.targets = settings, weighted(self.given_targets, settings.class_weight)
        self.voter = (
            ClassVoter(self.targets, settings.smoothing or 0.0, self.threshold)
            if isinstance(self.targets, Labels)
            else MeanVoter(self.targets)
        )

    def with_settings(self, settings: Settings) -> Predictor:
        """Another vote, on the same search."""
        other = copy(self)
        vars(other).pop("novelty", None)
        other._vote_by(settings)
        return other

    def weighting_of(self, settings: Settings) -> Weighting:
        if settings.weights != "softmax":
            return Weighting(settings.weights)
        return Weighting("softmax", settings.temperature or self.searcher.typical_gap)

    @property
    def weighting(self) -> Weighting:
        return self.weighting_of(self.settings)

    @once
    def novelty(self) -> Novelty:
        """In the plain space, if the learned one would hide how far out a row is."""
        searcher, settings = self.searcher, self.settings
        if any(step.saturates for step in searcher.pipeline.steps):
            plain = fit_pipeline(searcher.points, settings)
            searcher = Searcher(searcher.points, plain, settings.metric, settings.p)
        return Novelty(searcher, settings.k)

    def predict(self, queries: Queries, details: Collection[Detail] = ()) -> Prediction:
        k, weighting = self.settings.k, self.weighting
        novelty = self.novelty if "novelty" in details else None
        shares_search = novelty is not None and novelty.searcher is self.searcher

        def reduce(near: Neighbours) -> Prediction:
            weights, nothing = weighting.of(near), np.empty((near.size, 0))
            values: Array
            proba = spread = nothing
            if isinstance(self.voter, ClassVoter):
                (tally,) = self.voter.votes(near, [k], [weights])
                values, proba = (
                    tally.prediction,
                    tally.probabilities() if "proba" in details else nothing,
                )
            elif "spread" in details:
                values, spread = self.voter.mean_and_spread(near, k, weights)
            else:
                values = next(self.voter.votes(near, [k], [weights])).prediction
            distances, rows = nothing, np.empty((near.size, 0), np.intp)
            if "neighbours" in details:
                distances, rows = near.nearest_rows(k)
            return Prediction(
                values,
                proba,
                distances,
                rows,
                near.distance[near.starts] if "nearest" in details else nothing,
                near.row[near.starts] if "nearest" in details else rows[:, :0],
                near.mean_distance(novelty.k) if novelty and shares_search else nothing,
                spread,
            )

        found = self.searcher.search(queries, k, reduce)
        if novelty is None:
            return found
        remoteness = found.novelty if shares_search else novelty.remoteness(queries)
        return found._replace(novelty=novelty.rank(remoteness))
