"""The columns of a model, as they were decided at fit."""

import math
import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Array, Floats, Ints
from knncli.table.names import folded
from knncli.table.parse.dates import date_text
from knncli.table.parse.levels import Levels
from knncli.table.parse.value_format import ValueFormat
from knncli.table.request import Request

NUMBER, DATE, CATEGORY, VECTOR = "number", "date", "category", "vector"


@dataclass(frozen=True)
class Feature:
    name: str
    kind: str
    levels: tuple[str, ...] = ()  # of a category
    date_format: str | None = None
    is_duration: bool = False  # a number of seconds, which text may spell as '1 days 09:36:00'
    size: int = 0  # of a vector
    axis: str | None = None  # 'latitude' or 'longitude', under the haversine metric

    @cached_property
    def known(self) -> Levels:
        return Levels(self.levels)

    def spelled(self, value: float, digits: int = 15) -> str:
        """A stored number or code, for people to read."""
        if math.isnan(value):
            return ""
        if self.kind == CATEGORY:
            return self.levels[int(value)]
        return date_text(value) if self.kind == DATE else f"{value:.{digits}g}"

    def cells(self, values: Array) -> pa.Array:
        """Stored numbers or codes, for an output."""
        if self.kind == CATEGORY:
            return self.known.array.take(values)
        if self.kind == DATE:
            return pa.array([self.spelled(value) or None for value in values.tolist()], pa.string())
        return pa.array(
            values if values.dtype.kind != "f" else values.astype(np.float64), from_pandas=True
        )


@dataclass(frozen=True)
class Schema:
    features: tuple[Feature, ...]  # in the training file's order
    target: str | None
    classes: tuple[str, ...]  # in code-point order; empty for regression
    ids: tuple[str, ...]
    value_format: ValueFormat  # what a later file is read by, unless it shows otherwise
    left_out: tuple[tuple[str, str], ...]  # each column's name and the reason
    row_weight: str | None = None  # the column

    @cached_property
    def numeric(self) -> list[Feature]:
        """The columns of `Points.numbers`. A vector comes once for each of its numbers."""
        return [one for one in self._by_name if one.kind != CATEGORY for _ in range(one.size or 1)]

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Each feature's columns in `measured`."""
        starts = {one.name: at for at, one in reversed(list(enumerate(self.measured)))}
        return {
            one.name: slice(starts[one.name], starts[one.name] + (one.size or 1))
            for one in self.features
        }

    def by_feature(self, amounts: Floats) -> dict[str, float]:
        """Sum an amount for each column in `measured`."""
        return {name: float(amounts[span].sum()) for name, span in self.spans.items()}

    @cached_property
    def vectors(self) -> Ints | None:
        """As in `Points`."""
        places = [self.spans[one.name].start if one.size else -1 for one in self.numeric]
        return np.array(places) if any(one.size for one in self.features) else None

    @cached_property
    def categories(self) -> list[Feature]:
        """The columns of `Points.codes`."""
        return [feature for feature in self._by_name if feature.kind == CATEGORY]

    @cached_property
    def measured(self) -> list[Feature]:
        """Numbers and then categories, as in `Distance.differences`."""
        return self.numeric + self.categories

    @cached_property
    def plain_numbers(self) -> dict[str, int]:
        """The place in `numeric` of each feature that is neither a date nor a duration."""
        places = enumerate(self.numeric)
        return {one.name: at for at, one in places if one.kind == NUMBER and not one.is_duration}

    @cached_property
    def labels(self) -> Levels:
        return Levels(self.classes)

    @property
    def _by_name(self) -> list[Feature]:
        # Sums over columns then round alike, however a file orders or capitalises them.
        return sorted(
            self.features,
            key=lambda feature: (feature.axis or "", folded(feature.name), feature.name),
        )

    def names(self, kind: str | None = None) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features if kind in (None, feature.kind))

    def request(
        self,
        required: tuple[str, ...] = (),
        optional: tuple[str, ...] = (),
        *,
        as_written: bool = False,
    ) -> Request:
        """For the features and these further columns."""
        quantity = [self.target] if self.target and not self.classes else []
        numbers = (*self.names(NUMBER), *quantity)
        others = {*required, *optional} - set(quantity)
        columns = [*self.names(), *(name for name, _ in self.left_out)]
        is_headerless = all(re.fullmatch(r"c\d+", name) for name in columns)
        return Request(
            self.names() + required,
            optional,
            numbers=numbers,
            summed=numbers,
            parsed=frozenset(() if as_written else set(numbers) - others),
            dates={one.name: one.date_format for one in self.features if one.kind == DATE},
            stored=self.value_format,
            without_target=tuple(sorted(columns, key=lambda name: int(name[1:])))
            if is_headerless
            else (),
        )
