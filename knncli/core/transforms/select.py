"""Keep some of the columns."""

from dataclasses import dataclass

from knncli.core.arrays import Mask, Points
from knncli.core.transforms.step import Shape, Step


@dataclass(frozen=True, eq=False)
class Select(Step):
    name = "select"

    numbers: Mask
    categories: Mask

    @property
    def keeps_all(self) -> bool:
        return bool(self.numbers.all() and self.categories.all())

    def changes(self, rows: Points) -> bool:
        return not self.keeps_all

    def transform(self, rows: Points) -> Points:
        if self.keeps_all:
            return rows
        return Points(
            rows.numbers.compress(self.numbers, axis=1),
            rows.codes.compress(self.categories, axis=1),
            None if rows.vectors is None else rows.vectors[self.numbers],
        )

    def checked_shape(self, given: Shape) -> Shape:
        return Shape(
            int(self.require("numbers", (given.numbers,), "b").sum()),
            int(self.require("categories", (given.categories,), "b").sum()),
        )
