"""Rows that lie far from the others."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Floats
from knncli.core.diagnostics.check import RowCheck
from knncli.core.diagnostics.near_duplicates import Surroundings
from knncli.core.search.searcher import Searcher

NEIGHBOURS = 5
OUTLYING = 4.0  # times the remoteness that 90% of distinct rows stay within
NOVEL = 0.99  # the novelty above which a new row counts as novel


@dataclass(frozen=True)
class Outliers(RowCheck):
    scores: Floats


def find_outliers(searcher: Searcher, around: Surroundings) -> Outliers:
    """Remoteness in units of the usual among distinct rows, which copies cannot drag to zero."""
    groups, k = searcher.index.duplicates, min(NEIGHBOURS, len(searcher) - 1)
    distances = around.distances[:, :k]
    # A row's own copies take the first places, and then each neighbour's in turn.
    sizes = np.column_stack([groups.count[groups.distinct] - 1, groups.count[around.rows[:, :k]]])
    places = np.diff(np.cumsum(sizes, axis=1).clip(max=k), axis=1)
    remoteness = (places * distances).sum(axis=1) / k
    usual = np.quantile(distances.mean(axis=1), 0.9, method="lower") if distances.size else 0
    scores = remoteness[np.searchsorted(groups.distinct, groups.first)] / (usual or 1)
    return Outliers("outlier", scores > OUTLYING, scores)


def novel_rows(scores: Floats) -> Outliers:
    return Outliers("novel", scores > NOVEL, scores)
