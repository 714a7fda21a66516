"""Map the number columns linearly to new coordinates."""

from dataclasses import dataclass

from knncli.core.arrays import Floats, Points, sum_rows
from knncli.core.transforms.step import Shape, Step


@dataclass(frozen=True, eq=False)
class Linear(Step):
    name = "linear"
    keeps_columns = False

    components: Floats  # (coordinates, number columns)

    def transform(self, rows: Points) -> Points:
        return rows.with_numbers(sum_rows("ij,kj->ik", rows.numbers, self.components))

    def checked_shape(self, given: Shape) -> Shape:
        return given._replace(numbers=len(self.require("components", (None, given.numbers))))
