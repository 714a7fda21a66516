"""Read cells as dates, which are seconds since 1970 in UTC."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from knncli.core.arrays import Floats, Mask
from knncli.errors import KnnError, UsageError, quoted
from knncli.table.batch import Spelling
from knncli.table.numbers import MARKERS, is_marker
from knncli.table.text import distinct, matching

ISO = "ISO8601"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_DATE = (
    rf"{_YEAR_FIRST}|\d\d?[-/.]\d\d?[-/.]\d{{4}}|\d\d?[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[ /-]?{_MONTH}[ /-]?(\d\d){{1,2}}|{_MONTH} +\d\d?,?( [\d:]+)? \d{{4}}"
    rf"|\d{{4}}-(0[1-9]|1[0-2])|{_MONTH}[ -]\d{{4}}|\d{{4}}年\d\d?月\d\d?日"
)
_WEEKDAY = r"(?i:mon|tue|wed|thu|fri|sat|sun)[a-zA-Z]*,? "
_DAYS = (
    [f"%Y{mark}%m{mark}%d" for mark in "-/."]
    + [
        mark.join([*order, year])
        for mark in "/.-"
        for order in (("%d", "%m"), ("%m", "%d"))
        for year in ("%Y", "%y")
    ]
    + [
        mark.join(["%d", month, year])
        for mark in (" ", "-", "/", "")
        for month in ("%b", "%B")
        for year in ("%Y", "%y")
    ]
    + [f"{month} %d{comma} %Y" for month in ("%b", "%B") for comma in (",", "")]
    + ["%Y-%m", "%b %Y", "%B %Y", "%b-%Y", "%Y年%m月%d日"]
)
_TIMES = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z")


def is_dated(cells: pa.Array) -> bool:
    return bool(pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type))


def looks_dated(texts: pa.Array, given_format: str | None) -> Mask:
    """Which tidy texts a person would call dates, whether or not they can be read."""
    looks = matching(texts, rf"({_WEEKDAY})?({_DATE})([ T,:]+\d\d?:.*)?")
    return looks | np.isfinite(_seconds(texts, given_format)) if given_format else looks


def settle_date_format(
    name: str, cells: pa.Array, spelling: Spelling, source: str, stored: str | None = None
) -> None:
    """Fix a column's format for this file: the given one, the model's, or the one that fits."""
    if name in spelling.date_formats or is_dated(cells):
        return
    texts = distinct(cells)[0]
    for preferred in filter(None, (spelling.reading.date_format, stored)):
        if np.isfinite(_seconds(texts, preferred)).any():
            spelling.date_formats[name] = preferred
            return
    texts = texts.filter(looks_dated(texts, None))
    readings = {
        pattern: _seconds(texts, pattern) for pattern in _candidates(texts[:20].to_pylist())
    }
    counts = {pattern: int(np.isfinite(values).sum()) for pattern, values in readings.items()}
    best = [pattern for pattern, count in counts.items() if count == max(counts.values()) > 0]
    for other in best[1:]:
        first, second = readings[best[0]], readings[other]
        if len(differing := np.flatnonzero((first != second) & np.isfinite(first + second))):
            raise KnnError(
                f"{source}, column {quoted(name)}: day and month cannot be told apart in "
                f"{quoted(texts[differing[0]])}. Use --date-format '{best[0]}' or '{other}'."
            )
    if best:
        spelling.date_formats[name] = best[0]


def _candidates(examples: list[str]) -> Iterable[str]:
    yield ISO
    with warnings.catch_warnings(action="ignore"):  # pandas knows the rarer spellings
        guesses = [
            guess_datetime_format(text, first) for text in examples[:5] for first in (True, False)
        ]
    yield from (
        guess for guess in guesses if guess and "%Y" in guess and not re.match("%Y.?%d", guess)
    )
    for day in _DAYS:
        # Few of the days can match, which spares trying every time with every day.
        words = day.count(" ") + 1
        if any(_fits(" ".join(text.split()[:words]), day) for text in examples):
            patterns = map("".join, product([day], _TIMES))
            yield from (one for one in patterns if any(_fits(text, one) for text in examples))


def _fits(text: str, pattern: str) -> bool:
    with suppress(ValueError):
        return bool(datetime.strptime(text, pattern))
    return False


def read_dates(name: str, cells: pa.Array, spelling: Spelling) -> Floats:
    """NaN where a cell is missing, and infinity where it cannot be read."""
    if is_dated(cells):
        ticks = cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        seconds: Floats = ticks.to_numpy(zero_copy_only=False) / 1e6
        return seconds
    texts, which = distinct(cells)
    pattern = spelling.date_formats.get(name)
    values = _seconds(texts, pattern) if pattern else np.full(len(texts), np.inf)
    return np.where(is_marker(texts, (*MARKERS, "NaT", *spelling.reading.na)), np.nan, values)[
        which
    ]


def _seconds(texts: pa.Array, pattern: str) -> Floats:
    # pandas would also take 'today', and as ISO a bare year.
    plausible = matching(texts, rf"{_YEAR_FIRST}.*" if pattern == ISO else r".*\d.*")
    try:
        moments = pd.to_datetime(
            texts.filter(plausible).to_pandas(), format=pattern, errors="coerce", utc=True
        )
    except Exception as error:  # a ValueError, or a regular expression's own
        raise UsageError(f"--date-format {quoted(pattern)} is not valid: {error}") from None
    values = np.full(len(texts), np.inf)
    ticks = moments.dt.as_unit("us").astype(np.int64).to_numpy()
    values[plausible] = np.where(moments.isna(), np.inf, ticks / 1e6)
    return values


def date_fault(text: str, pattern: str | None) -> str:
    spelled = "" if pattern is None else f" spelled {'%Y-%m-%d' if pattern == ISO else pattern}"
    return (
        f"{quoted(text)} is not a date{spelled}. Set --date-format, or use --na if it means missing"
    )


def date_text(seconds: float) -> str:
    moment = np.datetime_as_string(np.datetime64(round(seconds), "s"))
    return str(moment).removesuffix("T00:00:00").replace("T", " ")
