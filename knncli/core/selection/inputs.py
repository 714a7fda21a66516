"""Lay out the table of vectors that an embedding's cells look up."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, offsets, run_starts
from knncli.core.predict.targets import Targets
from knncli.core.profile import present, sorted_columns
from knncli.core.selection.thresholds import find_thresholds
from knncli.core.transforms.embedding import Slots

RAMPS = 48  # between a column's knots
MOST_LEVELS = 255  # of a category that get a slot of their own
SOFT_LIMIT = 3  # standard deviations, which a standardised value approaches but never reaches


@dataclass(frozen=True)
class Inputs:
    """The arrays have a row per slot. A run is a column's knots, its gap, or its levels."""

    slots: Slots
    column: Ints
    run: Ints
    run_starts: Ints
    share: Array  # of its run's training rows; 0 for a gap, which is not centred
    standardised: Array  # a knot's value; 0 for the others
    thresholds: Ints  # the knots that end a ramp across a threshold

    @property
    def columns(self) -> int:
        return len(self.slots.knot_counts) + len(self.slots.level_counts)

    @property
    def first_level(self) -> int:
        return len(self.slots.knots) + len(self.slots.knot_counts)

    @classmethod
    def fit(cls, points: Points, targets: Targets) -> Inputs:
        columns = [present(values) for values in sorted_columns(points.numbers)]
        cuts = find_thresholds(points.numbers, targets)
        knots = [
            _with_cuts(_knots(values), values, own)
            for values, own in zip(columns, cuts, strict=True)
        ]
        levels = [_level_slots(codes) for codes in points.codes.T]
        knot_counts = np.array([len(one) for one in knots], np.intp)
        sizes = np.array(
            [*knot_counts, *[1] * len(knots), *(one[-1] + 1 for one in levels)], np.intp
        )
        starts, run = offsets(sizes), np.repeat(np.arange(len(sizes)), sizes)
        level_slots = [
            one + start for one, start in zip(levels, starts[2 * len(knots) :], strict=True)
        ]
        slots = Slots(
            np.concatenate([np.empty(0), *knots]),
            knot_counts,
            np.concatenate([np.empty(0, np.intp), *level_slots]),
            np.array([len(one) - 1 for one in levels], np.intp),
        )

        share = _rows_by_slot(slots, points, len(run))
        share = share / np.maximum(np.bincount(run, share), 1e-9)[run]
        share[(run >= len(knots)) & (run < 2 * len(knots))] = 0
        standardised, thresholds = np.zeros(len(run)), [np.arange(0)]
        for start, values, own, below in zip(starts, columns, knots, cuts, strict=False):
            span = slice(start, start + len(own))
            standardised[span] = _standardised(own, values, share[span])
            thresholds.append(start + np.searchsorted(own, below) + 1)
        column = np.where(run < len(knots), run, run - len(knots))
        shares, scaled = (one[:, None].astype(np.float32) for one in (share, standardised))
        return cls(slots, column, run, starts, shares, scaled, np.concatenate(thresholds))


def _rows_by_slot(slots: Slots, points: Points, count: int) -> Floats:
    where, shares = slots.locate(points)
    moved = np.bincount(where[:, : shares.shape[1]].ravel(), shares.ravel(), count)
    rows: Floats = np.bincount(where.ravel(), minlength=count) - moved + np.roll(moved, 1)
    return rows


def _knots(ordered: Floats) -> Floats:
    """Quantiles. A common value counts as one step only, so that it does not use up the rest."""
    if not len(ordered):
        return np.zeros(1)
    first = np.flatnonzero(run_starts(ordered))
    if len(first) <= RAMPS + 1:
        return ordered[first] + 0.0
    reach = np.cumsum(np.minimum(np.diff(first, append=len(ordered)), len(ordered) / RAMPS))
    picks = np.searchsorted(reach, np.linspace(0, reach[-1], RAMPS + 1)).clip(max=len(first) - 1)
    knots: Floats = ordered[first[np.unique(picks)]] + 0.0
    return knots


def _with_cuts(knots: Floats, ordered: Floats, below: Floats) -> Floats:
    """A knot on each side of every cut, so that the ramp between them is a step."""
    above = ordered[np.searchsorted(ordered, below, side="right")]
    return np.unique(np.concatenate([knots, below, above]) + 0.0)


def _standardised(knots: Floats, values: Floats, share: Floats) -> Floats:
    if len(knots) == 1:
        return np.zeros(1)
    span = knots[-1] - knots[0]
    deviation = ((values - knots[0]) / span).std()
    scores = (knots - values[len(values) // 2]) / span / deviation
    scores /= np.sqrt(1 + np.square(scores / SOFT_LIMIT))
    scores -= share @ scores
    standardised: Floats = scores / np.sqrt(share @ np.square(scores))
    return standardised


def _level_slots(codes: Array) -> Ints:
    """By code, and last for an unseen value, whose slot the rare levels share."""
    counts = np.bincount(codes)
    common = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
    common = common[counts[common] > 1]
    slots = np.full(len(counts) + 1, len(common))
    slots[common] = np.arange(len(common))
    return slots
