"""Scale rows to length 1, where Euclidean distance orders them as the cosine metric does.

Two more columns hold the zero vectors of the training rows and of the queries. That puts a zero
vector at a right angle, and so at distance 1, to everything.
"""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Points, row_maxima, sum_rows
from knncli.core.transforms.step import Shape, Step


@dataclass(frozen=True, eq=False)
class Sphere(Step):
    name = "sphere"

    def transform(self, rows: Points) -> Points:
        return _unit_vectors(rows, zero_column=-2)

    def transform_queries(self, queries: Points) -> Points:
        return _unit_vectors(queries, zero_column=-1)

    def checked_shape(self, given: Shape) -> Shape:
        self.check(not given.categories, "columns")
        return given._replace(numbers=given.numbers + 2)


def _unit_vectors(rows: Points, zero_column: int) -> Points:
    largest = row_maxima(np.abs(rows.numbers))
    is_zero = largest == 0
    units = np.zeros((len(rows), rows.numbers.shape[1] + 2))
    np.divide(rows.numbers, np.where(is_zero, 1, largest)[:, None], out=units[:, :-2])
    units[is_zero, zero_column] = 1
    units /= np.sqrt(sum_rows("ij,ij->i", units, units))[:, None]
    return rows.with_numbers(units)
