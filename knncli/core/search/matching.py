"""List each query's nearest rows, among only those that are in its group."""

from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Floats, Ints, Points, group_order, offsets, ranges, run_starts, spans
from knncli.core.search.decide import Nearest
from knncli.core.search.distances import TIE
from knncli.core.search.searcher import Queries, Searcher
from knncli.core.search.shortlist import MOST_PAIRS

MOST_COMPARED = 200  # rows in a group whose pairs are all measured


class Listed(NamedTuple):
    """Pairs, in order of query and then of rank."""

    query: Ints
    rank: Ints  # from 0
    row: Ints
    distance: Floats

    @classmethod
    def of(cls, nearest: Nearest) -> Listed:
        size, k = nearest.rows.shape
        return cls(
            np.arange(size).repeat(k),
            np.tile(np.arange(k), size),
            nearest.rows.ravel(),
            nearest.distances.ravel(),
        )

    def only(self, pairs: Ints) -> Listed:
        return Listed(self.query[pairs], self.rank[pairs], self.row[pairs], self.distance[pairs])


class Matcher:
    def __init__(self, searcher: Searcher, groups: Ints) -> None:
        self._searcher, self._sizes = searcher, np.bincount(groups)
        self._members, self._starts = group_order(groups, len(self._sizes)), offsets(self._sizes)
        self._large: dict[int, Searcher] = {}

    def nearest(self, queries: Queries, groups: Ints, k: int) -> Listed:
        """A query in a negative group has no neighbour, and one in a small group fewer than k."""
        sizes = np.where(groups < 0, 0, self._sizes[groups])
        is_large = sizes > max(MOST_COMPARED, k)
        small, parts = np.flatnonzero(~is_large), []
        for span in spans(max(len(small), 1), MOST_PAIRS // int(sizes[small].max(initial=1))):
            asked = small[span]
            found = self._compared(queries[asked], groups[asked], sizes[asked], k)
            parts.append(found._replace(query=asked[found.query]))
        for group in np.unique(groups[is_large]).tolist():
            asked, rows = (
                np.flatnonzero(groups == group),
                self._members[self._starts[group] :][: self._sizes[group]],
            )
            own = (
                queries[asked] if isinstance(queries, Points) else rows.searchsorted(queries[asked])
            )
            found = Listed.of(self._among(group, rows).nearest(own, k))
            parts.append(found._replace(query=asked[found.query], row=rows[found.row]))
        every = Listed(*map(np.concatenate, zip(*parts, strict=True)))
        return every.only(np.argsort(every.query, stable=True))

    def _among(self, group: int, rows: Ints) -> Searcher:
        if group not in self._large:
            whole = self._searcher
            self._large[group] = Searcher(
                whole.points[rows], whole.pipeline, whole.distance.metric, whole.distance.p
            )
        return self._large[group]

    def _compared(self, queries: Queries, groups: Ints, sizes: Ints, k: int) -> Listed:
        searcher = self._searcher
        query, row = (
            np.arange(len(sizes)).repeat(sizes),
            self._members[ranges(self._starts[groups], sizes)],
        )
        if not isinstance(queries, Points):
            is_other = row != queries[query]
            query, row, queries = query[is_other], row[is_other], searcher.points[queries]
        distance = searcher.distance.of_pairs(
            searcher.index.points, row, searcher.transform(queries), query
        )
        order = np.lexsort((distance, query))
        row, distance, begins = row[order], distance[order], run_starts(query)
        begins[1:] |= distance[1:] * (1 - TIE) > distance[:-1]
        order = np.lexsort((row, np.cumsum(begins)))  # among tied rows the earliest comes first
        rank = np.arange(len(query)) - query.searchsorted(query)
        return Listed(query, rank, row[order], distance[order]).only(np.flatnonzero(rank < k))
