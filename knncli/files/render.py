"""Turn a table into the bytes of an output format, a column at a time."""

import io
import json
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli.core.arrays import Mask
from knncli.errors import KnnError, printable
from knncli.files.pandas_metadata import with_categoricals_declared
from knncli.table.parse.text import as_text

ROW_GROUP_CELLS = 1 << 21
_FORMULA = r"(?s)^(=|[+\-@].*[(|!])"
_CONTROLS = bytes(range(32))


@dataclass(frozen=True)
class Rendered:
    names: list[str]
    body: bytes | pa.Table
    guarded: int = 0  # cells that got a ' in front


class Assembler:
    """Joins rendered batches, in order, into the bytes of one file."""

    guarded = 0

    def add(self, rendered: Rendered) -> bytes:
        self.guarded += rendered.guarded
        return bytes(rendered.body)

    def finish(self) -> bytes:
        return b""


@dataclass(frozen=True)
class Renderer:
    """The part of writing that any thread or machine can do, for a batch at a time."""

    verbatim: bool
    for_terminal: bool
    has_types: ClassVar[bool] = True  # whether a number differs from text that spells it
    is_text: ClassVar[bool] = True

    def render(self, table: pa.Table) -> Rendered:
        raise NotImplementedError

    def assembler(self) -> Assembler:
        return Assembler()

    def lists(self, marks: Mask, names: pa.Array) -> pa.Array:
        """The names that each row of `marks` has. Without types, they are joined by ';'."""
        row, column = np.nonzero(marks)
        lists = pa.LargeListArray.from_arrays(
            row.searchsorted(np.arange(len(marks) + 1)), names.take(column)
        )
        return lists if self.has_types else pc.binary_join(lists, pa.scalar(";", names.type))


class ParquetRenderer(Renderer):
    is_text = False

    def render(self, table: pa.Table) -> Rendered:
        return Rendered(table.column_names, table)

    def assembler(self) -> Assembler:
        return _ParquetAssembler()


class _ParquetAssembler(Assembler):
    """Row groups are of one size, whatever the batches were."""

    def __init__(self) -> None:
        from pyarrow.parquet import ParquetWriter  # slow to load

        self._bytes = io.BytesIO()
        self._open = partial(ParquetWriter, self._bytes)
        self._writer: ParquetWriter | None = None
        self._waiting: list[pa.Table] = []

    def add(self, rendered: Rendered) -> bytes:
        table: pa.Table = rendered.body
        self._writer = self._writer or self._open(with_categoricals_declared(table.schema))
        try:
            self._waiting.append(table.cast(self._writer.schema))
        except pa.ArrowException as error:
            raise KnnError(
                f"A copied column changes its type between the inputs: {error}"
            ) from None
        size = min(max(ROW_GROUP_CELLS // table.num_columns, 256), 1 << 17)
        while sum(map(len, self._waiting)) >= size:
            self._write(size)
        return self._drained()

    def _write(self, size: int | None) -> None:
        assert self._writer is not None
        rows = pa.concat_tables(self._waiting)
        self._writer.write_table(rows[:size].combine_chunks())
        self._waiting = [rows[size:]] if size else []

    def finish(self) -> bytes:
        if self._writer:
            if any(map(len, self._waiting)):
                self._write(None)
            self._writer.close()
        return self._drained()

    def _drained(self) -> bytes:
        data = self._bytes.getvalue()
        self._bytes.seek(0)
        self._bytes.truncate()
        return data


class CsvRenderer(Renderer):
    has_types = False
    sep = ","

    def render(self, table: pa.Table) -> Rendered:
        columns = (self.fields(column.combine_chunks()) for column in table.columns)
        fields, guarded = zip(*columns, strict=True)
        parts = [*fields[:-1], _joined([fields[-1], "\n"])]
        lines = _joined(parts, self.sep) if len(parts) > 1 else parts[0]
        return Rendered(table.column_names, _bytes(lines), sum(guarded))

    def assembler(self) -> Assembler:
        return _HeadedAssembler(self)

    def fields(self, cells: pa.Array) -> tuple[pa.Array, int]:
        """Cells quoted only where they must be, and how many were guarded."""
        if _is_number(cells):
            return _numerals(cells), 0
        text, guarded = _large(as_text(_decoded(cells))), 0
        # One look through all the bytes spares most columns any work per cell.
        raw = _bytes(text)
        if not self.verbatim and _holds_any(raw, b"=(|!"):
            runs = pc.match_substring_regex(text, _FORMULA)
            text, guarded = pc.if_else(runs, _joined(["'", text]), text), runs.true_count
        if self.for_terminal:
            text = _large(pa.array([printable(cell) for cell in text.to_pylist()], pa.string()))
        special = f'{self.sep}"\r\n'
        if _holds_any(raw, special.encode()):
            in_quotes = _joined(['"', pc.replace_substring(text, '"', '""'), '"'])
            text = pc.if_else(pc.match_substring_regex(text, f"[{special}]"), in_quotes, text)
        return text, guarded


class TsvRenderer(CsvRenderer):
    sep = "\t"


class _HeadedAssembler(Assembler):
    def __init__(self, renderer: CsvRenderer) -> None:
        self._renderer, self._has_header = renderer, False

    def add(self, rendered: Rendered) -> bytes:
        if self._has_header:
            return super().add(rendered)
        names, self.guarded = self._renderer.fields(pa.array(rendered.names))
        self._has_header = True
        return f"{self._renderer.sep.join(names.to_pylist())}\n".encode() + super().add(rendered)


class JsonLinesRenderer(Renderer):
    def render(self, table: pa.Table) -> Rendered:
        parts: list[pa.Array | str] = []
        for place, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
            parts.append(f"{', ' if place else '{'}{json.dumps(name, ensure_ascii=False)}: ")
            parts.append(_json_values(_decoded(cells.combine_chunks())))
        return Rendered(table.column_names, _bytes(_joined([*parts, "}\n"])))


def _json_values(cells: pa.Array) -> pa.Array:
    is_valid = cells.is_valid()
    if _is_number(cells):
        text, is_valid = _numerals(cells), pc.is_finite(cells).fill_null(False)
    elif pa.types.is_boolean(cells.type):
        text = _large(cells)
    elif pa.types.is_large_list(cells.type):  # as in candidates, which must be quick
        lists = cells.fill_null([])
        items = pa.LargeListArray.from_arrays(lists.offsets, _json_values(_decoded(lists.values)))
        text = _joined(["[", pc.binary_join(items, pa.scalar(", ", pa.large_string())), "]"])
    elif pa.types.is_nested(cells.type):
        text = _large(as_text(cells))  # which is JSON
    elif _holds_any(_bytes(text := _large(as_text(cells))), _CONTROLS + b'"\\'):
        text = pa.array(
            [json.dumps(cell, ensure_ascii=False) for cell in text.to_pylist()], text.type
        )
    else:
        text = _joined(['"', text, '"'])
    return pc.if_else(is_valid, text, pa.scalar("null", pa.large_string()))


def _is_number(cells: pa.Array) -> bool:
    return bool(pa.types.is_integer(cells.type)) or cells.type in (pa.float32(), pa.float64())


def _numerals(cells: pa.Array) -> pa.Array:
    """Spelling a number is slow, and vote shares repeat, so each is spelled once."""
    if len(pc.unique(cells[:512])) > 256:
        return _large(as_text(cells))
    encoded = cells.dictionary_encode(null_encoding="encode")
    return _large(as_text(encoded.dictionary)).take(encoded.indices)


def _decoded(cells: pa.Array) -> pa.Array:
    return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells


def _large(text: pa.Array) -> pa.Array:
    return text.cast(pa.large_string())


def _joined(parts: list[pa.Array | str], between: str = "") -> pa.Array:
    every = [*parts, between]
    return pc.binary_join_element_wise(
        *(pa.scalar(part, pa.large_string()) if isinstance(part, str) else part for part in every)
    )


def _bytes(text: pa.Array) -> bytes:
    """All the cells of a large-string array, end to end."""
    _, ends, data = text.buffers()
    if not len(text) or data is None:
        return b""
    bounds = np.frombuffer(ends, np.int64, text.offset + len(text) + 1)
    return bytes(memoryview(data)[bounds[text.offset] : bounds[-1]])


def _holds_any(raw: bytes, characters: bytes) -> bool:
    return any(character in raw for character in characters)
