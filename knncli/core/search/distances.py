"""The distance between two rows. Every answer is defined by `Distance.between`."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knncli.core.arrays import CHUNK, Floats, Ints, Points, row_maxima, row_spans, sum_rows
from knncli.settings import METRICS

TIE = 1e-9  # distances or votes this close, relatively, are equal
COSINE_ZERO = 1e-24
EARTH_RADIUS = 6371.0088  # kilometres
CHORD_ZERO = 2e-15  # what rounding leaves between longitudes 180 and -180


@dataclass(frozen=True)
class Distance:
    """A metric, with the size of a unit difference in each column."""

    metric: str
    p: float
    scales: Floats  # (number columns,): a difference is divided by this
    mismatch: Floats  # (category columns,): the difference between unequal levels

    @property
    def power(self) -> float:
        return METRICS[self.metric] or self.p

    @cached_property
    def _repeated_scales(self) -> Floats | None:
        """Equal shapes divide faster than a short row that is broadcast. None if all are 1."""
        if (self.scales == 1).all():
            return None
        return np.tile(self.scales, (CHUNK // len(self.scales) if len(self.scales) < 16 else 0, 1))

    def differences(self, rows: Points, queries: Points) -> Floats:
        """Signed differences, (pairs, columns): numbers first, then categories."""
        # Subtracting before scaling keeps small differences between huge values exact.
        numbers: Floats = np.subtract(rows.numbers, queries.numbers, dtype=np.float64)
        if (repeated := self._repeated_scales) is not None:
            numbers /= repeated[: len(numbers)] if len(numbers) <= len(repeated) else self.scales
        if not len(self.mismatch):
            return numbers
        return np.hstack([numbers, (rows.codes != queries.codes) * self.mismatch])

    def between(self, rows: Points, queries: Points) -> Floats:
        """The distance from each row to the query in the same position, or to a single query."""
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            length = norm(self.differences(rows, queries), self.power)
        if self.metric == "haversine":
            arc: Floats = 2 * EARTH_RADIUS * np.arcsin(np.minimum(length / 2, 1))
            return arc * (length > CHORD_ZERO)
        if self.metric != "cosine":
            return length
        half_square = length * length / 2
        half_square[half_square < COSINE_ZERO] = 0
        return half_square

    def of_pairs(self, rows: Points, row: Ints, queries: Points, query: Ints) -> Floats:
        """The distance from rows[row[i]] to queries[query[i]], in bounded memory."""
        distances = np.empty(len(row))
        for span in row_spans(len(row), rows.width):
            distances[span] = self.between(rows[row[span]], queries[query[span]])
        return distances

    def norm_within(self, distance: Floats) -> Floats:
        """The largest norm of the differences that a row within `distance` can have."""
        if self.metric == "cosine":
            length: Floats = np.sqrt(2 * np.maximum(distance, COSINE_ZERO))
            return length
        if self.metric == "haversine":
            chord: Floats = 2 * np.sin(np.minimum(distance / (2 * EARTH_RADIUS), np.pi / 2))
            return chord + 2 * CHORD_ZERO
        return distance


def norm(differences: Floats, power: float) -> Floats:
    """The p-norm of each row, free of overflow and underflow in the powers."""
    length: Floats
    if power == 1:
        length = sum_rows("ij->i", np.abs(differences))
    elif power == 2:
        length = np.sqrt(sum_rows("ij,ij->i", differences, differences))
        unsafe = np.flatnonzero((length < 1e-140) | (length == np.inf))
        if differences[unsafe].any():
            length[unsafe] = _norm_relative_to_largest(differences[unsafe], power)
    else:
        length = _norm_relative_to_largest(differences, power)
    return length


def _norm_relative_to_largest(differences: Floats, power: float) -> Floats:
    sizes = np.abs(differences)
    largest: Floats = row_maxima(sizes)
    if power == math.inf:
        return largest
    ordinary = (largest > 0) & (largest < np.inf)
    sizes /= np.where(ordinary, largest, 1)[:, None]
    sizes **= power
    return np.where(ordinary, largest * sum_rows("ij->i", sizes) ** (1 / power), largest)
