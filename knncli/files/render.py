"""Turn a table into the bytes of an output format, a column at a time."""

import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli.errors import printable
from knncli.table.text import as_text

SEPARATORS = {"csv": ",", "tsv": "\t"}
_FORMULA = r"(?s)^(=|[+\-@].*[(|!])"
_CONTROLS = bytes(range(32))


@dataclass(frozen=True)
class Rendered:
    names: list[str]
    body: bytes | pa.Table  # Parquet is encoded as it is written
    guarded: int = 0  # cells that got a ' in front


@dataclass(frozen=True)
class Style:
    format: str
    verbatim: bool
    for_terminal: bool

    def render(self, table: pa.Table) -> Rendered:
        if self.format == "parquet":
            return Rendered(table.column_names, table)
        columns = [column.combine_chunks() for column in table.columns]
        if self.format == "jsonl":
            return Rendered(table.column_names, _json_lines(table.column_names, columns))
        fields, guarded = zip(*map(self._fields, columns), strict=True)
        parts = [*fields[:-1], _joined([fields[-1], "\n"])]
        return Rendered(
            table.column_names, _bytes(_joined(parts, SEPARATORS[self.format])), sum(guarded)
        )

    def header(self, names: list[str]) -> tuple[bytes, int]:
        if self.format not in SEPARATORS:
            return b"", 0
        fields, guarded = self._fields(pa.array(names))
        return f"{SEPARATORS[self.format].join(fields.to_pylist())}\n".encode(), guarded

    def _fields(self, cells: pa.Array) -> tuple[pa.Array, int]:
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
        special = f'{SEPARATORS[self.format]}"\r\n'
        if _holds_any(raw, special.encode()):
            in_quotes = _joined(['"', pc.replace_substring(text, '"', '""'), '"'])
            text = pc.if_else(pc.match_substring_regex(text, f"[{special}]"), in_quotes, text)
        return text, guarded


def _json_lines(names: list[str], columns: list[pa.Array]) -> bytes:
    parts: list[pa.Array | str] = []
    for place, (name, cells) in enumerate(zip(names, map(_decoded, columns), strict=True)):
        parts += [
            f"{', ' if place else '{'}{json.dumps(name, ensure_ascii=False)}: ",
            _json_values(cells),
        ]
    return _bytes(_joined([*parts, "}\n"]))


def _json_values(cells: pa.Array) -> pa.Array:
    is_valid = cells.is_valid()
    if _is_number(cells):
        text, is_valid = _numerals(cells), pc.is_finite(cells).fill_null(False)
    elif pa.types.is_boolean(cells.type):
        text = _large(cells)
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
