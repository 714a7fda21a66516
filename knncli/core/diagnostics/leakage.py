"""New rows that copy training rows, exactly or but for rounding."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, Points, any_in_row
from knncli.core.diagnostics.near_duplicates import near_copies, surroundings
from knncli.core.diagnostics.repeats import Repeats
from knncli.core.search.duplicates import exact_duplicates
from knncli.core.search.searcher import Queries, Searcher

MOST_REFERENCE_ROWS = 4000
TINY_GAP = 0.001  # of a column's range
COARSEST_ROUNDING = 0.25  # standard deviations


@dataclass(frozen=True)
class Leakage(Repeats):
    usual_share: float  # a random split repeats training rows as often as they repeat each other

    def figure(self, counted: Mask) -> float:
        return super().figure(counted) - self.usual_share * float(counted.mean())


def find_leakage(plain: Searcher, positions: Ints, new: Points) -> Leakage:
    training = plain.points
    both = Points(
        np.vstack([training.numbers, new.numbers]), np.vstack([training.codes, new.codes])
    )
    own, first = np.split(exact_duplicates(both).first, [len(training)])
    flags = first < len(training)
    others = np.flatnonzero(~flags)
    flags[others], first[others] = rounded_copies(plain, new[others])
    exact = float((np.bincount(own)[own] > 1).mean())
    return Leakage("leakage", flags, positions[first], exact + usual_rounded_share(plain))


def rounded_copies(plain: Searcher, queries: Queries) -> tuple[Mask, Ints]:
    """Whether each row is its nearest training row but for rounding, and that row."""
    rows = queries if isinstance(queries, Points) else plain.points[queries]
    around = surroundings(plain, queries)
    if not around.rows.size:
        return np.zeros(len(rows), bool), np.zeros(len(rows), np.intp)
    is_copy = near_copies(plain, rows, around)[:, 0] & (around.distances[:, 0] > 0)
    near, nearest = np.flatnonzero(is_copy), around.rows[:, 0]
    ours, theirs = plain.transform(rows[near]), plain.index.points[nearest[near]]
    is_copy[near] = _differ_by_rounding(ours.numbers, theirs.numbers, plain.distance.scales)
    return is_copy, nearest


@np.errstate(all="ignore")
def _differ_by_rounding(ours: Array, theirs: Array, scales: Floats) -> Mask:
    """In every cell, the gap is tiny, or one value ends at the digit above it."""
    gaps = np.abs(np.subtract(ours, theirs, dtype=np.float64))
    step = 10 ** (np.floor(np.log10(gaps * (1 + 1e-6))) + 1)
    is_round = [np.abs(one / step - np.rint(one / step)) < 1e-3 for one in (ours, theirs)]
    is_rounded = (is_round[0] | is_round[1]) & ((step <= 1) | (gaps < np.abs(ours) / 100))
    return ~any_in_row(~is_rounded & (gaps > TINY_GAP * scales))


def usual_rounded_share(plain: Searcher) -> float:
    """Of training rows that repeat another but for rounding, and have no exact copy."""
    rows = plain.even_sample(MOST_REFERENCE_ROWS)
    is_copy, _ = rounded_copies(plain, rows[plain.index.duplicates.count[rows] == 1])
    return int(is_copy.sum()) / len(rows)


def may_be_copies(new: Points, nearest: Points, deviations: Floats) -> Mask:
    """A quick look, which spares most rows the search in `rounded_copies`."""
    gaps = np.abs(np.subtract(new.numbers, nearest.numbers, dtype=np.float64))
    differs = np.hstack([gaps > COARSEST_ROUNDING * deviations, new.codes != nearest.codes])
    return ~any_in_row(differs)
