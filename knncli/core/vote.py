"""Turn neighbours into predictions. One list of neighbours serves every smaller k."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, offsets, ranges
from knncli.core.copies import Copies
from knncli.core.metrics import TIE
from knncli.core.search.decide import Neighbours
from knncli.core.search.shortlist import MOST_PAIRS, refuse_crowd
from knncli.core.targets import Targets

FEW_CLASSES = 32  # up to here, every query has a slot for every class


def entry_weights(neighbours: Neighbours, weights: str) -> Floats:
    """The weight of one row of each entry. Relative to the nearest, so that none overflows."""
    ones = np.ones(len(neighbours.distance))
    if weights == "uniform":
        return ones
    nearest = neighbours.distance[neighbours.starts][neighbours.query]
    return np.divide(nearest, neighbours.distance, out=ones, where=neighbours.distance > nearest)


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


class Tally(NamedTuple):
    """A classification vote. A slot stands for a class that a query's neighbours have."""

    prediction: Ints  # (queries,)
    votes: Floats  # (slots, queries)
    classes: Ints  # (slots, queries)

    def probabilities(self, class_count: int) -> Floats:
        # A running sum adds in one order for any number of queries and empty slots.
        total = self.votes.cumsum(axis=0)[-1]
        slot, query = np.nonzero(self.votes)
        shares = np.zeros((len(self.prediction), class_count))
        shares[query, self.classes[slot, query]] = self.votes[slot, query] / total[query]
        return shares


class Voter:
    def __init__(self, targets: Targets, *, balanced: bool = False) -> None:
        self.targets = targets
        self.balanced = balanced
        self._by_copies: WeakKeyDictionary[Copies, tuple[Array, ...]] = WeakKeyDictionary()

    def means(
        self, neighbours: Neighbours, ks: Sequence[int], weightings: Sequence[Floats]
    ) -> Iterator[Floats]:
        """Regression: one prediction per k and then per weighting."""
        values, copies = self.targets.values, neighbours.copies
        sums = (
            self._group_table(copies)[0][neighbours.row] if copies.any else values[neighbours.row]
        )
        if (own := neighbours.left_out) is not None:
            sums = sums - _holds_own_row(neighbours, own) * values[own][neighbours.query]
        amounts = [weight * part for weight in weightings for part in (sums, neighbours.count)]
        for totals in _totals(neighbours, ks, neighbours.query, neighbours.size, amounts):
            yield from map(np.divide, totals[::2], totals[1::2])

    def tallies(
        self, neighbours: Neighbours, ks: Sequence[int], weightings: Sequence[Floats]
    ) -> Iterator[Tally]:
        """Classification: one tally per k and then per weighting."""
        entry, label, count = self._split_by_class(neighbours)
        if neighbours.copies.any:
            parts = {
                name: getattr(neighbours, name)[entry] for name in ("query", "row", "distance")
            }
            neighbours = replace(neighbours, count=count, **parts)
        ballot = _Ballot(neighbours, label, self.targets)
        amounts = [weight[entry] * count for weight in weightings]
        for totals in _totals(neighbours, ks, ballot.cell, ballot.classes.size, amounts):
            for total in totals:
                votes = total.reshape(ballot.classes.shape)
                if self.balanced:
                    votes /= np.maximum(ballot.class_sizes, 1)
                yield Tally(ballot.winners(votes), votes, ballot.classes)

    def _split_by_class(self, neighbours: Neighbours) -> tuple[Ints | slice, Ints, Ints]:
        """Split each group of equal rows by class: the entry, class and rows of each part."""
        if not neighbours.copies.any:
            return slice(None), self.targets.values[neighbours.row], neighbours.count
        starts, sizes, labels, counts = self._group_table(neighbours.copies)
        sizes = sizes[neighbours.row]
        refuse_crowd(int(sizes.sum()), neighbours.size, 2 * MOST_PAIRS)
        entry, part = np.repeat(np.arange(len(sizes)), sizes), ranges(starts[neighbours.row], sizes)
        label, count = labels[part], counts[part]
        if (own := neighbours.left_out) is not None:
            own_label = self.targets.values[own][neighbours.query[entry]]
            count -= _holds_own_row(neighbours, own)[entry] & (label == own_label)
            entry, label, count = entry[count > 0], label[count > 0], count[count > 0]
        return entry, label, count

    def _group_table(self, copies: Copies) -> tuple[Array, ...]:
        """Each group's sum of quantities, or the span, classes and counts of its parts."""
        if copies not in self._by_copies:
            values, class_count = self.targets.values, self.targets.class_count
            if class_count:
                keys, counts = np.unique(copies.first * class_count + values, return_counts=True)
                sizes = np.bincount(keys // class_count, minlength=len(values))
                self._by_copies[copies] = offsets(sizes), sizes, keys % class_count, counts
            else:
                order = np.argsort(values)  # so that the sums do not depend on the rows' order
                sums = np.bincount(copies.first[order], values[order], len(values))
                self._by_copies[copies] = (sums,)
        return self._by_copies[copies]


def _holds_own_row(neighbours: Neighbours, own: Ints) -> Array:
    holds: Array = neighbours.row == neighbours.copies.first[own][neighbours.query]
    return holds


class _Ballot:
    """The classes that each query can vote for, in code-point order, and what breaks their ties."""

    def __init__(self, neighbours: Neighbours, label: Ints, targets: Targets) -> None:
        self._neighbours, self._targets = neighbours, targets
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
        # Where one class leads, this is its slot. It is quicker than argmax down the short axis.
        numbers = np.arange(len(votes), dtype=np.int16)[:, None]
        slot = (leading * numbers).sum(axis=0, dtype=np.int16).astype(np.intp)
        if len(tied := np.flatnonzero(leading.sum(axis=0, dtype=np.int16) > 1)):
            leading, nearest = leading[:, tied], self._nearest[:, tied]
            leading &= nearest * (1 - TIE) <= np.where(leading, nearest, np.inf).min(axis=0)
            slot[tied] = np.where(leading, self.class_sizes[:, tied], -1).argmax(axis=0)
        winners: Ints = self.classes[slot, np.arange(len(slot))]
        return winners
