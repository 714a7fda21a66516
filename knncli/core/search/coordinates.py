"""The coordinates in which shortlists work: centred, scaled and safe to square in float32."""

import math
from copy import copy

import numpy as np

from knncli.core.arrays import Floats, Points, spread_sample
from knncli.core.search.distances import TIE, Distance

# Clipping moves no two rows apart, so it keeps every lower bound and rules out overflow.
LARGEST_COORDINATE = 1e14
LARGEST_RADIUS = 1e18  # reaches every row, even over 20,000 clipped columns
GUESS_MARGIN = 1 + 1.02 * TIE  # so that a right guess at a distance also covers its ties


class SearchCoordinates:
    """Maps rows to coordinates whose `power`-norm bounds the true distance from below."""

    def __init__(self, points: Points, distance: Distance) -> None:
        self._distance = distance
        sample = points.numbers[spread_sample(len(points), 128)].astype(np.float64)
        # The median, since one far outlier would drag a mean, and every margin with it.
        self._centre = np.sort(sample, axis=0)[len(sample) // 2]
        with np.errstate(over="ignore"):
            sizes = np.abs((sample - self._centre) / distance.scales).max(axis=1, initial=0)
        typical = float(np.sort(sizes)[len(sizes) // 2])
        rescaled = 1e-150 < typical < 1e150 and not len(distance.mismatch)
        self._unit = 2.0 ** round(math.log2(typical)) if rescaled else 1.0
        self._divisors = distance.scales * self._unit
        self.mismatch = distance.mismatch
        self.power, self._stretch = _stand_in(distance.power, points.width)
        self.is_stand_in = self.power != distance.power

    def without(self, category: int) -> SearchCoordinates:
        other = copy(self)
        other.mismatch = np.delete(self.mismatch, category)
        return other

    def transform(self, points: Points) -> Points:
        with np.errstate(over="ignore", under="ignore"):
            numbers = np.subtract(points.numbers, self._centre, dtype=np.float64)
            numbers /= self._divisors
        np.clip(numbers, -LARGEST_COORDINATE, LARGEST_COORDINATE, out=numbers)
        return Points(numbers, points.codes)

    def radius(self, distance: Floats) -> Floats:
        """A radius in these coordinates that holds every row within, or tied at, `distance`."""
        with np.errstate(over="ignore"):
            length = self._distance.norm_within(distance * (1 + 1.01 * TIE))
            return length * (self._stretch / self._unit)


def _stand_in(power: float, width: int) -> tuple[float, float]:
    """A power that is cheap to compute, and how much longer its norm can be (Hölder)."""
    if power <= 1:
        return power, 1.0
    cheap = 1.0 if power < 1.7 else 2.0 if power <= 4.5 else math.inf
    return cheap, max(1.0, width ** (1 / cheap - 1 / power))
