"""A training table, decided and converted."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Array, Ints, Mask, Points, narrowest
from knncli.core.profile import Profile
from knncli.core.targets import Targets
from knncli.errors import KnnError, listed, quoted
from knncli.table.gather import Gathered
from knncli.table.kinds import Column, has_id_name
from knncli.table.labels import Labelled, read_targets
from knncli.table.levels import MISSING, case_twins, respelled
from knncli.table.names import is_unnamed
from knncli.table.roles import Roles
from knncli.table.schema import CATEGORY, NUMBER, Feature, Schema


@dataclass(frozen=True)
class Dataset:
    """The rows that have a target."""

    schema: Schema
    points: Points  # NaN where a number is missing
    targets: Targets
    rows: Ints  # each one's position among all the rows that were read
    ids: dict[str, pa.Array]  # as written, for all the rows that were read
    rows_read: int

    def __len__(self) -> int:
        return len(self.points)

    def without_constants(self, numbers_vary: Mask, categories_vary: Mask) -> "Dataset":
        varies = np.concatenate([numbers_vary, categories_vary])
        if varies.all():
            return self
        constant = {
            one.name for one, keep in zip(self.schema.measured, varies, strict=True) if not keep
        }
        schema = replace(
            self.schema,
            features=tuple(one for one in self.schema.features if one.name not in constant),
            left_out=self.schema.left_out
            + tuple((name, "constant") for name in self.schema.names() if name in constant),
        )
        _require_features(schema)
        numbers = self.points.numbers.compress(numbers_vary, axis=1)
        return replace(
            self,
            schema=schema,
            points=Points(numbers, self.points.codes.compress(categories_vary, axis=1)),
        )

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
        """Each row's first id, else its row number from 1."""
        if not self.ids:
            return pa.array(self.rows[rows] + 1)
        return self.ids[self.schema.ids[0]].take(self.rows[rows])


def build_dataset(table: Gathered, roles: Roles, task: str | None, warnings: list[str]) -> Dataset:
    """Uses up `table.blocks`."""
    total = sum(map(len, table.batches))
    if roles.target:
        labelled = read_targets(Column(roles.target, table.batches), task, warnings)
    else:
        labelled = Labelled(np.arange(total), Targets(np.zeros(total)), ())
    rows = slice(None) if len(labelled.rows) == total else labelled.rows

    features, converted, reasons = [], {}, dict(roles.excluded)
    ids = list(roles.ids) or [
        name for name in roles.bystanders if Column(name, table.batches).can_name_rows
    ]
    for name in roles.candidates:
        if name in table.numeric:
            features.append(Feature(name, NUMBER))
        elif reason := _reason_to_leave_out(column := Column(name, table.batches), roles):
            reasons[name] = reason
            if reason.startswith("identifier") and not roles.ids and column.can_name_rows:
                ids.append(name)
        else:
            feature, values = (
                column.as_category() if name in roles.categorical else column.as_feature()
            )
            feature, converted[name] = _on_rows(feature, values[rows], warnings)
            features.append(feature)

    if not roles.ids:  # guesses without an id's name are a last resort
        ids = [name for name in ids if has_id_name(name) and not is_unnamed(name)] or ids[:1]
    left_out = tuple((name, reasons[name]) for name in roles.header if name in reasons)
    markers = table.batches[0].spelling.reading.na
    schema = Schema(tuple(features), roles.target, labelled.classes, tuple(ids), markers, left_out)
    _require_features(schema)
    codes = np.empty((len(labelled.rows), len(schema.categories)), np.int32)
    for place, feature in enumerate(schema.categories):
        codes[:, place] = converted[feature.name]
    points = Points(_number_matrix(schema, table, converted, labelled.rows), codes)
    if labelled.rows[-1] == total - 1 and _is_total(points.numbers):
        raise KnnError(
            f"{table.batches[-1].where(-1)}: this row holds the totals of the others. Remove it."
        )
    id_texts = {name: Column(name, table.batches).texts() for name in ids}
    return Dataset(schema, points, labelled.targets, labelled.rows, id_texts, total)


def _reason_to_leave_out(column: Column, roles: Roles) -> str | None:
    if not column.is_plain:
        return "holds lists or raw bytes"
    if not column.different and column.name not in roles.categorical:
        return "empty"
    return None if column.name in roles.forced else column.identifier_reason()


def _on_rows(feature: Feature, values: Array, warnings: list[str]) -> tuple[Feature, Array]:
    """A level that only unlabelled rows have is not a known one."""
    if feature.kind != CATEGORY:
        return feature, narrowest(values)
    levels, codes = respelled(feature.known.array, values)
    feature = replace(feature, levels=tuple(levels.to_pylist()))
    if twins := case_twins(feature.levels):
        warnings.append(
            f"In {quoted(feature.name)}, the values {listed(twins)} differ only in case."
        )
    return feature, codes


def _number_matrix(
    schema: Schema, table: Gathered, converted: dict[str, Array], rows: Ints
) -> Array:
    """Blocks are freed as they are copied, so the table is never held twice."""
    names = [feature.name for feature in schema.numeric]
    late = {place: converted[name] for place, name in enumerate(names) if name in converted}
    dtype = np.result_type(*{part.dtype for part in (*table.blocks, *late.values())})
    matrix = np.empty((len(rows), len(names)), dtype)
    sources = np.array([table.numeric.get(name, 0) for name in names], np.intp)
    start = 0
    while table.blocks and table.numeric:
        block = table.blocks.pop(0)
        first, last = np.searchsorted(rows, [start, start + len(block)])
        wanted = block if last - first == len(block) else block[rows[first:last] - start]
        matrix[first:last] = wanted.take(sources, axis=1)
        start += len(block)
    for place, values in late.items():
        matrix[:, place] = values
    return matrix


def _is_total(numbers: Array) -> bool:
    """Whether the last row sums the others, as under a spreadsheet. It would wreck the scaling."""
    rest, last = numbers[:-1], numbers[-1]
    if (
        len(rest) < 10
        or not (np.abs(last) > 2 * np.fmax.reduce(np.abs(rest[:100], dtype=float))).any()
    ):
        return False
    sums = np.array([np.nansum(column, dtype=float) for column in rest.T])
    return bool(np.isclose(last, sums, rtol=1e-3, atol=0)[~np.isnan(last)].all())


def _require_features(schema: Schema) -> None:
    if not schema.features:
        reasons = "; ".join(f"{quoted(name)}: {reason}" for name, reason in schema.left_out[:6])
        advice = f" Left out: {reasons}. --features overrides a guess." if reasons else ""
        raise KnnError(f"The table has no usable feature column.{advice}")
