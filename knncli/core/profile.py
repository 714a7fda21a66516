"""What the training rows say about each column."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Floats, Mask, spans
from knncli.core.threads import parallel_map


@dataclass(frozen=True)
class Profile:
    """One value per number column, over the values that are present; 0 if there are none."""

    low: Floats
    median: Floats
    high: Floats
    deviation: Floats
    missing: Floats  # the share of rows

    @classmethod
    def of(cls, numbers: Array) -> "Profile":
        def describe(span: slice) -> list[tuple[float, ...]]:
            return [_describe(column) for column in sorted_columns(numbers[:, span])]

        rows, width = numbers.shape
        groups = parallel_map(describe, spans(width, (1 << 21) // rows))
        described = np.array([column for group in groups for column in group]).reshape(width, 5)
        return cls(*described.T.copy())

    def __getitem__(self, columns: Mask) -> "Profile":
        return Profile(**{name: values[columns] for name, values in vars(self).items()})


def sorted_columns(numbers: Array) -> Array:
    """(columns, rows), missing values last. Sums over these do not depend on the rows' order."""
    columns = np.empty(numbers.shape[::-1], np.promote_types(numbers.dtype, np.float32))
    for span in spans(len(numbers), 2048):
        columns[:, span] = numbers[span].T
    columns.sort()
    return columns


def present(ordered: Array) -> Floats:
    """A sorted column without its missing values."""
    values: Floats = ordered[: np.searchsorted(ordered, ordered.dtype.type(np.nan))]
    return values.astype(np.float64, copy=False)


def _describe(ordered: Array) -> tuple[float, ...]:
    values = present(ordered)
    if not len(values):
        return 0.0, 0.0, 0.0, 0.0, 1.0
    low, high = values[0] + 0.0, values[-1] + 0.0  # adding 0.0 turns -0.0 into 0.0
    median = (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2 + 0.0
    # Within the unit interval, squares neither overflow nor vanish.
    values -= low
    values /= (high - low) or 1
    values -= values.mean()
    deviation = (high - low) * np.sqrt(np.einsum("i,i", values, values) / len(values))
    return low, median, high, deviation, 1 - len(values) / len(ordered)
