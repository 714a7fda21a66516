"""Run queries through a shortlist and the decide stage, in blocks, on threads."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, group_order, row_spans, spread_sample
from knncli.core.copies import Copies, find_copies
from knncli.core.metrics import TIE, Distance
from knncli.core.search import plan
from knncli.core.search.decide import Neighbours, decide
from knncli.core.search.frame import Frame
from knncli.core.search.kernels.base import Rows
from knncli.core.search.scan import scan
from knncli.core.search.shortlist import MOST_PAIRS, Crowded, Shortlist
from knncli.core.threads import parallel_map, single_threaded_blas, thread_count

Results = dict[str, Array]  # arrays with one leading entry per query
Reducer = Callable[[Neighbours], Results]


class Index:
    """The training rows, ready to be searched. What a search needs is built when first asked."""

    def __init__(self, points: Points, distance: Distance) -> None:
        self.points = points
        self.distance = distance
        self._queries_so_far = 0

    @cached_property
    def copies(self) -> Copies:
        return find_copies(self.points)

    def search(self, queries: Points, k: int, reduce: Reducer) -> Results:
        """Reduce each query's neighbours as soon as they are found, so that none pile up."""
        if not len(queries):  # one stand-in query gives the results their shapes
            return {
                name: values[:0] for name, values in self.search(self.points[:1], k, reduce).items()
            }
        same = find_copies(queries)
        if not same.any:
            return self._search(queries, k, reduce, None)
        results = self._search(queries[same.distinct], k, reduce, None)
        position = (np.cumsum(same.count > 0) - 1)[same.first]
        return {name: values.take(position, axis=0) for name, values in results.items()}

    def search_own(self, queries: Points, rows: Ints, k: int, reduce: Reducer) -> Results:
        """Search for queries that are these training rows, each without itself. Copies stay."""
        return self._search(queries, k, reduce, rows)

    @cached_property
    def _frame(self) -> Frame:
        return Frame(self.points, self.distance)

    @cached_property
    def _planner(self) -> plan.Planner:
        points, frame = self.points, self._frame
        width = points.numbers.shape[1]
        rows = Rows(
            len(points), width, lambda rows: frame.place(points[rows]).numbers, points.codes
        )
        return plan.Planner(
            frame, rows.reordered(self.copies.distinct) if self.copies.any else rows
        )

    def _search(self, queries: Points, k: int, reduce: Reducer, left_out: Ints | None) -> Results:
        self._queries_so_far += len(queries)
        scanning = self._queries_so_far <= plan.MOST_SCANNED and left_out is None
        results: Results = {}

        def attempt(block: Ints) -> Results:
            if scanning:
                return reduce(scan(self.points, self.distance, queries[block], k))
            own = None if left_out is None else left_out[block]
            return reduce(self._neighbours(queries[block], k, own))

        def run(whole_block: Ints) -> None:
            waiting = [whole_block]
            while waiting:
                block = waiting.pop()
                try:
                    reduced = attempt(block)
                except Crowded:
                    waiting += np.array_split(block, 2)
                    continue
                for name, values in reduced.items():
                    whole = np.empty((len(queries), *values.shape[1:]), values.dtype)
                    results.setdefault(name, whole)[block] = values

        with single_threaded_blas():
            parallel_map(run, [np.arange(len(queries))] if scanning else self._blocks(queries, k))
        return results

    def _blocks(self, queries: Points, k: int) -> list[Ints]:
        """Equal blocks of nearby queries, as many for each thread."""
        sample = self._frame.place(queries[spread_sample(len(queries), 64)])
        groups = min(k, len(self.copies.distinct))
        shortlist = self._planner.expect(sample, groups, self._queries_so_far)
        keys = parallel_map(
            lambda span: shortlist.locality(self._frame.place(queries[span])),
            row_spans(len(queries), queries.width + 16, 1 << 19),
        )
        order = group_order(np.concatenate(keys), len(self.points))
        size = max(
            1, min(shortlist.block_size, MOST_PAIRS // (4 * groups), (1 << 21) // queries.width)
        )
        threads = min(thread_count(), max(1, len(queries) // 32))
        return np.array_split(
            order, min(-(-len(queries) // (size * threads)) * threads, len(queries))
        )

    def _neighbours(self, queries: Points, k: int, own: Ints | None) -> Neighbours:
        shortlist, placed = self._planner.shortlist, self._frame.place(queries)
        groups = min(k + (own is not None), len(self.copies.distinct))

        query, row, covered = self._shortlisted(shortlist, placed, groups, None)
        distance = self.distance.of_pairs(self.points, row, queries, query)
        neighbours = decide(len(queries), query, row, distance, self.copies, own)
        reach = neighbours.kth_distance(k)
        wasted = np.count_nonzero(distance * (1 - TIE) > reach[query]) / len(queries) - 2 * groups

        radius = self._frame.radius(reach)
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
                self.copies,
                own,
            )
        self._planner.observe(shortlist, wasted)
        return neighbours

    def _shortlisted(
        self, shortlist: Shortlist, placed: Points, groups: int, radius: Floats | None
    ) -> tuple[Ints, Ints, Floats]:
        with np.errstate(over="ignore"):
            query, row, covered = shortlist.pairs(placed, groups, radius)
        return query, self.copies.distinct[row] if self.copies.any else row, covered
