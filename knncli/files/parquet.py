"""Read a Parquet file in runs of row groups, each of which another machine could read alone."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from knncli.core.threads import thread_count
from knncli.files.sources import Source, reading_errors
from knncli.options import Reading
from knncli.table.batch import Batch, Spelling, frame_of
from knncli.table.names import Located, Request, header_names

BATCH_CELLS = 1 << 20


@dataclass(frozen=True)
class RowGroups:
    source: Source
    file: str | IO[bytes]  # an absolute path, or a copy of a pipe
    groups: range
    rows_before: int
    located: Located
    spelling: Spelling

    def batches(self) -> Iterator[Batch]:
        """At least one, even if there are no rows."""
        with reading_errors(self.source.name), _open(self.file) as file:
            stored = dict(zip(self.located.header, file.schema_arrow.names, strict=False))
            columns = {stored[name]: name for name in self.located.used if name in stored}
            size, start = _batch_rows(self.located), self.rows_before + 1
            threads = thread_count() > 1
            for part in (
                file.iter_batches(size, self.groups, list(columns), threads) if self.groups else ()
            ):
                yield self._batch(pa.table(part), columns, start)
                start += len(part)
            if start == self.rows_before + 1:
                yield self._batch(file.schema_arrow.empty_table(), columns, start)

    def _batch(self, table: pa.Table, columns: dict[str, str], start: int) -> Batch:
        table = table.select(list(columns)).rename_columns(list(columns.values()))
        table.validate(full=True)
        for name, value in self.source.partition:
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(value, len(table)))
        positions = np.arange(start, start + len(table))
        return Batch(
            frame_of(table), self.located, self.source.name, "row", positions, self.spelling
        )


def read_parquet(
    source: Source, place: str | IO[bytes], request: Request, reading: Reading
) -> list[RowGroups]:
    with _open(place) as file:
        header = header_names(file.schema_arrow.names)
        sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
    header += [name for name, _ in source.partition if name not in header]
    located, spelling = request.locate(header, source.name), Spelling.of(reading)
    pieces, first, rows_before, rows = [], 0, 0, 0
    for stop, size in enumerate(sizes, 1):
        rows += size
        if rows >= _batch_rows(located) or stop == len(sizes):
            pieces.append(
                RowGroups(source, place, range(first, stop), rows_before, located, spelling)
            )
            first, rows_before, rows = stop, rows_before + rows, 0
    return pieces or [RowGroups(source, place, range(0), 0, located, spelling)]


def _open(place: str | IO[bytes]) -> pq.ParquetFile:
    # Opened here, because pyarrow would take a path for a URL or expand its ~.
    file = pa.OSFile(place) if isinstance(place, str) else place
    return pq.ParquetFile(
        file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
    )


def _batch_rows(located: Located) -> int:
    width = max(len(located.used), 1)
    return min(max(BATCH_CELLS // width, min(4096, 8 * BATCH_CELLS // width)), 1 << 17)
