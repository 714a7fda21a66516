"""Turn neighbours into predictions. One list of neighbours serves every smaller k."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, offsets, ranges
from knncli.core.predict.targets import Labels, Quantities, sum_by
from knncli.core.predict.threshold import Threshold
from knncli.core.search.decide import Blurred, Neighbours
from knncli.core.search.distances import TIE
from knncli.core.search.duplicates import Duplicates
from knncli.core.search.shortlist import MOST_PAIRS, Crowded, refuse_crowd
from knncli.core.threads import once

FEW_CLASSES = 32  # up to here, every query has a slot for every class


class Weighting(NamedTuple):
    name: str
    temperature: float | None = None  # of a softmax

    def of(self, neighbours: Neighbours) -> Floats:
        """The weight of one row of each entry. Relative to the nearest, so that none overflows."""
        ones, distance = np.ones(len(neighbours.distance)), neighbours.distance
        if self.name == "uniform":
            return ones
        nearest = distance[neighbours.starts][neighbours.query]
        if self.name == "distance":
            return np.divide(nearest, distance, out=ones, where=distance > nearest)
        assert self.temperature is not None
        if neighbours.pool and not neighbours.pool.is_exact:
            raise Blurred
        with np.errstate(invalid="ignore", over="ignore"):
            return np.exp(
                (nearest - distance) / self.temperature, out=ones, where=distance > nearest
            )


def _totals(
    neighbours: Neighbours, ks: Sequence[int], cell: Ints, cells: int, amounts: Sequence[Floats]
) -> Iterator[list[Floats]]:
    """For each k in rising order, sum each of `amounts` by cell over the k nearest rows."""
    whole = [np.zeros(cells) for _ in amounts]
    counted = neighbours.starts
    for k in ks:
        start, stop, share = neighbours.last_places(k)
        new, tied = ranges(counted, start - counted), ranges(start, stop - start)
        counted, totals = start, []
        for so_far, amount in zip(whole, amounts, strict=True):
            np.add.at(so_far, cell[new], amount[new])
            totals.append(so_far.copy())
            np.add.at(totals[-1], cell[tied], amount[tied] * share[neighbours.query[tied]])
        yield totals


class Mean(NamedTuple):
    """A regression vote."""

    prediction: Floats  # (queries,)


def smooth(shares: Floats, smoothing: float, class_count: int) -> Floats:
    """Probabilities: this share of the vote is spread evenly, so that no class is impossible."""
    return shares * (1 - smoothing) + smoothing / class_count if smoothing else shares


class Shares(NamedTuple):
    """The probabilities of the classes that got a vote. The others have the floor."""

    query: Ints
    label: Ints
    value: Floats
    floor: float

    @classmethod
    def of(cls, probabilities: Floats, floor: float) -> Shares:
        query, label = np.nonzero(probabilities > floor)
        return cls(query, label, probabilities[query, label], floor)

    @classmethod
    def joined(cls, parts: Sequence[Shares]) -> Shares:
        query, label, value, floors = zip(*parts, strict=True)
        return cls(np.concatenate(query), np.concatenate(label), np.concatenate(value), floors[0])

    def with_copies(self, same: Duplicates) -> Shares:
        """For all the rows, from those of the rows that name a group."""
        (members, starts), counts = same.members, same.count[self.query]
        query = members[ranges(starts[self.query], counts)]
        return Shares(query, self.label.repeat(counts), self.value.repeat(counts), self.floor)

    def every(self, first: int, step: int) -> Shares:
        """Those of the queries [first::step]. The entries must be in order of query."""
        if step == 1:
            return self
        wanted = np.arange(first, int(self.query.max(initial=0)) + 1, step)
        starts, stops = (np.searchsorted(self.query, one) for one in (wanted, wanted + 1))
        entries = ranges(starts, stops - starts)
        return Shares(
            self.query[entries] // step, self.label[entries], self.value[entries], self.floor
        )


class Tally(NamedTuple):
    """A classification vote. A slot stands for a class that a query's neighbours have."""

    prediction: Ints  # (queries,)
    votes: Floats  # (slots, queries)
    classes: Ints  # (slots, queries)
    class_count: int
    smoothing: float

    @property
    def shares(self) -> Floats:
        return self.votes / _total(self.votes)

    def probabilities(self) -> Floats:
        query, label, value, floor = self.sparse()
        probabilities = np.full((len(self.prediction), self.class_count), floor)
        probabilities[query, label] = value
        return probabilities

    def sparse(self) -> Shares:
        cell = np.flatnonzero(self.votes)
        slot = cell // len(self.prediction)
        query = cell - slot * len(self.prediction)
        shares = self.votes.take(cell) / _total(self.votes)[query]
        value = smooth(shares, self.smoothing, self.class_count)
        return Shares(query, self.classes[slot, query], value, self.smoothing / self.class_count)

    def support(self, labels: Array | int) -> Floats:
        """The probability that each query gives to this class."""
        votes = (self.votes * (self.classes == labels)).sum(axis=0)
        return smooth(votes / _total(self.votes), self.smoothing, self.class_count)


def _total(votes: Floats) -> Floats:
    # Slot by slot, which is one order for any number of queries and empty slots.
    total: Floats = votes.cumsum(axis=0)[-1] if votes.shape[1] < 2 else votes.sum(axis=0)
    return total


class MeanVoter:
    def __init__(self, targets: Quantities) -> None:
        self.targets = targets
        self._weighted = targets.values * (1 if targets.weights is None else targets.weights)

    def votes(
        self, neighbours: Neighbours, ks: Sequence[int], weightings: Sequence[Floats]
    ) -> Iterator[Mean]:
        """One per k and then per weighting."""
        sums, weights = _entry_sums(neighbours, self._weighted), self.targets.weights
        mass = neighbours.count if weights is None else _entry_sums(neighbours, weights)
        amounts = [weight * part for weight in weightings for part in (sums, mass)]
        for totals in _totals(neighbours, ks, neighbours.query, neighbours.size, amounts):
            yield from map(Mean, map(np.divide, totals[::2], totals[1::2], strict=True))

    def mean_and_spread(
        self, neighbours: Neighbours, k: int, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The spread is the standard deviation of the same vote."""
        centre, squares = self._squares
        mean, square = (
            next(one.votes(neighbours, [k], [weights])).prediction for one in (self, squares)
        )
        return mean, np.sqrt(np.maximum(square - np.square(mean - centre), 0))

    @once
    def _squares(self) -> tuple[float, MeanVoter]:
        centre = float(np.median(self.targets.values))  # which keeps a large offset out of them
        return centre, MeanVoter(
            replace(self.targets, values=np.square(self.targets.values - centre))
        )


def _entry_sums(neighbours: Neighbours, amounts: Floats) -> Floats:
    """The total of each entry's rows, apart from one that is left out."""
    if not neighbours.is_grouped:
        return amounts[neighbours.row]

    def by_group(groups: Duplicates) -> Floats:
        return sum_by(groups.first, amounts, len(amounts))

    sums: Floats = neighbours.duplicates.derived(amounts, by_group)[neighbours.row]
    if pool := neighbours.pool:
        last = neighbours.stops - 1
        sums[last] = pool.pools.derived(amounts, by_group)[neighbours.row[last]]
    if (own := neighbours.left_out) is not None:
        sums -= neighbours.holds_own_row() * amounts[own][neighbours.query]
    if pool:
        members = neighbours.pool_members
        sums[last] -= np.bincount(neighbours.query[members], sums[members], neighbours.size)
    return sums


class _Parts(NamedTuple):
    """Groups of equal rows, split by class."""

    starts: Ints  # (rows,): of the parts of the group that a row names
    sizes: Ints
    labels: Ints  # (parts,)
    counts: Ints
    masses: Array  # each part's total weight


class ClassVoter:
    def __init__(self, targets: Labels, smoothing: float, threshold: Threshold | None) -> None:
        self.targets, self.smoothing, self._threshold = targets, smoothing, threshold

    def votes(
        self, neighbours: Neighbours, ks: Sequence[int], weightings: Sequence[Floats]
    ) -> Iterator[Tally]:
        """One per k and then per weighting."""
        targets = self.targets
        exact_within = neighbours.exact_within
        entry, neighbours, label, mass = self._split_by_class(neighbours)
        if targets.is_balanced and (own := neighbours.left_out) is not None:
            # Without the row that is left out, the rest of its class must still weigh 1.
            rest = np.maximum(1 - targets.row_weights[own], TIE)[neighbours.query]
            mass = mass / np.where(label == targets.values[own][neighbours.query], rest, 1)
        ballot = _Ballot(neighbours, label, targets, exact_within)
        amounts = [weight[entry] * mass for weight in weightings]
        for totals in _totals(neighbours, ks, ballot.cell, ballot.classes.size, amounts):
            for total in totals:
                votes = total.reshape(ballot.classes.shape)
                tally = Tally(
                    ballot.winners(votes),
                    votes,
                    ballot.classes,
                    targets.class_count,
                    self.smoothing,
                )
                yield _thresholded(tally, ballot, self._threshold) if self._threshold else tally

    def _split_by_class(self, near: Neighbours) -> tuple[Ints | slice, Neighbours, Ints, Array]:
        """With an entry per class in each group: its former place, its class and its weight."""
        values, weights = self.targets.values, self.targets.weights
        if not near.is_grouped:
            mass = near.count if weights is None else weights[near.row]
            return slice(None), near, values[near.row], mass

        def split(groups: Duplicates, entries: Ints) -> list[Array]:
            parts, rows = groups.derived(self, self._parts), near.row[entries]
            refuse_crowd(int((sizes := parts.sizes[rows]).sum()), near.size, 2 * MOST_PAIRS)
            entry, part = np.repeat(entries, sizes), ranges(parts.starts[rows], sizes)
            label, count, mass = parts.labels[part], parts.counts[part], parts.masses[part]
            if near.left_out is not None:
                own = near.left_out[near.query[entry]]
                is_own = near.holds_own_row()[entry] & (label == values[own])
                count, mass = (
                    count - is_own,
                    mass - is_own * (1 if weights is None else weights[own]),
                )
            return [entry, label, count, mass]

        entries = np.arange(len(near.row))
        found = split(near.duplicates, np.delete(entries, near.stops - 1) if near.pool else entries)
        if near.pool:
            found = self._with_pools(near, found, split(near.pool.pools, near.stops - 1))
        if near.pool or near.left_out is not None:
            found = [one[found[2] > 0] for one in found]
        entry, label, count, mass = found
        query, row, distance = near.query[entry], near.row[entry], near.distance[entry]
        return (
            entry,
            replace(near, query=query, row=row, distance=distance, count=count, pool=None),
            label,
            mass,
        )

    def _with_pools(
        self, near: Neighbours, listed: list[Array], pooled: list[Array]
    ) -> list[Array]:
        """Take the listed rows out of their pool's classes, and put all the parts in order."""
        members = np.isin(listed[0], near.pool_members, kind="table")
        keys = [
            near.query[entry] * self.targets.class_count + label
            for entry, label, *_ in (listed, pooled)
        ]
        places = keys[1].searchsorted(keys[0][members])
        for amounts, taken in zip(pooled[2:], listed[2:], strict=True):
            np.subtract.at(amounts, places, taken[members])
        order = np.argsort(np.concatenate([listed[0], pooled[0]]), stable=True)
        return [np.concatenate(both)[order] for both in zip(listed, pooled, strict=True)]

    def _parts(self, groups: Duplicates) -> _Parts:
        targets, class_count = self.targets, self.targets.class_count
        every = groups.first * class_count + targets.values
        keys, counts = np.unique(every, return_counts=True)
        masses = counts
        if targets.weights is not None:
            masses = sum_by(np.searchsorted(keys, every), targets.weights, len(keys))
        sizes = np.bincount(keys // class_count, minlength=len(targets))
        return _Parts(offsets(sizes), sizes, keys % class_count, counts, masses)


def _thresholded(tally: Tally, ballot: _Ballot, threshold: Threshold) -> Tally:
    label = threshold.label
    others = tally.votes * (tally.classes != label)
    reaches = (tally.support(label) >= threshold.probability * (1 - TIE)) | ~others.any(axis=0)
    return tally._replace(prediction=np.where(reaches, label, ballot.winners(others)))


class _Ballot:
    """The classes that each query can vote for, in code-point order, and what breaks their ties."""

    def __init__(
        self, neighbours: Neighbours, label: Ints, targets: Labels, exact_within: Floats | None
    ) -> None:
        self._neighbours, self._targets, self._exact_within = neighbours, targets, exact_within
        size, class_count = neighbours.size, targets.class_count
        if class_count <= FEW_CLASSES:
            slot = label.astype(np.intp)
            self.classes = np.broadcast_to(np.arange(class_count)[:, None], (class_count, size))
        else:
            keys, place = np.unique(neighbours.query * class_count + label, return_inverse=True)
            per_query = np.bincount(keys // class_count)
            refuse_crowd(int(per_query.max()) * size, size, 2 * MOST_PAIRS)
            slot = place - offsets(per_query)[neighbours.query]
            self.classes = np.zeros((per_query.max(), size), np.intp)
            self.classes[slot, neighbours.query] = label
        self.cell = slot * size + neighbours.query

    @cached_property
    def class_sizes(self) -> Ints:
        sizes = self._targets.class_sizes[self.classes]
        if (own := self._neighbours.left_out) is not None:
            sizes -= self.classes == self._targets.values[own]
        return sizes

    @cached_property
    def _nearest(self) -> Floats:
        nearest = np.full(self.classes.size, np.inf)
        np.minimum.at(nearest, self.cell, self._neighbours.distance)
        return nearest.reshape(self.classes.shape)

    def winners(self, votes: Floats) -> Ints:
        leading = votes >= votes.max(axis=0) * (1 - TIE)
        slot, tied = _only_leaders(leading)
        if len(tied):
            leading, nearest = leading.take(tied, axis=1), self._nearest.take(tied, axis=1)
            if (exact := self._exact_within) is not None and (
                leading & (nearest > exact[tied])
            ).any():
                # A leading class may have a nearer row in the pool. Halving spares the others.
                raise Crowded if len(slot) > 16 else Blurred
            leading &= nearest * (1 - TIE) <= np.where(leading, nearest, np.inf).min(axis=0)
            slot[tied], still = _only_leaders(leading)
            if len(tied := tied[still]):
                sizes = np.where(leading[:, still], self.class_sizes[:, tied], -1)
                slot[tied] = sizes.argmax(axis=0)
        winners: Ints = self.classes[slot, np.arange(len(slot))]
        return winners


def _only_leaders(leading: Mask) -> tuple[Ints, Ints]:
    """Each query's slot, where just one leads, and the queries where several do."""
    # This is quicker than argmax down the short axis.
    numbers = np.arange(len(leading), dtype=np.int32)[:, None]
    slot = (leading * numbers).sum(axis=0, dtype=np.int32).astype(np.intp)
    return slot, np.flatnonzero(leading.sum(axis=0, dtype=np.int32) > 1)
