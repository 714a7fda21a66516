"""A model's whole preprocessing: fitted steps that turn rows into the coordinates to search."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress, dropwhile

import numpy as np

from knncli.core.arrays import Floats, Ints, Points, row_spans
from knncli.core.threads import parallel_map
from knncli.core.transforms.calendar import Calendar
from knncli.core.transforms.clip import Clip
from knncli.core.transforms.embedding import Embedding
from knncli.core.transforms.globe import Globe
from knncli.core.transforms.impute import Impute
from knncli.core.transforms.linear import Linear
from knncli.core.transforms.rank import Rank
from knncli.core.transforms.scale import Scale
from knncli.core.transforms.select import Select
from knncli.core.transforms.sphere import Sphere
from knncli.core.transforms.step import Shape, Step

# A model file may hold these, and no others.
STEPS: dict[str, type[Step]] = {
    step.name: step
    for step in (Select, Calendar, Impute, Clip, Rank, Scale, Linear, Sphere, Globe, Embedding)
}


@dataclass(frozen=True, eq=False)
class Pipeline:
    steps: tuple[Step, ...]
    mismatch: Floats  # the difference between unequal levels, for each category that comes out
    learned: str | None = None  # what tuning put into it, in words

    @property
    def selection(self) -> Select | None:
        """The columns that are used, unless that is all of them."""
        return self.steps[0] if isinstance(self.steps[0], Select) else None

    def on_selected(self) -> Pipeline:
        """The same pipeline, for rows that have only the columns that it uses."""
        return replace(self, steps=self.steps[1:]) if self.selection else self

    @property
    def final_scale(self) -> Scale | None:
        return self.steps[-1] if isinstance(self.steps[-1], Scale) else None

    def transform(self, rows: Points, *, are_queries: bool = False) -> Points:
        """Rows ready to be measured.

        A final scaling is left to the distance. That spares a copy of the rows, and keeps small
        differences between huge values exact.
        """
        return _apply(self.steps[:-1] if self.final_scale else self.steps, rows, are_queries)

    def scaled(self, rows: Points) -> Points:
        """Rows after every step."""
        return _apply(self.steps, rows, are_queries=False)

    def recoded(self, earlier_codes: Sequence[Ints]) -> Pipeline:
        """For categories with other levels: each one's earlier code, or a negative number."""
        steps = []
        for step in self.steps:
            steps.append(step.recoded(earlier_codes))
            if isinstance(step, Select):
                earlier_codes = list(compress(earlier_codes, step.categories))
        return replace(self, steps=tuple(steps))

    def check(self, given: Shape) -> None:
        """Raises ValueError unless the steps fit rows of this shape, and each other."""
        for step in self.steps:
            given = step.checked_shape(given)
        fits = self.mismatch.shape == (given.categories,) and (self.mismatch >= 0).all()
        if not (self.steps and sum(given) and fits):
            raise ValueError("inconsistent pipeline")


def _apply(steps: Sequence[Step], rows: Points, are_queries: bool) -> Points:
    if not (steps := list(dropwhile(lambda step: not step.changes(rows), steps))):
        return rows

    def through(part: Points) -> Points:
        for step in steps:
            part = step.transform_queries(part) if are_queries else step.transform(part)
        return part

    form = through(rows[:0])
    numbers = np.empty((len(rows), form.numbers.shape[1]), form.numbers.dtype)
    codes = np.empty((len(rows), form.codes.shape[1]), form.codes.dtype)

    def fill(span: slice) -> None:
        part = through(rows[span])
        numbers[span], codes[span] = part.numbers, part.codes

    parallel_map(fill, row_spans(len(rows), min(rows.width, 32), 1 << 17))
    return Points(numbers, codes)
