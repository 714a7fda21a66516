"""Read cells as numbers."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli import limits
from knncli.core.arrays import Floats, Mask, spans
from knncli.errors import quoted
from knncli.table.batch import Batch
from knncli.table.parse.text import distinct, duration_seconds, is_plain, is_text, matching
from knncli.table.parse.value_format import ValueFormat

# Of a missing number. 'none' could as well mean zero, so only Python's own spelling counts.
_ANY_CASE_MARKERS = ("", "NA", "N/A", "NaN", "null", "?", "#N/A", "<NA>", ".")
_EXACT_MARKERS = ("None", "\\N")
MARKERS = _ANY_CASE_MARKERS + _EXACT_MARKERS

_UNREADABLE = np.finfo(float).max  # not infinity yet, which --na may name
_EXPONENT = r"([eE][+-]?\d+)?"
_PLAIN = rf"[+-]?((\d+\.?\d*|\.\d+){_EXPONENT}|(?i:inf|infinity))"
EITHER_WAY = r"\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*"
_GAP = r"[ \x{a0}\x{202f}\x{2009}]"
_DIGITS = rf"(\p{{Nd}}{{1,3}}((,\p{{Nd}}{{2}})*([.,'\x{{2019}}_]|{_GAP})\p{{Nd}}{{3}})+|\p{{Nd}}*)"
_CURRENCY = (
    r"([A-Z]{0,2}\p{Sc}|[kK]r\.?|Rs\.?|Fr\.|zł|Kč|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|INR|BRL|MXN"
    r"|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|ZAR|SGD|HKD|TWD|KRW|IDR|MYR|THB|PHP|VND|AED|SAR|ILS"
    r"|EGP|NGN|KES|PKR|ARS|CLP|COP|BTC)"
)
_SIGN = r"[(<>~'+\x{2212}-]?"
_ANY_SPELLING = (
    rf"{_SIGN}({_CURRENCY}{_GAP}*{_SIGN})?{_DIGITS}([.,\x{{ff0e}}]\p{{Nd}}*)?{_EXPONENT}"
    rf"\)?({_GAP}?(%|{_CURRENCY}))?[)+-]?"
)


def looks_numeric(texts: pa.Array) -> Mask:
    """Which tidy texts a person would call numbers, whether or not they can be read."""
    found = matching(texts, _PLAIN)
    # The full pattern is slow to compile, and most columns have no cell that needs it.
    if (others := ~found & matching(texts, r".*([0-9]|[^ -~]).*")).any():
        rest = texts.filter(others)
        found[others] = matching(rest, _ANY_SPELLING) & matching(rest, r".*\p{Nd}.*")
    return found


def is_marker(texts: pa.Array, markers: Iterable[str]) -> Mask:
    lowered = pa.array([marker.lower() for marker in markers], texts.type)
    found: Mask = pc.is_in(pc.utf8_lower(texts), lowered).to_numpy(False)
    return found


def is_missing(texts: pa.Array, markers: tuple[str, ...] = ()) -> Mask:
    """Which tidy texts stand for a missing number. `markers` are the user's."""
    exact: Mask = pc.is_in(texts, pa.array(_EXACT_MARKERS, texts.type)).to_numpy(False)
    return exact | is_marker(texts, _ANY_CASE_MARKERS + markers)


def shows_decimal(texts: pa.Array, mark: str) -> Mask:
    """Which texts are numbers in which this mark can only be the decimal one."""
    grouping = "," if mark == "." else r"\."
    whole = rf"(\d+(({grouping}|['_]|{_GAP})\d{{2,3}})*)"
    point = re.escape(mark)
    number = rf"\s*[+\x{{2212}}-]?({whole}?{point}\d+|\d+{point}){_EXPONENT}\s*"
    found = matching(texts, number)
    return found & ~matching(texts, EITHER_WAY) if found.any() else found


def read_numbers(cells: pa.Array, value_format: ValueFormat) -> Floats:
    """NaN where a cell is missing, and infinity where it cannot be read."""
    return _screened(_parsed(cells, value_format), value_format)


def number_columns(batch: Batch, names: Sequence[str]) -> Floats:
    """(columns, rows), before any marker is matched as a number. A word is a huge value."""
    own_names = [batch.located.names[name] for name in names]
    is_float = (batch.frame.dtypes[own_names] == np.float64).to_numpy()
    floats = batch.frame[list(compress(own_names, is_float))].to_numpy(np.float64).T
    if is_float.all():
        return floats
    columns = np.empty((len(names), len(batch)))
    columns[is_float] = floats
    for place in np.flatnonzero(~is_float).tolist():
        columns[place] = _parsed(batch.column(names[place]), batch.value_format)
    return columns


def read_number_columns(batch: Batch, names: Sequence[str]) -> Floats:
    """`read_numbers` for many columns at once, as (rows, columns)."""
    columns = number_columns(batch, names)
    numbers = np.empty(columns.shape[::-1])
    for span in spans(len(batch), 1024):  # a transpose in cache-sized steps
        numbers[span] = columns[:, span].T
    return _screened(numbers, batch.value_format)


def _screened(numbers: Floats, value_format: ValueFormat) -> Floats:
    for marker in value_format.markers:
        with suppress(ValueError):
            numbers = np.where(numbers == float(marker), np.nan, numbers)
    cells = numbers.ravel()
    if (
        max(np.fmax.reduce(cells, initial=0), -np.fmin.reduce(cells, initial=0))
        > limits.NUMBER_SIZE
    ):
        numbers = np.where(np.abs(numbers) > limits.NUMBER_SIZE, np.inf, numbers)
    return numbers


def _parsed(cells: pa.Array, value_format: ValueFormat) -> Floats:
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return _floats(cells)
    if pa.types.is_duration(cells.type):
        in_ticks = value_format.durations_in_ticks
        return _floats(cells.cast(pa.int64())) if in_ticks else duration_seconds(cells)
    if not is_plain(cells):
        return np.full(len(cells), _UNREADABLE)
    if not is_text(cells):
        value_format = value_format.with_decimal(".")  # a typed value has no spelling of its own
    elif value_format.decimal != ",":
        with suppress(pa.ArrowInvalid):
            _floats(cells[:64])  # a cast is slow to fail, so try a few cells first
            return _floats(cells)

    texts, which = distinct(cells)
    missing = is_missing(texts, value_format.markers)
    texts = pc.replace_substring(texts, "\N{MINUS SIGN}", "-")
    if mark := value_format.thousands:
        gap = _GAP if mark == " " else re.escape(mark)
        grouped = matching(texts, rf"[+-]?[1-9]\d{{0,2}}({gap}\d{{2}})*({gap}\d{{3}})+([.,]\d*)?")
        grouped &= ~matching(texts, rf".*{gap}(\d{{0,2}}|\d{{4,}})")
        texts = pc.if_else(grouped, pc.replace_substring_regex(texts, gap, ""), texts)
    if value_format.decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "point"), ",", ".")
    readable = matching(texts, _PLAIN) & ~missing
    values = np.where(missing, np.nan, _UNREADABLE)
    values[readable] = _floats(texts.filter(readable))
    return values[which]


def _floats(cells: pa.Array) -> Floats:
    values: Floats = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return values


def number_fault(text: str) -> str:
    """Why a cell could not be read, and the option that mends it."""
    texts = pa.array([text.strip()])
    if matching(texts, _PLAIN)[0] and abs(float(text)) > limits.NUMBER_SIZE:
        return (
            f"{quoted(text)} is infinite or above {limits.NUMBER_SIZE:g} in "
            "size. Fix it, or use --na"
        )
    if matching(texts, rf"[+-]?\d+(([.,']|{_GAP})\d+)+")[0]:
        return (
            f"{quoted(text)} is not a number as this file spells them. Set --decimal or --thousands"
        )
    return f"{quoted(text)} is not a number. Fix it, or use --na if it means missing"
