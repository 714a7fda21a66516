"""Cells of any type, seen as text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli.core.arrays import Ints, Mask
from knncli.table.names import tidy

_OPAQUE = (
    pa.types.is_nested,
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_fixed_size_binary,
    pa.types.is_binary_view,
)


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string())


def is_plain(cells: pa.Array) -> bool:
    """Whether each cell is one value: not a list, a record or raw bytes."""
    kind = cells.type
    return not (isinstance(kind, pa.BaseExtensionType) or any(test(kind) for test in _OPAQUE))


def as_text(cells: pa.Array) -> pa.Array:
    """Cells spelled as pandas would write them to CSV, with '' for a null."""
    if pa.types.is_boolean(cells.type):
        cells = pc.if_else(cells, "True", "False")
    elif pa.types.is_floating(cells.type):
        digits = cells.cast(pa.string())
        is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(digits, "-"))
        cells = pc.binary_join_element_wise(digits, pc.if_else(is_whole, ".0", ""), "")
    elif pa.types.is_timestamp(cells.type):
        cells = pc.replace_substring_regex(cells.cast(pa.string()), r"\.0+($|[Z+-])", r"\1")
    elif not is_plain(cells):
        cells = pa.array([_spelled(cell) for cell in cells.to_pylist()], pa.string())
    text = cells if is_text(cells) else cells.cast(pa.string())
    return text.fill_null("") if text.null_count else text


def id_text(cells: pa.Array) -> pa.Array:
    return as_text(cells)


def _spelled(cell: object) -> str | None:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return None if cell is None else str(cell)


def distinct(cells: pa.Array) -> tuple[pa.Array, Ints]:
    """The different spellings, trimmed and NFC-normalised, and which one each cell has.

    Two spellings may tidy to the same text.
    """
    if not (is_text(cells) or pa.types.is_integer(cells.type)):
        cells = as_text(cells)
    encoded = cells.dictionary_encode(null_encoding="encode")
    texts = pc.utf8_trim_whitespace(as_text(encoded.dictionary).cast(pa.large_string()))
    if not pc.all(pc.string_is_ascii(texts), min_count=0).as_py():
        texts = pa.array([tidy(text) for text in texts.to_pylist()], pa.large_string())
    return texts, encoded.indices.to_numpy().astype(np.intp)


def matching(texts: pa.Array, pattern: str) -> Mask:
    """Which texts match the regular expression from end to end."""
    found: Mask = pc.match_substring_regex(texts, f"^(?:{pattern})$").to_numpy(False)
    return found
