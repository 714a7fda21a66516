"""What every preprocessing step provides."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar, NamedTuple

import numpy as np

from knncli.core.arrays import Array, Ints, Points


class Shape(NamedTuple):
    """How many columns of each sort some rows have."""

    numbers: int
    categories: int

    @classmethod
    def of(cls, points: Points) -> Shape:
        return cls(points.numbers.shape[1], points.codes.shape[1])


@dataclass(frozen=True, eq=False)
class Step:
    """A fitted transform. Its fields are arrays, and they are all that a model saves of it.

    A row must come out the same, bit for bit, in a batch of any size.
    """

    name: ClassVar[str]  # in the model file
    saturates: ClassVar[bool] = False  # whether a far row can come out as near as any other
    keeps_columns: ClassVar[bool] = True  # whether each coordinate is still one column's

    def transform(self, rows: Points) -> Points:
        raise NotImplementedError

    def transform_queries(self, queries: Points) -> Points:
        return self.transform(queries)

    def changes(self, rows: Points) -> bool:
        """False lets the pipeline skip the step, which spares a copy of the rows."""
        return True

    def checked_shape(self, given: Shape) -> Shape:
        """What rows of this shape become. Raises ValueError if the arrays do not suit them."""
        raise NotImplementedError

    def recoded(self, earlier_codes: Sequence[Ints]) -> Step:
        """See `Pipeline.recoded`. Only a step that knows single levels has anything to do."""
        return self

    def arrays(self) -> dict[str, Array]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def require(self, field: str, shape: tuple[int | None, ...], kinds: str = "f") -> Array:
        """A field's array, which must be finite and of this shape. None is any length."""
        values: Array = getattr(self, field)
        self.check(has_form(values, kinds, shape) and np.isfinite(values).all(), field)
        return values

    def check(self, condition: object, field: str) -> None:
        if not condition:
            raise ValueError(f"inconsistent {field} in the {self.name} step")


def has_form(values: Array, kinds: str, shape: tuple[int | None, ...]) -> bool:
    return (
        values.dtype.kind in kinds
        and values.ndim == len(shape)
        and all(want in (None, got) for want, got in zip(shape, values.shape, strict=True))
    )
