"""A training table, decided and encoded."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Floats, Ints, Mask, Points
from knncli.core.predict.targets import Targets
from knncli.core.profile import Profile
from knncli.core.selection.problem import Problem
from knncli.core.transforms.select import Select
from knncli.errors import KnnError, quoted
from knncli.table.parse.levels import MISSING
from knncli.table.schema import DATE, Schema


@dataclass(frozen=True)
class Dataset:
    """The rows that have a target."""

    schema: Schema
    points: Points  # NaN where a number is missing
    target_values: Targets | None  # None if no column is the target
    rows: Ints  # each one's position among all the rows that were read
    ids: dict[
        str, pa.Array
    ]  # those of the schema's that are kept: as written, for all the rows that were read
    rows_read: int
    guessed_ids: frozenset[str] = frozenset()  # taken for ids only because their values differ
    groups: Ints | None = None  # from --group
    times: Floats | None = None  # from --time
    time: str | None = None  # that column
    chosen_features: tuple[str, ...] = ()  # in the order of --features

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", replace(self.points, vectors=self.schema.vectors))

    def __len__(self) -> int:
        return len(self.points)

    @property
    def targets(self) -> Targets:
        assert self.target_values is not None
        return self.target_values

    @property
    def problem(self) -> Problem:
        dates = {
            one.name: place for place, one in enumerate(self.schema.numeric) if one.kind == DATE
        }
        time_column = dates.get(self.time or "")
        return Problem(
            self.points, self.targets, self.groups, self.times, tuple(dates.values()), time_column
        )

    def without_guessed_ids(self) -> Dataset:
        ids = {name: cells for name, cells in self.ids.items() if name not in self.guessed_ids}
        return replace(self, ids=ids)

    def only(self, selection: Select, reason: str = "constant") -> Dataset:
        """The other features are left out, for this reason."""
        if (selection := self.whole_vectors(selection)).keeps_all:
            return self
        varies = np.concatenate([selection.numbers, selection.categories])
        dropped = {
            one.name for one, keep in zip(self.schema.measured, varies, strict=True) if not keep
        }
        schema = replace(
            self.schema,
            features=tuple(one for one in self.schema.features if one.name not in dropped),
            left_out=self.schema.left_out
            + tuple((name, reason) for name in self.schema.names() if name in dropped),
        )
        require_features(schema)
        return replace(self, schema=schema, points=selection.transform(self.points))

    def whole_vectors(self, selection: Select) -> Select:
        """With all of any vector that it keeps a part of."""
        if (vectors := self.schema.vectors) is None:
            return selection
        kept = np.isin(vectors, vectors[selection.numbers & (vectors >= 0)])
        return Select(selection.numbers | kept, selection.categories)

    def missing(self) -> Mask:
        """(rows, features), in the order of `Schema.measured`."""
        has_blank = np.array([one.levels[0] == MISSING for one in self.schema.categories], bool)
        return np.hstack([np.isnan(self.points.numbers), (self.points.codes == 0) & has_blank])

    def missing_share(self, column: int, profile: Profile) -> float:
        """Of the feature at this place in `Schema.measured`."""
        if column < len(profile.missing):
            return float(profile.missing[column])
        if self.schema.measured[column].levels[0] != MISSING:
            return 0.0
        return float((self.points.codes[:, column - len(profile.missing)] == 0).mean())

    def row_names(self, rows: Ints) -> pa.Array:
        """Each row's first stored id, else its row number from 1."""
        if not self.ids:
            return pa.array(self.rows[rows] + 1)
        return next(iter(self.ids.values())).take(self.rows[rows])


def require_features(schema: Schema) -> None:
    if not schema.features:
        reasons = "; ".join(f"{quoted(name)}: {reason}" for name, reason in schema.left_out[:6])
        advice = f" Left out: {reasons}. --features overrides a guess." if reasons else ""
        raise KnnError(f"The table has no usable feature column.{advice}")
