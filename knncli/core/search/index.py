"""Run queries through a shortlist and the decide stage, in blocks, on threads."""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import cast

import numpy as np

from knncli.core.arrays import (
    Array,
    Floats,
    Ints,
    Points,
    group_order,
    row_spans,
    spans,
    spread_sample,
)
from knncli.core.search import plan
from knncli.core.search.coordinates import SearchCoordinates
from knncli.core.search.decide import Blurred, Neighbours, Pool, decide, with_pools
from knncli.core.search.distances import TIE, Distance
from knncli.core.search.duplicates import Duplicates, find_duplicates
from knncli.core.search.far import FarPools
from knncli.core.search.join import SelfJoin
from knncli.core.search.kernels.base import Rows
from knncli.core.search.pools import LevelPools, Pooled
from knncli.core.search.scan import scan
from knncli.core.search.shortlist import MOST_PAIRS, Crowded, Shortlist, refuse_crowd
from knncli.core.threads import once, parallel_map, single_threaded_blas, thread_count

POOLED_BLOCK = 4096  # queries
VOTED_BLOCK = 4096  # in a smaller one, NumPy's calls are too short for threads to share
DECIDING = 100  # nanoseconds per neighbour
LEAST_THREAD_WORK = 3e6  # nanoseconds; with less, threads only wait for each other
# An array with one leading entry per query, or a named tuple of such arrays.
type Arrays = Array | tuple[Array, ...]
type Reducer[Result] = Callable[[Neighbours], Result]


def each_array[Result: Arrays](result: Result, change: Callable[[Array], Array]) -> Result:
    if isinstance(result, tuple):
        return cast(Result, type(result)(*map(change, result)))
    return cast(Result, change(result))


class _Collector[Result: Arrays]:
    """Gathers the results of blocks of queries, from any thread, into one for all of them."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self.result: Result

    def put(self, block: Ints, part: Result) -> None:
        with self._lock:
            if not hasattr(self, "result"):
                self.result = each_array(
                    part, lambda values: np.empty((self._size, *values.shape[1:]), values.dtype)
                )
        pairs = (
            zip(self.result, part, strict=True)
            if isinstance(part, tuple)
            else [(self.result, part)]
        )
        for whole, values in pairs:
            if values.size:
                cast(Array, whole)[block] = values


class Index:
    """The training rows, ready to be searched. What a search needs is built when first asked."""

    def __init__(self, points: Points, distance: Distance) -> None:
        self.points = points
        self.distance = distance
        self._has_copies = True
        self._queries_so_far = 0  # only steers the plan, so a lost update does no harm

    @once
    def duplicates(self) -> Duplicates:
        return find_duplicates(self.points)

    def without_copies(self) -> Index:
        """A view that shares what has been built. Its entries cannot list their rows."""
        other, groups = Index(self.points, self.distance), self.duplicates
        ones = Duplicates(
            groups.first, np.minimum(groups.count, 1), groups.distinct, groups.fingerprint
        )
        vars(other).update(duplicates=ones, _space=self._space, _planner=self._planner)
        other._has_copies = False
        other._queries_so_far = self._queries_so_far + plan.MOST_SCANNED  # a scan counts copies
        return other

    def search[Result: Arrays](self, queries: Points, k: int, reduce: Reducer[Result]) -> Result:
        """Reduce each query's neighbours as soon as they are found, so that none pile up."""
        if not len(queries):  # one stand-in query gives the results their shapes
            return each_array(self.search(self.points[:1], k, reduce), lambda values: values[:0])
        same = find_duplicates(queries)
        if not same.any:
            return self.search_each(queries, k, lambda near, _: reduce(near))
        results = self.search_each(queries[same.distinct], k, lambda near, _: reduce(near))
        position = same.position
        return each_array(results, lambda values: values.take(position, axis=0))

    @once
    def _space(self) -> SearchCoordinates:
        return SearchCoordinates(self.points, self.distance)

    @once
    def _planner(self) -> plan.Planner:
        points, space = self.points, self._space
        width = points.numbers.shape[1]
        rows = Rows(
            len(points), width, lambda rows: space.transform(points[rows]).numbers, points.codes
        )
        return plan.Planner(
            space, rows.reordered(self.duplicates.distinct) if self.duplicates.any else rows
        )

    def search_each[Result: Arrays](
        self,
        queries: Points,
        k: int,
        reduce: Callable[[Neighbours, Ints], Result],
        left_out: Ints | None = None,
    ) -> Result:
        """`reduce` is also told which queries it has. Each may leave out one training row."""
        collector: _Collector[Result] = _Collector(len(queries))

        def own(block: Ints) -> Ints | None:
            return None if left_out is None else left_out[block]

        def run(whole: Ints, attempt: Callable[[Ints], None]) -> None:
            waiting = [whole]
            while waiting:
                try:
                    attempt(block := waiting.pop())
                except Crowded:
                    waiting += np.array_split(block, 2)

        def by_pool(pooled: Pooled, places: Ints) -> None:
            block = (part := pooled.part(places)).asked
            with suppress(Blurred):
                collector.put(block, reduce(self._pooled(queries[block], part, own(block)), block))
                is_open[block] = False

        def by_shortlist(block: Ints) -> None:
            if scanning:
                near = scan(self.points, self.distance, queries[block], k)
            else:
                near = self._neighbours(queries[block], k, own(block), join)
            collector.put(block, reduce(near, block))

        is_open = np.ones(len(queries), bool)
        with single_threaded_blas():
            for pooled in self._pools_of(queries, k, whole=left_out is None and self._has_copies):
                places = (
                    np.arange(len(pooled.asked))[span]
                    for span in spans(len(pooled.asked), POOLED_BLOCK)
                )
                parallel_map(partial(run, attempt=partial(by_pool, pooled)), places)
            if len(rest := np.flatnonzero(is_open)):
                self._queries_so_far += len(rest)
                scanning = self._queries_so_far <= plan.MOST_SCANNED and left_out is None
                open_queries = queries if is_open.all() else queries[rest]
                blocks = (
                    [rest] if scanning else [rest[one] for one in self._blocks(open_queries, k)]
                )
                join = None if left_out is None else self._join(queries, k, left_out)
                parallel_map(partial(run, attempt=by_shortlist), blocks)
        return collector.result

    @once
    def _level_pools(self) -> LevelPools | None:
        many = LevelPools.blurred(self.points, self.distance)
        return (
            None
            if many is None
            else LevelPools(self.points, self.distance, self.duplicates.distinct, many)
        )

    @once
    def _far_pools(self) -> FarPools:
        return FarPools(self.points, self.distance, self._space)

    def _pools_of(self, queries: Points, k: int, *, whole: bool) -> Iterator[Pooled]:
        """`whole` says that every training row counts."""
        rest = np.arange(len(queries))
        if self._level_pools:
            yield (pooled := self._level_pools.find(queries, k))
            queries = queries[rest := np.delete(rest, pooled.asked)]
        for pooled in self._far_pools.find(queries, k) if whole and queries.numbers.size else ():
            yield pooled._replace(asked=rest[pooled.asked])

    def _pooled(self, queries: Points, pooled: Pooled, own: Ints | None) -> Neighbours:
        def measure(query: Ints, row: Ints) -> Floats:
            return self.distance.of_pairs(self.points, row, queries, query)

        listed = decide(
            len(queries), *pooled.listed(self.duplicates, measure), self.duplicates, own
        )
        distance = pooled.distance
        if pooled.only_for:  # a pool's entry comes last, after the rows at the edge of the tie
            distance = np.maximum(distance, listed.distance[listed.stops - 1])
        pool = Pool(pooled.pools, pooled.is_exact, pooled.only_for, measure)
        return with_pools(listed, pool, pooled.pool, distance)

    def _blocks(self, queries: Points, k: int) -> list[Ints]:
        """Equal blocks of nearby queries, as many for each thread."""
        sample = self._space.transform(queries[spread_sample(len(queries), 64)])
        groups = min(k, len(self.duplicates.distinct))
        shortlist = self._planner.expect(sample, groups, self._queries_so_far)
        keys = parallel_map(
            lambda span: shortlist.locality(self._space.transform(queries[span])),
            row_spans(len(queries), queries.width + 16, 1 << 19),
        )
        order = group_order(np.concatenate(keys), len(self.points))
        most = max(1, min(MOST_PAIRS // (4 * groups), (1 << 21) // queries.width))
        size = min(
            most, shortlist.block_size * max(min(most, VOTED_BLOCK) // shortlist.block_size, 1)
        )
        work = len(queries) * (shortlist.cost + DECIDING * groups)
        shares = min(len(queries) / 32, work / LEAST_THREAD_WORK)
        threads = int(np.clip(shares, 1, thread_count()))
        return np.array_split(
            order, min(-(-len(queries) // (size * threads)) * threads, len(queries))
        )

    def _join(self, queries: Points, k: int, own: Ints) -> SelfJoin | None:
        groups = len(self.duplicates.distinct)
        are_the_rows = len(own) > 0.8 * groups and all(
            np.array_equal(queries.numbers[span], self.points.numbers[own[span]])
            for span in row_spans(len(own), queries.width)
        )
        return self._planner.self_join(min(k + 1, groups)) if are_the_rows else None

    def _neighbours(
        self, queries: Points, k: int, own: Ints | None, join: SelfJoin | None
    ) -> Neighbours:
        shortlist, placed = self._planner.shortlist, self._space.transform(queries)
        groups = min(k + (own is not None), len(self.duplicates.distinct))

        if join and own is not None:
            distinct = self.duplicates.distinct
            query, row, covered = join.pairs(distinct.searchsorted(self.duplicates.first[own]))
            row = distinct[row]
        else:
            query, row, covered = self._shortlisted(shortlist, placed, groups, None)
        distance = self.distance.of_pairs(self.points, row, queries, query)
        neighbours = decide(len(queries), query, row, distance, self.duplicates, own)
        reach = neighbours.kth_distance(k)
        wasted = np.count_nonzero(distance * (1 - TIE) > reach[query]) / len(queries) - 2 * groups

        radius = self._space.radius(reach)
        if (short := radius > covered).any():
            # The guess fell short, but the k-th distance among its rows is a sure upper bound.
            again = np.flatnonzero(short)
            new_query, new_row, _ = self._shortlisted(
                shortlist, placed[again], groups, radius[again]
            )
            new_query = again[new_query]
            new_distance = self.distance.of_pairs(self.points, new_row, queries, new_query)
            old, new = ~short[query], new_distance * (1 - 2 * TIE) <= reach[new_query]
            wasted += np.count_nonzero(~new) / len(queries)
            neighbours = decide(
                len(queries),
                np.concatenate([query[old], new_query[new]]),
                np.concatenate([row[old], new_row[new]]),
                np.concatenate([distance[old], new_distance[new]]),
                self.duplicates,
                own,
            )
        self._planner.observe(shortlist, wasted)
        return neighbours

    def _shortlisted(
        self, shortlist: Shortlist, placed: Points, groups: int, radius: Floats | None
    ) -> tuple[Ints, Ints, Floats]:
        parts, count = [], -(-len(placed) // shortlist.block_size)
        for span in spans(len(placed), -(-len(placed) // count)):
            with np.errstate(over="ignore"):
                own = shortlist.pairs(
                    placed[span], groups, None if radius is None else radius[span]
                )
            parts.append(own._replace(query=own.query + span.start) if span.start else own)
            if count > 1:  # one part alone has kept to its own limit
                refuse_crowd(sum(len(one.row) for one in parts), len(placed))
        query, row, covered = map(np.concatenate, zip(*parts, strict=True)) if count > 1 else own
        return query, self.duplicates.distinct[row] if self.duplicates.any else row, covered
