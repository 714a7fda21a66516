"""Rows grouped by their categories, which alone rule out most of a mixed table.

A row's *signature* is its set of levels. One sweep over bytes gives each signature's cost, which
is the categories' part of the powered distance, rounded down. Only the rows of cheap signatures
then have their numbers compared: first the k cheapest, which gives a radius, and then all those
whose cost is within it.

With d columns at float32's unit roundoff u, a distance r to the query q errs by at most
(d + 8)u(r + 2|q|), as in kernels/columns.py.
"""

from typing import NamedTuple

import numpy as np

from knncli.core.arrays import (
    Array,
    Floats,
    Ints,
    Points,
    any_in_row,
    group_order,
    ranges,
    row_spans,
    spans,
)
from knncli.core.search.coordinates import LARGEST_RADIUS, SearchCoordinates
from knncli.core.search.duplicates import find_duplicates
from knncli.core.search.kernels.base import Rows
from knncli.core.search.kernels.levels import LevelCosts
from knncli.core.search.shortlist import MOST_PAIRS, Pairs, Shortlist, kth_smallest, refuse_crowd

TILE = 1 << 20  # costs at once
MOST_FOLDED = 32  # signatures in a group


class _Hits(NamedTuple):
    """Pairs of signatures, in order of the query's and then of cost."""

    asked: Ints
    keys: Ints  # 256 × the query's signature, plus the cost
    found: Ints


class Signatures(Shortlist):
    block_size = 4096

    def __init__(self, space: SearchCoordinates, rows: Rows) -> None:
        groups = find_duplicates(Points(np.empty((rows.size, 0)), rows.codes))
        self._order, starts = groups.members
        self._starts, self._sizes = starts[groups.distinct], groups.count[groups.distinct]
        # Copies of the last signature fill the groups that a sweep takes minima of.
        padded = np.pad(groups.distinct, (0, -len(groups.distinct) % MOST_FOLDED), "edge")
        self._costs = LevelCosts(rows.codes[padded], space.mismatch**space.power)
        self._keys = np.sort(self._costs.sort_keys(rows.codes[groups.distinct]))
        self._numbers = rows.numbers(self._order).astype(np.float32)
        self._power, self._error = space.power, (rows.width + 8) * 2.0**-23
        self._pair_cost = 8 + 0.6 * rows.width if rows.width else 4

    def locality(self, queries: Points) -> Ints:
        return self._keys.searchsorted(self._costs.sort_keys(queries.codes)).clip(
            max=len(self._order) - 1
        )

    def probe(self, queries: Points, k: int) -> None:
        """Set `cost` from a few sample queries."""
        listed, pairs = self._search(queries[: max(1, MOST_PAIRS // len(self._order))], k, None)
        self.cost = 300 + self._costs.cost * len(self._sizes) + self._pair_cost * pairs
        # Uneven costs are rounded down, which lists rows that are then measured in vain.
        self.cost += 150 * max(len(listed.row) / len(listed.covered) - 4 * k, 0)
        self.block_size = int(np.clip(MOST_PAIRS / 1.5 / pairs, 64, self.block_size))

    def pairs(self, queries: Points, k: int, radius: Floats | None) -> Pairs:
        return self._search(queries, k, radius)[0]

    def _search(self, queries: Points, k: int, radius: Floats | None) -> tuple[Pairs, float]:
        """Also gives the pairs that were measured, per query."""
        size, numbers = len(queries), queries.numbers.astype(np.float32)
        begins = np.append(True, any_in_row(queries.codes[1:] != queries.codes[:-1]))
        codes, own = queries.codes[begins], np.cumsum(begins) - 1
        sizes = 2 * np.abs(queries.numbers) @ np.ones(numbers.shape[1])
        shortfall = self._costs.shortfall(codes)[own]

        def widened(length: Floats) -> Floats:
            wider: Floats = length + self._error * (length + sizes) + 1e-18
            return wider

        def limit_of(length: Floats) -> Floats:
            return widened(np.minimum(length, 10 * LARGEST_RADIUS)) ** self._power

        def radius_of(kth: Floats) -> Floats:
            return widened((kth + shortfall) ** (1 / self._power))

        done, swept, parts, covered = np.full(size, -1), np.full(len(codes), -1), [], radius
        if covered is None:
            hits = self._sweep(codes, np.arange(len(codes)), swept, k, guessing=True)
            done = self._least_cost_of(hits, k)[own]
            parts.append(self._measured(numbers, hits, own, np.full(size, -1), done))
            covered = radius_of(
                _kth_in_runs(parts[0][0], parts[0][2], k, size)
                if numbers.size
                else done * self._costs.step
            )
        wanted = np.minimum(limit_of(covered) / self._costs.step, 254).astype(np.intp)
        if radius is None:
            known = np.clip(swept[own], done, np.maximum(wanted, done))
            parts.append(self._measured(numbers, hits, own, done, known))
            done = known
        if len(further := np.flatnonzero(wanted > done)):
            np.maximum.at(swept, own[further], wanted[further])
            hits = self._sweep(codes, np.unique(own[further]), swept, k, guessing=False)
            parts.append(self._measured(numbers, hits, own, done, wanted))

        measured, limit = sum(len(part[0]) for part in parts), limit_of(covered)
        kept = [
            [one[near] for one in part]
            for part in parts
            for near in [np.flatnonzero(part[2] <= limit[part[0]])]
        ]
        query, row, value = map(np.concatenate, zip(*kept, strict=True))
        if radius is None and len(query) > 1.6 * k * size and numbers.size:
            covered = np.minimum(covered, radius_of(kth_smallest(query, value, k, size)))
            near = np.flatnonzero(value <= limit_of(covered)[query])
            query, row = query[near], row[near]
        refuse_crowd(len(query), size)
        return Pairs(query, self._order[row], covered), measured / size

    def _sweep(self, codes: Array, asked: Ints, limits: Ints, k: int, *, guessing: bool) -> _Hits:
        """The signatures within each limit. If `guessing`, the limits are first set to hold k."""
        count, found, total = len(self._sizes), [], 0
        encoded, width = self._costs.encode(codes[asked]), count + -count % MOST_FOLDED
        # A larger group leaves fewer minima to sift, but more costs to look at again.
        fold = 2 ** int(np.clip(np.log2(count / (20 * k)) / 2, 0, np.log2(MOST_FOLDED)))
        stride = width // fold
        # Costs that are rounded down would otherwise always call for a second sweep.
        spare = (self._costs.shortfall(codes[asked]) / self._costs.step).astype(np.intp)
        for span in spans(len(asked), TILE // width):
            tile = self._costs.tile(encoded, span)
            tile[:, count:] = 255
            minima = np.minimum.reduce(tile.reshape(-1, fold, stride), axis=1) if fold > 1 else tile
            if guessing:
                limits[asked[span]] = np.minimum(_kth_bound(minima, k) + spare[span], 254)
            limit = limits[asked[span]].astype(np.uint8)
            group = np.flatnonzero(minima <= limit[:, None])
            line = group // stride
            cell = (group + line * (width - stride)) + np.arange(0, width, stride)[:, None]
            cost = tile.take(cell)
            hit = np.flatnonzero(cost <= limit[line])
            found.append((cell.take(hit) + span.start * width, cost.take(hit)))
            refuse_crowd(total := total + len(hit), len(asked), 2 * MOST_PAIRS)
        cell, cost = map(np.concatenate, zip(*found, strict=True))
        place = cell // width
        keys, signature = asked[place] * 256 + cost, cell - place * width
        order = group_order(keys, 256 * len(codes))
        return _Hits(asked, keys[order], signature[order])

    def _least_cost_of(self, hits: _Hits, k: int) -> Ints:
        """For each signature that was asked about, the cost within which k rows lie."""
        before = np.append(0, np.cumsum(self._sizes[hits.found]))
        first = hits.keys.searchsorted(hits.asked * 256)
        costs: Ints = hits.keys[before.searchsorted(before[first] + k) - 1] & 255
        return costs

    def _measured(
        self, numbers: Array, hits: _Hits, own: Ints, above: Ints, most: Ints
    ) -> tuple[Ints, Ints, Array]:
        """Each query with the rows whose cost is in its range, and their powered distances."""
        asking = np.flatnonzero(most > above)
        start, stop = (
            hits.keys.searchsorted(own[asking] * 256 + one[asking], "right")
            for one in (above, most)
        )
        refuse_crowd(int((stop - start).sum()), len(numbers), 2 * MOST_PAIRS)
        hit, query = ranges(start, stop - start), asking.repeat(stop - start)
        row, value = hits.found[hit], ((hits.keys[hit] & 255) * self._costs.step).astype(np.float32)
        if len(self._sizes) < len(self._order):
            sizes = self._sizes[row]
            refuse_crowd(int(sizes.sum()), len(numbers), 2 * MOST_PAIRS)
            row, query, value = (
                ranges(self._starts[row], sizes),
                query.repeat(sizes),
                value.repeat(sizes),
            )
        ones = np.ones(numbers.shape[1], np.float32)
        for span in row_spans(len(row) * bool(len(ones)), len(ones)):
            terms = self._numbers.take(row[span], axis=0)
            terms -= numbers.take(query[span], axis=0)
            value[span] += (np.square if self._power == 2 else np.abs)(terms, out=terms) @ ones
        return query, row, value


def _kth_bound(tile: Array, k: int) -> Array:
    """A cost that k signatures in each line are within, from the minima of groups of them."""
    if tile.shape[1] < k:
        return np.full(len(tile), 254)
    while (half := tile.shape[1] // 2) >= max(8 * k, 32):
        tile = np.minimum(tile[:, :half], tile[:, half : 2 * half])
    bound: Array = np.partition(tile.astype(np.int32), k - 1)[:, k - 1].clip(max=254)
    return bound


def _kth_in_runs(query: Ints, value: Array, k: int, size: int) -> Floats:
    """The same for values in order of query, of which each has at least k."""
    edges = query.searchsorted(np.arange(size + 1))
    cuts = edges[:-1, None] + np.diff(edges)[:, None] * np.arange(3 * k + 2) // (3 * k + 1)
    minima = np.minimum.reduceat(value, cuts[:, :-1].ravel()).reshape(size, -1)
    minima[cuts[:, :-1] == cuts[:, 1:]] = np.inf
    minima.sort()
    return minima[:, k - 1].astype(np.float64)
