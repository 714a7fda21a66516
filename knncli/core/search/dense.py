"""Every query against every row, keeping all the values. It suits a k that is large for the table.

A flat sweep would then reopen most of its groups. Here the group minima only bound the k-th
distance, and the rows within that bound are read off the values that are still in the cache.
"""

import numpy as np

from knncli.core.arrays import Floats, Points, spans
from knncli.core.search.kernels.base import Kernel
from knncli.core.search.shortlist import Pairs, Shortlist, refuse_crowd

TILE = 1 << 19  # values at once
GROUPS_PER_NEIGHBOUR = 8  # so that few of the k nearest share a group, and the bound is tight


class Dense(Shortlist):
    block_size = 2048

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.cost = kernel.cost * kernel.size

    def pairs(self, queries: Points, k: int, radius: Floats | None) -> Pairs:
        kernel, count = self._kernel, 0
        group = max(kernel.size // (GROUPS_PER_NEIGHBOUR * k), 1)
        covered = np.empty(len(queries)) if radius is None else radius
        found = []
        for span in spans(len(queries), TILE // kernel.size):
            encoded, size = kernel.encode(queries[span]), span.stop - span.start
            values = kernel.values(encoded, slice(0, kernel.size), np.arange(size)[None])[0]
            if radius is None:
                grouped = values[:, : kernel.size // group * group].reshape(size, group, -1)
                minima = np.minimum.reduce(grouped, axis=1)
                minima.partition(k - 1)
                covered[span] = kernel.guess_radius(encoded, minima[:, k - 1].astype(np.float64))
            limit = kernel.comparable(kernel.limit(encoded, covered[span]), values)
            found.append(np.flatnonzero(values <= limit[:, None]) + span.start * kernel.size)
            refuse_crowd(count := count + len(found[-1]), len(queries))
        cells = np.concatenate(found)
        query = cells // kernel.size
        return Pairs(query, cells - query * kernel.size, covered)
