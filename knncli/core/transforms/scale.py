"""Centre each number column, and divide it by its scale."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Floats, Points
from knncli.core.transforms.step import Shape, Step, has_form

LARGEST_SCALED = 1e200  # keeps a far query's coordinates finite in later steps


@dataclass(frozen=True, eq=False)
class Scale(Step):
    name = "scale"

    centres: Floats
    scales: Floats  # infinite for a column that does not count

    def transform(self, rows: Points) -> Points:
        with np.errstate(over="ignore"):
            scaled = np.subtract(rows.numbers, self.centres, order="C") / self.scales
        return rows.with_numbers(np.clip(scaled, -LARGEST_SCALED, LARGEST_SCALED, out=scaled))

    def checked_shape(self, given: Shape) -> Shape:
        self.require("centres", (given.numbers,))
        self.check(
            has_form(self.scales, "f", (given.numbers,)) and (self.scales > 0).all(), "scales"
        )
        return given
