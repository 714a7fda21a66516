"""Pull far values in to each column's bounds."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Floats, Points, column_extremes
from knncli.core.transforms.step import Shape, Step


@dataclass(frozen=True, eq=False)
class Clip(Step):
    name = "clip"

    low: Floats
    high: Floats

    def changes(self, rows: Points) -> bool:
        if not len(rows):
            return False
        low, high = column_extremes(rows.numbers)
        return bool((low < self.low).any() or (high > self.high).any())

    def transform(self, rows: Points) -> Points:
        return rows.with_numbers(np.clip(rows.numbers, self.low, self.high))

    def checked_shape(self, given: Shape) -> Shape:
        low, high = (self.require(name, (given.numbers,)) for name in ("low", "high"))
        self.check((low <= high).all(), "bounds")
        return given
