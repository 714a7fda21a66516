"""Decide and convert a gathered training table."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Array, Floats, Ints, Points, narrowest
from knncli.errors import KnnError, counted, listed, quoted
from knncli.options import Reading
from knncli.table.batch import Batch, Origin
from knncli.table.dataset import Dataset, require_features
from knncli.table.infer.column_names import has_id_name
from knncli.table.infer.gather import Gathered
from knncli.table.infer.kinds import COUNTER, Column
from knncli.table.infer.labels import read_targets
from knncli.table.infer.roles import TIME, Roles
from knncli.table.names import is_unnamed
from knncli.table.parse.dates import looks_dated
from knncli.table.parse.levels import respelled, twins
from knncli.table.parse.numbers import is_missing, looks_numeric
from knncli.table.parse.value_format import ValueFormat
from knncli.table.schema import CATEGORY, DATE, NUMBER, Feature, Schema


def build_dataset(
    table: Gathered, roles: Roles, task: str | None, reading: Reading, warnings: list[str]
) -> Dataset:
    """Uses up `table.blocks`."""
    total = sum(map(len, table.batches))
    labelled = (
        read_targets(Column(roles.target, table.batches), task, roles.row_weight, warnings)
        if roles.target
        else None
    )
    positions = labelled.rows if labelled else np.arange(total)
    rows = slice(None) if len(positions) == total else positions

    features, encoded, reasons = [], {}, dict(roles.excluded)
    ids = list(roles.ids) or [
        name for name in roles.bystanders if Column(name, table.batches).can_name_rows
    ]
    times = None
    if roles.time:
        time, times = _times(Column(roles.time, table.batches), positions)
    for name in roles.candidates:
        if name == roles.time and times is not None and time.kind == DATE:
            features.append(time)
            encoded[name] = times
        elif name == roles.time:
            reasons[name] = TIME
        elif name in table.left_out:
            reasons[name] = table.left_out[name]
        elif name in table.numeric:
            features.append(Feature(name, NUMBER))
        elif size := (column := Column(name, table.batches)).vector_size(
            is_forced=name in roles.forced
        ):
            feature, encoded[name] = column.as_vector(size, positions)
            features.append(feature)
        elif reason := _reason_to_leave_out(column, roles):
            reasons[name] = reason
            if reason.startswith("identifier") and not roles.ids and column.can_name_rows:
                ids.append(name)
        else:
            feature, values = (
                column.as_category()
                if name in roles.categorical | roles.declared_categorical
                else column.as_feature()
            )
            feature, encoded[name] = _on_rows(feature, values[rows], warnings)
            features.append(feature)

    if not roles.ids:  # guesses without an id's name are a last resort
        ids = [name for name in ids if has_id_name(name) and not is_unnamed(name)] or ids[:1]
    left_out = tuple((name, reasons[name]) for name in roles.header if name in reasons)
    stored = _stored_format(table.batches, reading)
    classes = labelled.classes if labelled else ()
    schema = Schema(
        tuple(features), roles.target, classes, tuple(ids), stored, left_out, roles.row_weight
    )
    require_features(schema)
    codes = np.empty((len(positions), len(schema.categories)), np.int32)
    for place, feature in enumerate(schema.categories):
        codes[:, place] = encoded[feature.name]
    points = Points(_number_matrix(schema, table, encoded, positions), codes)
    if table.batches[0].origin.sep and not reading.no_header:
        _refuse_row_as_header(schema, table.batches[0].origin)
    # A mere guess may be personal, as e-mail addresses are, so a model does not keep its values.
    guessed = {
        name for name in ids if not (roles.ids or has_id_name(name) or reasons[name] == COUNTER)
    }
    id_texts = {name: Column(name, table.batches).texts() for name in ids}
    groups = Column(roles.group, table.batches).levels[1][rows] if roles.group else None
    return Dataset(
        schema,
        points,
        labelled.targets if labelled else None,
        positions,
        id_texts,
        total,
        frozenset(guessed),
        groups,
        times,
        roles.time,
        roles.features,
    )


def _times(column: Column, rows: Ints) -> tuple[Feature, Floats]:
    advice = " --time needs a date or a number in every row."
    if column.date_share > 0.5:
        feature, values = column.dates(advice)
    else:
        feature, values = Feature(column.name, NUMBER), column.numbers(advice)
    if gaps := int(np.isnan(values[rows]).sum()):
        raise KnnError(
            f"Column {quoted(column.name)} is missing in {counted(gaps, 'row')}.{advice}"
        )
    return feature, values[rows]


def _stored_format(batches: list[Batch], reading: Reading) -> ValueFormat:
    """The marks that the user gave, or that the first file showed and that are no mere default."""
    origin = batches[0].origin
    shown = [batch.value_format for batch in batches if batch.origin is origin][-1]
    is_telling = reading.decimal_mark or shown.decimal == "," or origin.sep == ";"
    return ValueFormat(shown.decimal if is_telling else None, reading.thousands, shown.markers)


def _reason_to_leave_out(column: Column, roles: Roles) -> str | None:
    if not column.is_plain:
        return "holds lists or raw bytes"
    if not len(column.values) and column.name not in roles.categorical:
        return "empty"
    if column.name in roles.forced:
        return None
    return "identifier: an index" if column.name in roles.index else column.identifier_reason()


def _refuse_row_as_header(schema: Schema, origin: Origin) -> None:
    """A first row of data has a class where the target's name should be, and values elsewhere."""
    header = list(origin.located.header)
    counters = ([str(place + first) for place in range(len(header))] for first in (0, 1))
    if schema.target not in schema.classes or header in counters:
        return
    names = pa.array(schema.names())
    are_values = looks_numeric(names) | looks_dated(names, None) | is_missing(names)
    are_values |= np.array([one.name in one.levels for one in schema.features])
    if are_values.mean() > 0.5:
        raise KnnError(
            f"{origin.name} seems to have no header: {quoted(schema.target)} is a value of its own "
            f"column. Use --no-header -t c{header.index(schema.target) + 1}, with --skip-rows 1 if "
            "the first line is a header after all."
        )


def _on_rows(feature: Feature, values: Array, warnings: list[str]) -> tuple[Feature, Array]:
    """A level that only unlabelled rows have is not a known one."""
    if feature.kind != CATEGORY:
        return feature, narrowest(values)
    levels, codes = respelled(feature.known.array, values)
    feature = replace(feature, levels=tuple(levels.to_pylist()))
    if alike := twins(feature.levels):
        warnings.append(
            f"In {quoted(feature.name)}, {listed(alike)} differ only in case or spelling."
        )
    return feature, codes


def _number_matrix(schema: Schema, table: Gathered, encoded: dict[str, Array], rows: Ints) -> Array:
    """Blocks are freed as they are copied, so the table is never held twice."""
    names = [feature.name for feature in schema.numeric]
    late = {name: encoded[name] for name in names if name in encoded}
    if len(late) == 1 and len(names) == schema.numeric[0].size:  # a lone vector needs no copy
        return late[names[0]]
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
    for name, values in late.items():
        matrix[:, schema.spans[name]] = values.reshape(len(rows), -1)
    return matrix
