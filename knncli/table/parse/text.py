"""Cells of any type, seen as text."""

import json
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli.core.arrays import Floats, Ints, Mask
from knncli.table.names import tidy

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}  # in a second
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
        cells = _float_text(cells)
    elif pa.types.is_timestamp(cells.type) or pa.types.is_time(cells.type):
        cells = _without_idle_zeros(cells.cast(pa.string()))
    elif pa.types.is_duration(cells.type):
        cells = _duration_text(cells)
    elif not is_plain(cells):
        cells = pa.array([_spelled(cell) for cell in cells.to_pylist()], pa.string())
    text = cells if is_text(cells) else cells.cast(pa.string())
    return text.fill_null("") if text.null_count else text


def id_text(cells: pa.Array) -> pa.Array:
    """As `as_text`, but a whole number has no '.0', which a gap in its column would have added."""
    if not pa.types.is_floating(cells.type):
        return as_text(cells)
    return pc.replace_substring_regex(as_text(cells), r"\.0$", "")


def duration_seconds(cells: pa.Array) -> Floats:
    """The same in any unit. NaN for a null."""
    per_second = _TICKS[cells.type.unit]
    whole, ticks = np.divmod(cells.cast(pa.int64()).fill_null(0).to_numpy(), per_second)
    seconds: Floats = np.where(cells.is_null().to_numpy(False), np.nan, whole + ticks / per_second)
    return seconds


def _float_text(cells: pa.Array) -> pa.Array:
    digits = cells.cast(pa.string())
    # Arrow turns to exponents at 1e10, where Python and pandas wait until 1e16.
    sizes = np.abs(cells.to_numpy(False))
    if cells.type == pa.float64() and (is_long := (sizes >= 1e10) & (sizes < 1e16)).any():
        plain = pa.array(map(repr, cells.filter(is_long).to_pylist()), pa.string())
        digits = pc.replace_with_mask(digits, pa.array(is_long), plain)
    is_whole = pc.ascii_is_decimal(pc.ascii_ltrim(digits, "-"))
    return pc.binary_join_element_wise(digits, pc.if_else(is_whole, ".0", ""), "")


def _without_idle_zeros(clocks: pa.Array) -> pa.Array:
    """How many zeros Arrow prints after the seconds depends on the unit that they were saved in."""
    return pc.replace_substring_regex(clocks, r"(?:\.|(\.\d*[1-9]))0+($|[Z+-])", r"\1\2")


def _duration_text(cells: pa.Array) -> pa.Array:
    per_second = _TICKS[cells.type.unit]
    days, ticks = np.divmod(cells.cast(pa.int64()).fill_null(0).to_numpy(), 86_400 * per_second)
    clocks = pa.array(
        ticks * (_TICKS["ns"] // per_second), pa.time64("ns"), cells.is_null().to_numpy(False)
    )
    between = pc.if_else(days < 0, " days +", " days ")
    clocks = _without_idle_zeros(clocks.cast(pa.string()))
    return pc.binary_join_element_wise(pa.array(days).cast(pa.string()), between, clocks, "")


def _spelled(cell: object) -> str | None:
    if isinstance(cell, list | dict):
        return json.dumps(_for_json(cell), ensure_ascii=False)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return None if cell is None else str(cell)


def _for_json(value: object) -> Any:
    if isinstance(value, dict):
        return {key: _for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int) else _spelled(value)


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
