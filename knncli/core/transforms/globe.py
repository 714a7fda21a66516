"""Place latitudes and longitudes on the unit sphere, where a chord orders them as an arc does."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Points
from knncli.core.transforms.step import Shape, Step

AXES = {"latitude": (-90, 90), "longitude": (-180, 360)}  # in degrees


@dataclass(frozen=True, eq=False)
class Globe(Step):
    name = "globe"
    keeps_columns = False

    def transform(self, rows: Points) -> Points:
        latitude, longitude = np.radians(rows.numbers.T.astype(np.float64, order="C"))
        radius = np.cos(latitude)
        return Points.of_numbers(
            np.column_stack(
                [radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
            )
        )

    def checked_shape(self, given: Shape) -> Shape:
        self.check(given == (2, 0), "columns")
        return Shape(3, 0)
