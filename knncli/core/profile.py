"""What the training rows say about each column."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from knncli.core.arrays import Array, Floats, Mask, run_starts, spans
from knncli.core.threads import parallel_map

TRIMMED_SHARE = 0.02  # of the distinct values at each end, which must be near the rest to count
WIDEST_GAP = 5  # times the span of the values so far
WIDEST_GAP_BESIDE_FLAGS = 100


@dataclass(frozen=True)
class Profile:
    """One value per number column, over the values that are present; 0 if there are none."""

    low: Floats
    median: Floats
    high: Floats
    deviation: Floats
    missing: Floats  # the share of rows
    trimmed_low: Floats  # without the values that a huge gap cuts off from the rest
    trimmed_high: Floats

    @classmethod
    def of(cls, numbers: Array) -> Profile:
        def describe(span: slice) -> list[tuple[float, ...]]:
            return [_describe(column) for column in sorted_columns(numbers[:, span])]

        rows, width = numbers.shape
        groups = parallel_map(describe, spans(width, (1 << 21) // rows))
        described = np.array([column for group in groups for column in group]).reshape(width, 7)
        return cls(*described.T.copy())

    def __getitem__(self, columns: Mask) -> Profile:
        return Profile(**{name: values[columns] for name, values in vars(self).items()})


def sorted_columns(numbers: Array, dtype: DTypeLike | None = None) -> Array:
    """(columns, rows), missing values last. Sums over these do not depend on the rows' order."""
    columns = np.empty(numbers.shape[::-1], dtype or np.promote_types(numbers.dtype, np.float32))
    for span in spans(len(numbers), 2048 if len(columns) < 16 else 256):  # what the cache holds
        columns[:, span] = numbers[span].astype(columns.dtype, copy=False).T
    columns.sort()
    return columns


def present(ordered: Array) -> Floats:
    """A sorted column without its missing values."""
    values: Floats = ordered[: np.searchsorted(ordered, ordered.dtype.type(np.nan))]
    return values.astype(np.float64, copy=False)


def _describe(ordered: Array) -> tuple[float, ...]:
    values = present(ordered)
    if not len(values):
        return 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0
    low, high = values[0] + 0.0, values[-1] + 0.0  # adding 0.0 turns -0.0 into 0.0
    median = (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2 + 0.0
    trimmed = _trimmed_range(values)
    # Within the unit interval, squares neither overflow nor vanish.
    values -= low
    values /= (high - low) or 1
    values -= values.mean()
    deviation = (high - low) * np.sqrt(np.einsum("i,i", values, values) / len(values))
    return low, median, high, deviation, 1 - len(values) / len(ordered), *trimmed


def _trimmed_range(ordered: Floats) -> tuple[float, float]:
    """Grow outwards from the middle distinct values, for as long as no gap is huge."""
    values = ordered[run_starts(ordered)] + 0.0
    if len(values) < 4:
        return _trimmed_flags(values, ordered)
    low = max(int(TRIMMED_SHARE * len(values)), 1)
    high, reached = len(values) - 1 - low, None
    while reached != (low, high):
        reached = low, high
        high += _steps_within_reach(values[high:] - values[low])
        low -= _steps_within_reach(values[high] - values[low::-1])
    return values[low], values[high]


def _steps_within_reach(spans: Floats) -> int:
    too_far = np.flatnonzero(np.diff(spans) > WIDEST_GAP * spans[:-1])
    return int(too_far[0]) if len(too_far) else len(spans) - 1


def _trimmed_flags(values: Floats, ordered: Floats) -> tuple[float, float]:
    """So few values keep their range, except for a rare third that is very far from two others."""
    if len(values) == 3:
        rare = int(TRIMMED_SHARE * len(ordered))
        below, above = np.diff(values)
        if below > WIDEST_GAP_BESIDE_FLAGS * above and ordered[rare] > values[0]:
            return values[1], values[2]
        if above > WIDEST_GAP_BESIDE_FLAGS * below and ordered[-1 - rare] < values[2]:
            return values[0], values[1]
    return values[0], values[-1]
