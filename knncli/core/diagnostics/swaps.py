"""Two number columns that have changed places, though each alone may look as it did.

How much more column a correlates with each third column than b does is the pair's *contrast*.
A swap turns it into its negative, which little else does.
"""

from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Mask, Points
from knncli.core.search.duplicates import exact_duplicates

FEWEST_VARIED = 25  # rows away from a column's median; with fewer, its correlations are luck
TRIMMED = 0.02  # of a column at each end, so that no outlier decides a correlation
STANDARD_ERRORS = 5.5  # by which the contrast must have moved
MOST_SUSPECTS = 8  # pairs
LEFT_OVER = 0.25  # of that move's square, that a swap may fail to explain


class _Sample(NamedTuple):
    ordered: Floats  # (columns, rows)
    values: Floats  # centred, and of length 1
    correlations: Floats
    is_varied: Mask

    @classmethod
    def of(cls, numbers: Array) -> _Sample:
        columns = numbers.T.astype(np.float64, order="C")
        ordered = np.sort(columns)
        last = np.maximum(np.count_nonzero(~np.isnan(columns), axis=1) - 1, 0)[:, None]
        places = np.rint(last * [TRIMMED, 0.5, 1 - TRIMMED]).astype(np.intp)
        low, median, high = np.nan_to_num(np.take_along_axis(ordered, places, 1)).T[:, :, None]
        values = np.where(np.isnan(columns), median, columns).clip(low, high) - median
        is_varied = np.count_nonzero(values, axis=1) >= FEWEST_VARIED
        values /= np.where(high > low, high - low, 1)
        values -= values.mean(axis=1, keepdims=True)
        values /= np.maximum(np.sqrt(np.vecdot(values, values)), 1e-100)[:, None]
        return cls(ordered, values, values @ values.T, is_varied)

    def variance(self, one: int, other: int, direction: Floats) -> float:
        """That of one row's part in the pair's contrast along `direction`."""
        parts = (self.values[one] - self.values[other]) * (direction @ self.values)
        return float(np.var(len(parts) * parts))

    def of_pairs(self, first: Array, second: Array, thirds: Mask) -> Floats:
        """(2, pairs, columns): the correlations' differences, which are contrasts, and sums."""
        one, other = self.correlations[first], self.correlations[second]
        both: Floats = np.stack([one - other, one + other]) * thirds
        pairs = np.arange(len(first))
        both[:, pairs, first] = both[:, pairs, second] = 0
        return both


def find_swaps(training: Array, new: Array) -> dict[int, int]:
    """Each swapped column's partner, from a sample of the rows on each side."""
    if min(len(training), len(new)) < FEWEST_VARIED or training.shape[1] < 3:
        return {}
    # Copies of a row are no further evidence.
    training, new = (
        one[exact_duplicates(Points.of_numbers(one)).distinct] for one in (training, new)
    )
    old, now = _Sample.of(training), _Sample.of(new)
    is_varied = old.is_varied & now.is_varied
    first, second = np.nonzero(np.triu(is_varied & is_varied[:, None], 1))
    (before, old_sums), (after, sums) = (
        one.of_pairs(first, second, is_varied) for one in (old, now)
    )
    changes = after - before, after + before, sums - old_sums
    moved, left, other_change = (np.vecdot(one, one) for one in changes)
    noise = 1 / len(training) + 1 / len(new)
    left += np.maximum(other_change - 8 * noise * (is_varied.sum() + 4), 0)  # a swap keeps the sums
    suspects = np.flatnonzero(left < LEFT_OVER * moved)

    partners: dict[int, int] = {}
    for pair in suspects[np.argsort((left - moved)[suspects])][:MOST_SUSPECTS].tolist():
        one, other, contrast = int(first[pair]), int(second[pair]), before[pair]
        if one in partners or other in partners:
            continue
        error = np.sqrt(noise * max(side.variance(one, other, contrast) for side in (old, now)))
        if (contrast - after[pair]) @ contrast > STANDARD_ERRORS * error + 1e-9:
            gap = max(_gap(old.ordered[a], now.ordered[b]) for a, b in ((one, other), (other, one)))
            if gap < 2 * np.sqrt(noise):  # so each has the values that the other used to have
                partners |= {one: other, other: one}
    return partners


def _gap(first: Floats, second: Floats) -> float:
    """The Kolmogorov-Smirnov statistic of two sorted samples."""
    both = np.concatenate([first, second])
    one, other = (values.searchsorted(both, "right") / len(values) for values in (first, second))
    return float(np.abs(one - other).max())
