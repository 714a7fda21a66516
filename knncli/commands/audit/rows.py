"""The rows under audit, with the names and spellings of their values."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli.core.arrays import Array, Ints, Points
from knncli.core.diagnostics.duplicate_ids import find_duplicate_ids
from knncli.core.diagnostics.repeats import Repeats
from knncli.table.dataset import Dataset
from knncli.table.extend import NewRows
from knncli.table.infer.column_names import is_row_name
from knncli.table.schema import CATEGORY, DATE, NUMBER, Feature, Schema


@dataclass(frozen=True)
class Rows:
    schema: Schema
    features: list[Feature]  # as in `Schema.measured`, and then any target
    points: Points
    target: Array | None  # NaN in a row that has none
    positions: Ints  # among all the rows that were read
    total: int  # rows read
    ids: dict[str, pa.Array]  # for all of those

    @classmethod
    def of(cls, data: Dataset) -> Rows:
        schema, target = data.schema, data.target_values
        values = None if target is None else target.values
        return cls(
            schema, _with_target(schema), data.points, values, data.rows, data.rows_read, data.ids
        )

    @classmethod
    def of_new(cls, schema: Schema, new: NewRows) -> Rows:
        features = [
            replace(one, levels=(*one.levels, *new.unseen.get(one.name, ())))
            for one in _with_target(schema)
        ]
        size = len(new.points)
        target = np.where(new.truth.present, new.truth.values, np.nan) if new.truth else None
        return cls(schema, features, new.points, target, np.arange(size), size, new.ids)

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Ints) -> Rows:
        target = None if self.target is None else self.target[rows]
        return replace(
            self, points=self.points[rows], target=target, positions=self.positions[rows]
        )

    @cached_property
    def columns(self) -> list[Array]:
        """The values of `features`."""
        target = [] if self.target is None else [self.target]
        return [*self.points.numbers.T, *self.points.codes.T, *target]

    @property
    def numeric(self) -> dict[int, Array]:
        return {
            at: one
            for at, one in enumerate(self.columns)
            if self.features[at].kind in (NUMBER, DATE)
        }

    def name_of(self, column: int) -> str:
        """With its position, for one of a vector's numbers."""
        one = self.features[column]
        return f"{one.name}[{column - self.schema.spans[one.name].start}]" if one.size else one.name

    def spelled(self, row: int, column: int, digits: int = 7) -> str:
        return self.features[column].spelled(float(self.columns[column][row]), digits) or "missing"

    @property
    def lasting_ids(self) -> dict[str, pa.Array]:
        """Without a saved index, which changes when rows move."""
        return {name: self.id_texts(name) for name in self.ids if not is_row_name(name)}

    def id_texts(self, name: str) -> pa.Array:
        return pc.utf8_trim_whitespace(self.ids[name].take(self.positions).fill_null(""))

    def duplicate_ids(self, chosen: bool) -> Repeats | None:
        """Ids that the user chose name a row together. Of guessed ones, the first does."""
        names = list(self.ids) if chosen else [*self.lasting_ids, *self.ids][:1]
        if not names:
            return None
        codes = [
            pc.if_else(pc.equal(texts, ""), -1, texts.dictionary_encode().indices).to_numpy()
            for texts in map(self.id_texts, names)
        ]
        return find_duplicate_ids(np.column_stack(codes), self.positions)


def _with_target(schema: Schema) -> list[Feature]:
    if schema.target is None:
        return schema.measured
    return [
        *schema.measured,
        Feature(schema.target, CATEGORY if schema.classes else NUMBER, schema.classes),
    ]
