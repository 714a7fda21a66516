"""What a shortlist promises, and the candidates that one gathers."""

import math
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, offsets
from knncli.core.search.kernels.base import Kernel

MOST_PAIRS = 1 << 19  # per thread; this is what bounds memory when very many rows tie


class Crowded(Exception):  # noqa: N818 (a signal, not an error)
    """The block of queries has too many candidates and must be retried in halves."""


def refuse_crowd(pairs: int, queries: int, most: int = MOST_PAIRS) -> None:
    if pairs > most and queries > 1:
        raise Crowded


class Pairs(NamedTuple):
    query: Ints
    row: Ints
    covered: Floats  # (queries,): every row within this radius of the query is listed


class Shortlist:
    """A cheap filter in front of the decide stage.

    Its one promise is `Pairs.covered`. It may guess how far the k-th neighbour lies: the
    caller checks the guess against exact distances, and asks again if it fell short.
    """

    block_size: int  # queries per call that it works best with
    cost = math.inf  # nanoseconds per query, roughly, where known

    def locality(self, queries: Points) -> Ints:
        """A key per query, below the row count. Queries with close keys share work."""
        return np.zeros(len(queries), np.intp)

    def pairs(self, queries: Points, k: int, radius: Floats | None) -> Pairs:
        """The rows within `radius` of each query; without one, about the `k` nearest."""
        raise NotImplementedError


class Candidates:
    """The candidates of one block of queries, and the shrinking radius that admits them."""

    def __init__(self, kernel: Kernel, queries: Points, k: int, radius: Floats | None) -> None:
        self._kernel = kernel
        self._k = k
        self._found: list[tuple[Ints, Ints, Array]] = []
        self._found_count = 0
        self.queries = kernel.encode(queries)
        self.may_shrink = radius is None
        self.radius = np.full(len(queries), np.inf) if radius is None else radius
        self.limit = kernel.limit(self.queries, self.radius)

    def shrink(self, kth_value: Array) -> None:
        """Cut each radius down, knowing k rows whose values are at most this."""
        guess = self._kernel.guess_radius(self.queries, kth_value.astype(np.float64))
        self.radius = np.minimum(self.radius, guess)
        self.limit = self._kernel.limit(self.queries, self.radius)

    def admit(self, rows: Ints, who: Ints) -> None:
        """Compare rows[i] with the queries who[i], and keep the close pairs. -1 is padding."""
        limit = np.where(who < 0, -1e30, self.limit[who])
        hit, value = self._kernel.hits(self.queries, rows, who, limit)
        slot = hit // rows.shape[1]
        query, row = who.take(slot), rows.take(hit + (slot // who.shape[1] - slot) * rows.shape[1])
        real = np.flatnonzero((query | row) >= 0)
        self.add(query[real], row[real], value[real])

    def add(self, query: Ints, row: Ints, value: Array) -> None:
        self._found.append((query, row, value))
        self._found_count += len(query)
        if self._found_count > 2 * MOST_PAIRS and len(self.radius) > 1:
            self.tighten()

    def tighten(self) -> tuple[Ints, Ints]:
        """Shrink each radius to the k-th candidate so far, and return the pairs that remain."""
        if not self._found_count:
            return np.empty(0, np.intp), np.empty(0, np.intp)
        query, row, value = (np.concatenate(part) for part in zip(*self._found, strict=True))
        # A few spare candidates cost less to measure exactly than to sift.
        is_lean = len(query) * (self._kernel.width + 4) < 13 * self._k * len(self.radius)
        if self.may_shrink and not is_lean:
            self.shrink(kth_smallest(query, value, self._k, len(self.radius)))
            kept = np.flatnonzero(value <= self.limit[query])
            query, row, value = query[kept], row[kept], value[kept]
        refuse_crowd(len(query), len(self.radius))
        self._found, self._found_count = [(query, row, value)], len(query)
        return query, row


def kth_smallest(query: Ints, value: Array, k: int, size: int) -> Floats:
    """Each query's k-th smallest value, rounded up; infinity where it has fewer than k."""
    # Non-negative floats sort like their bits, so one integer sort orders query then value.
    dropped = size.bit_length()
    value_bits = (1 << (63 - dropped)) - 1
    keys = np.maximum(value, 0, dtype=np.float64).view(np.int64) >> dropped
    keys &= value_bits  # clears the sign of -0.0
    keys |= query << (63 - dropped)
    keys.sort()
    counts = np.bincount(query, minlength=size)
    kth = np.append(keys, 0).take(offsets(counts) + (k - 1), mode="clip") & value_bits
    values: Floats = np.where(counts >= k, ((kth + 1) << dropped).view(np.float64), np.inf)
    return values
