"""Find the training rows nearest to new ones. Nothing here knows of targets."""

from collections.abc import Callable
from typing import Any

import numpy as np

from knncli.core.arrays import Ints, Points
from knncli.core.search.decide import Nearest, Neighbours
from knncli.core.search.distances import Distance
from knncli.core.search.index import Arrays, Index, Reducer
from knncli.core.threads import once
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

    @once
    def distinct(self) -> Searcher:
        """The same search, but equal rows count as one."""
        other = object.__new__(Searcher)
        other.points, other.pipeline, other.distance = self.points, self.pipeline, self.distance
        other.index = self.index.without_copies()
        return other

    def transform(self, queries: Points) -> Points:
        return self.pipeline.transform(queries, are_queries=True)

    def search[Result: Arrays](self, queries: Queries, k: int, reduce: Reducer[Result]) -> Result:
        if isinstance(queries, Points):
            return self.index.search(self.transform(queries), k, reduce)
        return self.search_each(queries, k, lambda near, _: reduce(near))

    def search_each[Result: Arrays](
        self,
        queries: Queries,
        k: int,
        reduce: Callable[[Neighbours, Ints], Result],
        left_out: Ints | None = None,
    ) -> Result:
        """`reduce` is also told which queries it has. `left_out` is for altered training rows."""
        if not isinstance(queries, Points):
            left_out = queries
            queries = self.points[left_out]
        return self.index.search_each(self.transform(queries), k, reduce, left_out)

    def even_sample(self, most: int) -> Ints:
        """Training rows, at even steps through an order that their values alone decide."""
        count = min(len(self), most)
        return np.argsort(self.index.duplicates.fingerprint)[np.arange(count) * len(self) // count]

    @once
    def typical_gap(self) -> float:
        """How much further a row's ten nearest neighbours are, on average, than its nearest."""
        if (k := min(10, len(self) - 1)) < 2:
            return 1.0
        distances = self.nearest(self.even_sample(500), k).distances
        with np.errstate(invalid="ignore", over="ignore"):
            gap = float(np.mean(np.sort(distances) - distances.min(axis=1, keepdims=True)))
        return gap if 0 < gap < np.inf else 1.0

    def nearest(self, queries: Queries, k: int) -> Nearest:
        return self.search(queries, k, lambda neighbours: neighbours.nearest_rows(k))

    @property
    def duplicated_share(self) -> float:
        """The share of training rows that have a copy among the others."""
        return 1 - np.count_nonzero(self.index.duplicates.count == 1) / len(self)
