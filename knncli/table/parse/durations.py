"""Read lengths of time as seconds."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli.core.arrays import Floats, Mask
from knncli.table.parse.numbers import read_numbers
from knncli.table.parse.text import distinct, is_text, matching
from knncli.table.parse.value_format import ValueFormat

_SECONDS = r"(?P<s>\d+(?:\.\d+)?)"
_SPELLINGS = (
    # As pandas, Python and PostgreSQL print them. The clock adds to the days, even negative ones.
    rf"(?:(?P<d>[+-]?\d+) days?,? ?)?(?:\+?(?P<h>\d+):(?P<m>\d\d):{_SECONDS})?",
    rf"P(?:(?P<d>-?\d+)D)?T(?:(?P<h>\d+)H)?(?:(?P<m>\d+)M)?(?:{_SECONDS}S)?",  # ISO 8601
)
_UNIT_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


def look_like_durations(texts: pa.Array) -> Mask:
    """A bare clock, such as 9:36:00, counts only beside others: alone it is a time of day."""
    if not matching(texts, r"[+-]?\d+ day.*|P[\dT-].*").any():
        return np.zeros(len(texts), bool)
    return ~np.isnan(_seconds(texts))


def read_durations(cells: pa.Array, value_format: ValueFormat) -> Floats:
    """As `read_numbers`, which takes a typed duration, or a plain number of seconds."""
    values = read_numbers(cells, value_format)
    if not (is_text(cells) and np.isinf(values).any()):
        return values
    texts, which = distinct(cells)
    seconds = _seconds(texts)[which]
    return np.where(np.isnan(seconds), values, seconds)


def _seconds(texts: pa.Array) -> Floats:
    seconds, has_digit = np.full(len(texts), np.nan), matching(texts, r".*\d.*")
    for spelling in _SPELLINGS:
        fits = matching(texts, spelling) & has_digit
        fields = pc.extract_regex(texts.filter(fits), f"^{spelling}$")
        seconds[fits] = 0
        for name, size in _UNIT_SECONDS.items():
            digits = pc.struct_field(fields, name)
            amounts = pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64())
            seconds[fits] += amounts.to_numpy() * size
    return seconds
