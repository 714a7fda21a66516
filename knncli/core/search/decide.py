"""The decide stage: exact distances in, neighbours and their places out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Floats, Ints, Mask, group_order, offsets, ranges, run_starts
from knncli.core.search.distances import TIE
from knncli.core.search.duplicates import Duplicates
from knncli.core.search.shortlist import refuse_crowd

NEAREST_LISTED = 32  # rows, beside a pool whose rows do not all tie with each other


class Nearest(NamedTuple):
    distances: Floats  # (queries, k)
    rows: Ints


class Pool(NamedTuple):
    """Each query's last entry stands for the rows of its pool that no other entry has."""

    pools: Duplicates
    is_exact: bool  # whether they are equally far, or only tie
    only_for: int | None  # the k whose k-th row they tie with, if not all with each other
    measure: Callable[[Ints, Ints], Floats]  # the distances of pairs of a query and a row


class Blurred(Exception):  # noqa: N818 (a signal, not an error)
    """The block must be searched again without pools, since tied distances are not enough."""


@dataclass(frozen=True)
class Neighbours:
    """A list per query, stored end to end, nearest first. An entry is a group of equal rows."""

    size: int  # queries
    query: Ints
    row: Ints  # the group's earliest training row
    distance: Floats
    count: Ints  # rows in the group, not counting a row that is left out
    duplicates: Duplicates
    left_out: Ints | None  # (queries,): the training row that each query may not meet
    is_grouped: bool  # whether any count may be above 1
    pool: Pool | None = None

    @cached_property
    def starts(self) -> Ints:
        return offsets(np.bincount(self.query, minlength=self.size))

    @cached_property
    def stops(self) -> Ints:
        return np.append(self.starts[1:], len(self.query))

    @cached_property
    def _rows_before(self) -> Ints:
        """For each entry and then the end: the rows in all earlier entries, of any query."""
        return np.concatenate([[0], np.cumsum(self.count)])

    def _kth_entry(self, k: int) -> Ints:
        if not self.is_grouped:
            return self.starts + (k - 1)
        return np.searchsorted(self._rows_before, self._rows_before[self.starts] + k) - 1

    @cached_property
    def pool_members(self) -> Ints:
        """The entries that list rows of their query's pool."""
        assert self.pool is not None
        is_member = self.pool.pools.first[self.row] == self.row[self.stops - 1][self.query]
        is_member[self.stops - 1] = False
        return np.flatnonzero(is_member)

    def holds_own_row(self) -> Mask:
        """The entries that the row which their query leaves out would be in."""
        assert self.left_out is not None
        holds: Mask = self.row == self.duplicates.first[self.left_out][self.query]
        if self.pool:
            holds[self.stops - 1] = self.row[self.stops - 1] == self.pool.pools.first[self.left_out]
        return holds

    def unpooled(self, most: int) -> Neighbours:
        """With each pool's entry replaced by at least `most` of its rows, the earliest."""
        if not self.pool:
            return self
        last, size, pools = self.stops - 1, len(self.duplicates.first), self.pool.pools
        rows, starts, sizes = pools.derived(self.duplicates, self._distinct_members)
        taken = np.minimum(sizes[self.row[last]], most + 1 + last - self.starts)
        refuse_crowd(int(taken.sum()), self.size)
        added = (
            np.arange(self.size).repeat(taken) * size + rows[ranges(starts[self.row[last]], taken)]
        )
        query, row = np.divmod(
            np.union1d(np.delete(self.query * size + self.row, last), added), size
        )
        return decide(
            self.size, query, row, self.pool.measure(query, row), self.duplicates, self.left_out
        )

    def _distinct_members(self, pools: Duplicates) -> tuple[Ints, Ints, Ints]:
        rows = self.duplicates.distinct
        sizes = np.bincount(pools.first[rows], minlength=len(pools.first))
        return rows[np.argsort(pools.first[rows], stable=True)], offsets(sizes), sizes

    def kth_distance(self, k: int) -> Floats:
        """Infinite for a query that has fewer than k rows listed."""
        entry = self._kth_entry(k)
        distance: Floats = np.append(self.distance, np.inf)[np.where(entry < self.stops, entry, -1)]
        return distance

    @property
    def exact_within(self) -> Floats | None:
        """Every row nearer than this has its own entry. None if no pool hides a nearer one."""
        return self.kth_distance(NEAREST_LISTED) if self.pool and self.pool.only_for else None

    def last_places(self, k: int) -> tuple[Ints, Ints, Floats]:
        """The entries tied at each k-th distance, as start and stop, and each tied row's share.

        The entries before them hold whole places.
        """
        if self.pool and self.pool.only_for not in (None, k):
            raise Blurred
        entry, distance = self._kth_entry(k), self.distance
        kth = distance[entry]
        start = _extend(entry, self.starts, lambda at, who: distance[at] >= kth[who] * (1 - TIE))
        last = _extend(entry, self.stops - 1, lambda at, who: distance[at] * (1 - TIE) <= kth[who])
        if not self.is_grouped:
            return start, last + 1, (k - (start - self.starts)) / (last + 1 - start)
        before = self._rows_before
        places_left = k - (before[start] - before[self.starts])
        return start, last + 1, places_left / (before[last + 1] - before[start])

    def shares(self, k: int) -> Floats:
        """How much of a place each row of an entry holds."""
        start, stop, share = (values[self.query] for values in self.last_places(k))
        entry = np.arange(len(self.query))
        return np.where(entry < start, 1.0, (entry < stop) * share)

    def mean_distance(self, k: int) -> Floats:
        places = self.shares(k) * self.count
        return np.add.reduceat(np.where(places > 0, self.distance, 0) * places, self.starts) / k

    def nearest_rows(self, k: int) -> Nearest:
        """Among tied rows the earliest comes first."""
        if self.pool:
            return self._nearest_in_pools(self.pool, k)
        _, stop, _ = self.last_places(k)
        begins_tie = _tie_starts(self.query, self.distance)
        entry = ranges(self.starts, stop - self.starts)
        row = self.row[entry]
        if self.duplicates.any:
            members, group_start = self.duplicates.members
            taken = np.minimum(self.duplicates.count[row], k + 1)
            refuse_crowd(int(taken.sum()), self.size)
            entry, row = np.repeat(entry, taken), members[ranges(group_start[row], taken)]
            if self.left_out is not None:
                others = row != self.left_out[self.query[entry]]
                entry, row = entry[others], row[others]
        if not begins_tie[entry].all():
            order = np.argsort(np.cumsum(begins_tie)[entry] * len(self.duplicates.first) + row)
            entry, row = entry[order], row[order]
        first = offsets(np.bincount(self.query[entry], minlength=self.size))
        picks = first[:, None] + np.arange(k)
        return Nearest(self.distance[entry[picks]], row[picks])

    def _nearest_in_pools(self, pool: Pool, k: int) -> Nearest:
        if pool.only_for is None:
            return self.unpooled(k).nearest_rows(k)
        if pool.only_for != k:
            raise Blurred
        # Not all of a pool ties with the nearest row, so more of it is taken until no row that is
        # left could come before the last pick.
        rows, starts, sizes = pool.pools.derived(self.duplicates, self._distinct_members)
        named, most = self.row[self.stops - 1], 4 * k
        while True:
            found = self.unpooled(most).nearest_rows(k)
            first_left = rows.take(starts[named] + most, mode="clip")
            if ((found.rows[:, -1] < first_left) | (sizes[named] <= most)).all():
                return found
            most *= 4


def _tie_starts(query: Ints, distance: Floats) -> Mask:
    """Mark the entries that are not tied with the nearest one of the tie before."""
    begins = run_starts(query)
    begins[1:] |= distance[1:] * (1 - TIE) > distance[:-1]
    # Neighbouring entries can each be tied while the ends of their chain are not.
    while not begins.all():
        first = np.maximum.accumulate(np.where(begins, np.arange(len(begins)), 0))
        beyond = distance * (1 - TIE) > distance[first]
        if not beyond.any():
            break
        begins[1:] |= beyond[1:] & ~beyond[:-1]
    return begins


def _extend(entry: Ints, end: Ints, is_tied: Callable[[Ints, Ints], Mask]) -> Ints:
    """Move each query's entry towards `end` as far as the entries are tied with it."""
    reached, end = entry.copy(), end.copy()
    who = np.flatnonzero(reached != end)
    probe = reached[who] + np.sign(end[who] - reached[who])  # one step settles most; then bisect
    while len(who):
        tied = is_tied(probe, who)
        end[who] = np.where(tied, end[who], probe - np.sign(probe - reached[who]))
        reached[who[tied]] = probe[tied]
        who = who[reached[who] != end[who]]
        probe = (reached[who] + end[who] + (end[who] > reached[who])) // 2
    return reached


def _by_query_and_distance(size: int, query: Ints, distance: Floats) -> tuple[Ints, Ints]:
    """The sorted queries, and the order that sorts the pairs."""
    # One integer of query, leading distance bits and position sorts far faster than argsort.
    query_bits, position_bits = size.bit_length(), len(query).bit_length()
    keys = (distance.view(np.int64) >> (query_bits + position_bits)) << position_bits
    keys |= query << (63 - query_bits)
    keys |= np.arange(len(keys))
    keys.sort()
    order = keys & ((1 << position_bits) - 1)
    alike = np.flatnonzero((keys[1:] ^ keys[:-1]) >> position_bits == 0)
    if (distance[order[alike]] > distance[order[alike + 1]]).any():  # the dropped bits mattered
        is_doubtful = np.zeros(len(keys), bool)
        is_doubtful[alike] = is_doubtful[alike + 1] = True
        doubtful = order[is_doubtful]
        doubtful = doubtful[np.argsort(distance[doubtful])]
        order[is_doubtful] = doubtful[group_order(query[doubtful], size)]
    return keys >> (63 - query_bits), order


def decide(
    size: int,
    query: Ints,
    row: Ints,
    distance: Floats,
    duplicates: Duplicates,
    left_out: Ints | None,
) -> Neighbours:
    """Order measured pairs so that no later sum depends on the order of the training rows."""
    query, order = _by_query_and_distance(size, query, distance)
    row, distance = row.take(order), distance.take(order)
    begins_run = run_starts(distance) | run_starts(query)
    if not begins_run.all():
        tied = np.flatnonzero(~(begins_run & np.append(begins_run[1:], True)))
        bits = duplicates.fingerprint[row[tied]].view(np.int64)
        keys = (np.cumsum(begins_run[tied]) << 32) | ((bits ^ (bits >> 32)) & 0xFFFFFFFF)
        row[tied] = row[tied[np.argsort(keys)]]

    count = duplicates.count[row] if duplicates.any else np.ones(len(row), np.intp)
    if left_out is not None:
        count = count - (row == duplicates.first[left_out][query])
        others = np.flatnonzero(count)
        query, row, distance, count = query[others], row[others], distance[others], count[others]
    return Neighbours(size, query, row, distance, count, duplicates, left_out, duplicates.any)


def with_pools(listed: Neighbours, pool: Pool, named: Ints, distance: Floats) -> Neighbours:
    """Add an entry for each query's pool, which is named by a row. None listed may be further."""
    ends, groups = listed.stops, listed.duplicates
    sizes = pool.pools.derived(groups.count, lambda pools: np.bincount(pools.first, groups.count))
    near = replace(
        listed,
        query=np.insert(listed.query, ends, np.arange(listed.size)),
        row=np.insert(listed.row, ends, named),
        distance=np.insert(listed.distance, ends, distance),
        count=np.insert(listed.count, ends, sizes[named]),
        is_grouped=True,
        pool=pool,
    )
    members, last = near.pool_members, near.stops - 1
    np.subtract.at(near.count, last[near.query[members]], near.count[members])
    if near.left_out is not None:
        near.count[last] -= near.holds_own_row()[last]
    return near
