"""Read a Parquet file in batches, or divide it into row groups for other machines to read."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import pyarrow as pa

from knncli.core.threads import thread_count
from knncli.files.pandas_metadata import PandasMetadata, with_periods_as_text
from knncli.files.sources import OpenTable, Source, changed, reading_errors
from knncli.table.batch import Batch, Origin
from knncli.table.names import header_names
from knncli.table.parse.value_format import ValueFormat
from knncli.table.settle import first_format

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

BATCH_CELLS = 1 << 20
BATCH_BYTES = 1 << 23  # where cells are long
FOOTER_BYTES = 1 << 16


@dataclass(frozen=True)
class _Rows:
    """Some of a file's row groups, and how to make batches of them."""

    origin: Origin
    groups: range
    start: int  # rows before them
    total: int  # rows of the file that are wanted
    as_floats: set[str]
    constants: dict[str, str]  # columns that the file's folders name
    counters: dict[str, range]  # columns that only its metadata holds
    batch_rows: int

    def batches(self, file: ParquetFile, value_format: ValueFormat) -> Iterator[Batch]:
        located, start = self.origin.located, self.start
        stored = dict(zip(located.header, file.schema_arrow.names, strict=False))
        columns = {stored[name]: name for name in located.used if name in stored}
        size, threads = self.batch_rows, thread_count() > 1 and self.total > 1000
        for part in (
            file.iter_batches(size, self.groups, list(columns), threads) if self.groups else ()
        ):
            if rows := max(min(len(part), self.total - start), 0):
                yield self._batch(
                    pa.table(part[:rows]), columns, range(start, start + rows), value_format
                )
                start += rows
        if not self.total and not self.groups.start:
            yield self._batch(file.schema_arrow.empty_table(), columns, range(0), value_format)

    def _batch(
        self, table: pa.Table, columns: dict[str, str], rows: range, value_format: ValueFormat
    ) -> Batch:
        table = table.select(list(columns)).rename_columns(list(columns.values()))
        table.validate(full=True)
        _require_known_zones(table.schema)
        arrays = dict(zip(table.column_names, with_periods_as_text(table), strict=True))
        positions = np.arange(rows.start, rows.stop)
        arrays |= {name: pa.repeat(value, len(rows)) for name, value in self.constants.items()}
        arrays |= {
            name: pa.array(one.start + one.step * positions) for name, one in self.counters.items()
        }
        for name in self.as_floats & arrays.keys():
            if pa.types.is_integer(arrays[name].type) or arrays[name].type == pa.float32():
                arrays[name] = arrays[name].cast(pa.float64(), safe=False)
        final = self.total if rows.stop == self.total else None
        return Batch(pa.table(arrays), self.origin, positions + 1, value_format, "", final)


@dataclass(frozen=True)
class RowGroups:
    """Rows that are not read yet, and that any machine with the same file can read."""

    path: str
    fingerprint: bytes
    rows: _Rows
    value_format: ValueFormat

    @property
    def origin(self) -> Origin:
        return self.rows.origin

    def batches(self) -> Iterator[Batch]:
        with reading_errors(self.origin.name), Source.at(self.path).open() as file:
            if _fingerprint(file) != self.fingerprint:
                raise changed(self.origin.name)
            yield from self.rows.batches(_parquet_file(file), self.value_format)


def read_parquet(table: OpenTable) -> Iterator[Batch | RowGroups]:
    with ExitStack() as stack:
        handle: IO[bytes] = table.stream
        if not table.is_on_disk:
            handle = stack.enter_context(tempfile.TemporaryFile())  # Parquet is read from its end
            shutil.copyfileobj(table.stream, handle)
        file = _parquet_file(handle)
        rows, value_format = _all_rows(file, table), first_format(table.reading, table.request)
        if table.is_shared and table.is_on_disk and _is_settled(file, rows, table, value_format):
            path, fingerprint = str(Path(table.source.path).absolute()), _fingerprint(handle)
            if table.is_shared(path, fingerprint):
                yield from (
                    RowGroups(path, fingerprint, run, value_format) for run in _runs(file, rows)
                )
                return
        for batch in rows.batches(file, value_format):
            yield (batch := table.settle(replace(batch, value_format=value_format)))
            value_format = batch.value_format


def fingerprint_at(path: str) -> bytes | None:
    with suppress(OSError), Path(path).open("rb") as file:
        return _fingerprint(file)
    return None


def _batch_rows(file: ParquetFile, width: int, is_streamed: bool) -> int:
    cells, width = BATCH_CELLS // (8 if is_streamed else 1), max(width, 1)
    rows = min(max(cells // width, min(4096, 8 * BATCH_CELLS // width)), 1 << 17)
    if file.metadata.num_rows > 4096 and (first := file.metadata.row_group(0)).total_byte_size:
        rows = min(rows, max(BATCH_BYTES * first.num_rows // first.total_byte_size, 4096))
    return int(rows)


def _all_rows(file: ParquetFile, table: OpenTable) -> _Rows:
    schema, size = file.schema_arrow, file.metadata.num_rows
    header, declared = header_names(schema.names), PandasMetadata.of(schema, size)
    counters = {name: one for name, one in declared.counters.items() if name not in header}
    header += counters
    constants = {name: value for name, value in table.source.partition if name not in header}
    located = table.request.locate([*header, *constants], table.source.name)
    return _Rows(
        Origin(
            table.source.name,
            "row",
            located,
            table.source.is_part,
            None,
            declared.categorical,
            declared.index,
        ),
        range(file.num_row_groups),
        0,
        max(size - table.reading.skip_footer, 0),
        located.parsable(table.request),
        constants,
        counters,
        _batch_rows(file, len(located.used), table.is_streamed),
    )


def _require_known_zones(schema: pa.Schema) -> None:
    for field in schema:
        if pa.types.is_timestamp(field.type):
            pa.array([0], field.type).cast(pa.string())  # raises, naming the zone


def _is_settled(
    file: ParquetFile, rows: _Rows, table: OpenTable, value_format: ValueFormat
) -> bool:
    """Whether each row group can be read alone: no row has to show how others are spelled."""
    names = rows.origin.located.names
    kinds = dict(zip(rows.origin.located.header, file.schema_arrow.types, strict=False))

    def is_typed(name: str) -> bool:
        kind = kinds.get(names[name], pa.string())
        return bool(pa.types.is_primitive(kind))

    numbers = [] if value_format.decimal else [one for one in table.request.numbers if one in names]
    is_whole = not table.reading.skip_footer and not value_format.two_way_markers
    return is_whole and all(map(is_typed, [*numbers, *table.request.dates]))


def _runs(file: ParquetFile, rows: _Rows) -> Iterator[_Rows]:
    """At least one, each of about a batch's size or more."""
    first = start = size = 0
    for group in rows.groups[:-1]:
        size += file.metadata.row_group(group).num_rows
        if size >= rows.batch_rows:
            yield replace(rows, groups=range(first, group + 1), start=start)
            first, start, size = group + 1, start + size, 0
    yield replace(rows, groups=rows.groups[first:], start=start)


def _parquet_file(file: IO[bytes]) -> ParquetFile:
    from pyarrow.parquet import ParquetFile  # slow to load, with its cloud file systems

    return ParquetFile(
        file,
        buffer_size=1 << 16,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # nanoseconds wrap around after the year 2262
    )


def _fingerprint(file: IO[bytes]) -> bytes:
    """Of the size and footer, which tell a file from another at the same path."""
    size = file.seek(0, os.SEEK_END)
    file.seek(max(size - FOOTER_BYTES, 0))
    return hashlib.sha256(b"%d " % size + file.read()).digest()
