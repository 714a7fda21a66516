"""Fill each missing number with its column's median."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Floats, Points
from knncli.core.transforms.step import Shape, Step


@dataclass(frozen=True, eq=False)
class Impute(Step):
    name = "impute"

    medians: Floats

    def changes(self, rows: Points) -> bool:
        return rows.numbers.dtype.kind == "f" and bool(np.isnan(rows.numbers.min(initial=0)))

    def transform(self, rows: Points) -> Points:
        return rows.with_numbers(np.where(np.isnan(rows.numbers), self.medians, rows.numbers))

    def checked_shape(self, given: Shape) -> Shape:
        self.require("medians", (given.numbers,))
        return given
