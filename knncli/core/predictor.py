"""Training rows, a space and settings, joined into something that answers queries."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np

from knncli.core.arrays import Floats, Ints, Points
from knncli.core.metrics import TIE
from knncli.core.search.decide import Neighbours
from knncli.core.search.index import Index, Reducer, Results
from knncli.core.space import Space
from knncli.core.targets import Targets
from knncli.core.vote import Voter, entry_weights
from knncli.errors import KnnError, counted
from knncli.settings import Settings

Detail = Literal["proba", "neighbours", "novelty", "nearest"]
MOST_REFERENCE_ROWS = 20_000  # that novelty is measured against


def require_rows(k: int, rows: int, holder: str = "the training set") -> None:
    if k > rows:
        raise KnnError(f"k is {k}, but {holder} has only {counted(rows, 'row')}. Use a smaller k.")


class Predictor:
    def __init__(self, points: Points, targets: Targets, space: Space, settings: Settings) -> None:
        self.points, self.space, self.settings = points, space, settings
        placed = space.place(points, settings.metric, are_queries=False)
        self.index = Index(placed, space.distance(settings))
        self.voter = Voter(targets, balanced=settings.class_weight == "balanced")

    def place(self, queries: Points) -> Points:
        return self.space.place(queries, self.settings.metric, are_queries=True)

    def search(self, queries: Points | Ints, k: int, reduce: Reducer) -> Results:
        """`queries` may be training row numbers, which then leave themselves out."""
        if isinstance(queries, Points):
            return self.index.search(self.place(queries), k, reduce)
        return self.index.search_own(self.place(self.points[queries]), queries, k, reduce)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the index, which holds a lock and is quick to build again."""
        return Predictor, (self.points, self.voter.targets, self.space, self.settings)

    def predict(self, queries: Points, details: Collection[Detail] = ()) -> Results:
        """`prediction` and each detail asked for; `neighbours` brings `distances` with it."""
        k, class_count = self.settings.k, self.voter.targets.class_count

        def reduce(neighbours: Neighbours) -> Results:
            weightings = [entry_weights(neighbours, self.settings.weights)]
            results: Results
            if class_count:
                tally = next(self.voter.tallies(neighbours, [k], weightings))
                results = {"prediction": tally.prediction}
                if "proba" in details:
                    results["proba"] = tally.probabilities(class_count)
            else:
                results = {"prediction": next(self.voter.means(neighbours, [k], weightings))}
            if "neighbours" in details:
                results["distances"], results["neighbours"] = neighbours.nearest_rows(k)
            if "nearest" in details:
                results["nearest"] = neighbours.distance[neighbours.starts]
            if "novelty" in details:
                results["remoteness"] = neighbours.mean_distance(self.novelty_k)
            return results

        results = self.search(queries, k, reduce)
        if "novelty" in details:
            results["novelty"] = self.novelty(results.pop("remoteness"))
        return results

    def novelty(self, remoteness: Floats) -> Floats:
        """The share of training rows that lie closer than this to their own neighbours."""
        return np.searchsorted(self.own_remoteness, remoteness * (1 - TIE)) / len(
            self.own_remoteness
        )

    def predict_grid(
        self, queries: Points | Ints, ks: Sequence[int], weights: Sequence[str]
    ) -> Results:
        """One search for many settings: a column per k, in rising order, and then per weighting.

        Two classes also give `positive`, the second one's share.
        """

        def reduce(neighbours: Neighbours) -> Results:
            weightings = [entry_weights(neighbours, name) for name in weights]
            if not self.voter.targets.class_count:
                return {"prediction": np.array([*self.voter.means(neighbours, ks, weightings)]).T}
            predictions, positives = [], []
            for tally in self.voter.tallies(neighbours, ks, weightings):
                predictions.append(tally.prediction.astype(np.int16))
                if self.voter.targets.class_count == 2:
                    positives.append(tally.votes[1] / (tally.votes[0] + tally.votes[1]))
            results = {"prediction": np.array(predictions).T}
            return results | {"positive": np.array(positives).T} if positives else results

        return self.search(queries, ks[-1], reduce)

    @property
    def novelty_k(self) -> int:
        """A row's remoteness is its mean distance to this many neighbours."""
        return max(min(self.settings.k, len(self.index.points) - 1), 1)

    @cached_property
    def own_remoteness(self) -> Floats:
        """Training rows' mean distances to their own neighbours, sorted."""
        size = len(self.index.points)
        if size == 1:
            return np.zeros(1)
        count = min(size, MOST_REFERENCE_ROWS)
        # Even steps through an order that the values alone decide.
        rows = np.argsort(self.index.copies.fingerprint)[np.arange(count) * size // count]
        return np.sort(self.remoteness(rows))

    def remoteness(self, rows: Ints) -> Floats:
        """Of these training rows, each leaving itself out."""
        k = self.novelty_k
        return self.search(rows, k, lambda near: {"mean": near.mean_distance(k)})["mean"]

    @property
    def copied_share(self) -> float:
        """The share of training rows that have a copy among the others."""
        return 1 - np.count_nonzero(self.index.copies.count == 1) / len(self.index.points)
