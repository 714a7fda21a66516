"""The one way out for tables."""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from knncli.errors import KnnError, UsageError, counted
from knncli.files.atomic import STDOUT, Output, open_output
from knncli.files.render import Rendered, Style
from knncli.options import FORMATS, Writing

_FORMAT_OF_SUFFIX = {f".{name}": name for name in FORMATS} | {".ndjson": "jsonl", ".pq": "parquet"}
_COMPRESSORS: dict[str, Callable[[], Any]] = {
    ".gz": lambda: zlib.compressobj(3, wbits=31),
    ".bz2": bz2.BZ2Compressor,
    ".xz": lambda: lzma.LZMACompressor(preset=1),
}
_MISLEADING_SUFFIXES = (".json", ".xls", ".xlsx", ".npz", ".zip", ".zst", ".feather", ".arrow")


class TableWriter:
    """Only `finish` ends an archive or a Parquet file, so a failed run never looks whole."""

    def __init__(self, output: Output, style: Style, compressor: Any) -> None:
        self.output, self.style, self._compressor = output, style, compressor
        self._names: list[str] | None = None
        self._guarded = 0
        self._parquet: pq.ParquetWriter | None = None
        self._parquet_bytes = io.BytesIO()

    def write(self, rendered: Rendered) -> None:
        if self._names is None:
            self._names = rendered.names
            header, self._guarded = self.style.header(rendered.names)
            self._emit(header)
        self._guarded += rendered.guarded
        if isinstance(rendered.body, bytes):
            self._emit(rendered.body)
            return
        table = rendered.body
        self._parquet = self._parquet or pq.ParquetWriter(self._parquet_bytes, table.schema)
        try:
            self._parquet.write_table(table.cast(self._parquet.schema))
        except pa.ArrowException as error:
            raise KnnError(
                f"A copied column changes its type between the inputs: {error}"
            ) from None
        self._emit_parquet()

    def finish(self, warnings: list[str]) -> None:
        if self._parquet:
            self._parquet.close()
            self._emit_parquet()
        if self._compressor:
            with self.output.writing() as stream:
                stream.write(self._compressor.flush())
        if self._guarded:
            warnings.append(
                f"Put ' before {counted(self._guarded, 'cell')} that a spreadsheet would run. "
                "--verbatim turns this off."
            )

    def _emit_parquet(self) -> None:
        self._emit(self._parquet_bytes.getvalue())
        self._parquet_bytes.seek(0)
        self._parquet_bytes.truncate()

    def _emit(self, data: bytes) -> None:
        with self.output.writing() as stream:
            stream.write(self._compressor.compress(data) if self._compressor else data)


@contextmanager
def open_table(writing: Writing, inputs: Iterable[str | None]) -> Iterator[TableWriter]:
    path = writing.output or STDOUT
    name = PurePath(path.lower())
    compress = _COMPRESSORS.get(name.suffix)
    suffix = PurePath(name.stem).suffix if compress else name.suffix
    chosen = writing.format or _FORMAT_OF_SUFFIX.get(suffix, "csv")
    with open_output(path, inputs) as output:
        if suffix in _MISLEADING_SUFFIXES and not writing.format:
            raise UsageError(
                f"Cannot write {suffix} files. Use .csv, .tsv, .parquet or .jsonl, or set --format."
            )
        style = Style(chosen, writing.verbatim, output.stream.isatty())
        if style.for_terminal and chosen == "parquet":
            raise UsageError("Parquet is not text. Write it to a file with -o, or to a pipe.")
        yield TableWriter(output, style, compress and compress())
