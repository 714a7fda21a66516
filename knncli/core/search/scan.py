"""A handful of queries, measured exactly against every row, with nothing to build first."""

import numpy as np

from knncli.core.arrays import CHUNK, Floats, Ints, Points, row_spans, spans
from knncli.core.search.decide import Neighbours, decide
from knncli.core.search.distances import TIE, Distance
from knncli.core.search.duplicates import find_duplicates
from knncli.core.threads import parallel_map


def scan(points: Points, distance: Distance, queries: Points, k: int) -> Neighbours:
    found = [_within_kth(points, distance, queries[one], k) for one in spans(len(queries), 1)]
    row, measured = (np.concatenate(part) for part in zip(*found, strict=True))
    query = np.repeat(np.arange(len(queries)), [len(rows) for rows, _ in found])
    duplicates = find_duplicates(points, among=np.unique(row))
    named = duplicates.count[row] > 0
    return decide(len(queries), query[named], row[named], measured[named], duplicates, None)


def _within_kth(points: Points, distance: Distance, query: Points, k: int) -> tuple[Ints, Floats]:
    distances = np.empty(len(points))
    # Equal shapes subtract faster than a short row that is broadcast.
    repeated = query[np.zeros(min(len(points), max(2 * CHUNK // points.width, 1)), np.intp)]

    def measure(span: slice) -> None:
        for part in spans(span.stop - span.start, len(repeated)):
            rows = points[span][part]
            distances[span][part] = distance.between(rows, repeated[: len(rows)])

    parallel_map(measure, row_spans(len(points), points.width, 1 << 21))
    near = np.flatnonzero(distances <= np.partition(distances, k - 1)[k - 1] * (1 + 2 * TIE))
    return near, distances[near]
