"""How far rows lie from the training rows, measured against those rows' own spacing."""

import numpy as np

from knncli.core.arrays import Floats
from knncli.core.search.distances import TIE
from knncli.core.search.searcher import Queries, Searcher
from knncli.core.threads import once

MOST_REFERENCE_ROWS = 20_000


class Novelty:
    def __init__(self, searcher: Searcher, k: int) -> None:
        self.searcher = searcher
        self.k = max(min(k, len(searcher) - 1), 1)

    def remoteness(self, queries: Queries) -> Floats:
        """Each one's mean distance to its k nearest rows."""
        return self.searcher.search(queries, self.k, lambda near: near.mean_distance(self.k))

    def rank(self, remoteness: Floats) -> Floats:
        """The share of training rows that lie closer than this to their own neighbours."""
        return np.searchsorted(self.reference, remoteness * (1 - TIE)) / len(self.reference)

    @once
    def reference(self) -> Floats:
        """The training rows' own remoteness, sorted."""
        if len(self.searcher) == 1:
            return np.zeros(1)
        return np.sort(self.remoteness(self.searcher.even_sample(MOST_REFERENCE_ROWS)))
