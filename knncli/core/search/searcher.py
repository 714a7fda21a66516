"""Find the training rows nearest to new ones. Nothing here knows of targets."""

from typing import Any

import numpy as np

from knncli.core.arrays import Ints, Points
from knncli.core.search.decide import Nearest
from knncli.core.search.distances import Distance
from knncli.core.search.index import Index, Reducer, Result
from knncli.core.transforms.pipeline import Pipeline
from knncli.errors import KnnError, counted

Queries = Points | Ints  # new rows, or training rows by number, which then leave themselves out


def require_rows(k: int, rows: int, holder: str = "the training set") -> None:
    if k > rows:
        raise KnnError(f"k is {k}, but {holder} has only {counted(rows, 'row')}. Use a smaller k.")


class Searcher:
    def __init__(self, points: Points, pipeline: Pipeline, metric: str, p: float) -> None:
        self.points, self.pipeline = points, pipeline
        rows, scale = pipeline.transform(points), pipeline.final_scale
        scales = scale.scales if scale else np.ones(rows.numbers.shape[1])
        self.distance = Distance(metric, p, scales, pipeline.mismatch)
        self.index = Index(rows, self.distance)

    def __len__(self) -> int:
        return len(self.points)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle without the index, which is quick to build again."""
        return Searcher, (self.points, self.pipeline, self.distance.metric, self.distance.p)

    def among(self, rows: Ints) -> "Searcher":
        return Searcher(self.points[rows], self.pipeline, self.distance.metric, self.distance.p)

    def transform(self, queries: Points) -> Points:
        return self.pipeline.transform(queries, are_queries=True)

    def search(self, queries: Queries, k: int, reduce: Reducer[Result]) -> Result:
        if isinstance(queries, Points):
            return self.index.search(self.transform(queries), k, reduce)
        return self.index.search_own(self.transform(self.points[queries]), queries, k, reduce)

    def nearest(self, queries: Queries, k: int) -> Nearest:
        return self.search(queries, k, lambda neighbours: neighbours.nearest_rows(k))

    @property
    def duplicated_share(self) -> float:
        """The share of training rows that have a copy among the others."""
        return 1 - np.count_nonzero(self.index.duplicates.count == 1) / len(self)
