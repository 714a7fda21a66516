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
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from knncli.core.arrays import Floats, Mask, spread_sample
from knncli.errors import KnnError, UsageError, quoted
from knncli.table.parse.numbers import is_missing
from knncli.table.parse.text import distinct, matching
from knncli.table.parse.value_format import ValueFormat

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


def fitting_formats(texts: pa.Array, preferred: Iterable[str | None]) -> tuple[str, ...]:
    """The first preferred format that reads any text, else the one that reads most.

    If the same with day and month swapped reads as many, that comes too.
    """
    for pattern in filter(None, preferred):
        if np.isfinite(_seconds(texts, pattern)).any():
            return (pattern,)
    texts = texts.filter(looks_dated(texts, None))
    if not len(texts):
        return ()
    examples = texts.take(spread_sample(len(texts), 20)).to_pylist()
    best = best_formats(texts, tuple(dict.fromkeys(_candidates(examples))))
    if not np.isfinite(_seconds(texts, best[0])).any():
        return ()
    swapped = re.sub("%[dm]", lambda field: "%m" if field[0] == "%d" else "%d", best[0])
    return (best[0], swapped) if swapped in best[1:] else best[:1]


def best_formats(texts: pa.Array, patterns: tuple[str, ...]) -> tuple[str, ...]:
    """Those that read the most texts."""
    counts = [int(np.isfinite(_seconds(texts, pattern)).sum()) for pattern in patterns]
    return tuple(one for one, count in zip(patterns, counts, strict=True) if count == max(counts))


def refuse_ambiguous(texts: pa.Array, patterns: tuple[str, ...], source: str, column: str) -> None:
    if len(patterns) < 2:
        return
    first, second = (_seconds(texts, pattern) for pattern in patterns)
    for place in np.flatnonzero(first != second)[:1]:
        raise KnnError(
            f"{source}, column {quoted(column)}: day and month cannot be told apart in "
            f"{quoted(texts[place])}. Use --date-format '{patterns[0]}' or '{patterns[1]}'."
        )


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


def read_dates(name: str, cells: pa.Array, value_format: ValueFormat) -> Floats:
    """NaN where a cell is missing, and infinity where it cannot be read."""
    if is_dated(cells):
        ticks = cells.cast(pa.timestamp("us"), safe=False).cast(pa.int64())
        seconds: Floats = ticks.to_numpy(zero_copy_only=False) / 1e6
        return seconds
    texts, which = distinct(cells)
    pattern = next(iter(value_format.date_formats.get(name, ())), None)
    values = _seconds(texts, pattern) if pattern else np.full(len(texts), np.inf)
    return np.where(is_missing(texts, ("NaT", *value_format.markers)), np.nan, values)[which]


def _seconds(texts: pa.Array, pattern: str) -> Floats:
    # pandas would also take 'today', and as ISO a bare year.
    plausible = matching(texts, rf"{_YEAR_FIRST}.*" if pattern == ISO else r".*\d.*")
    values = np.full(len(texts), np.inf)
    if pattern == ISO:
        texts = pc.replace_substring_regex(texts, " (UTC|GMT)$", "")
    # Many writers leave out a fraction of a second that is zero.
    whole = pattern.replace("%S.%f", "%S")
    for variant in dict.fromkeys([pattern, whole, whole.replace("%S", "%S.%f")]):
        values[plausible] = _by_pattern(texts.filter(plausible), variant)
        plausible = plausible & np.isinf(values)
    return values


def _by_pattern(texts: pa.Array, pattern: str) -> Floats:
    try:
        moments = pd.to_datetime(texts.to_pandas(), format=pattern, errors="coerce", utc=True)
    except Exception as error:  # a ValueError, or a regular expression's own
        raise UsageError(f"--date-format {quoted(pattern)} is not valid: {error}") from None
    ticks = moments.dt.as_unit("us").astype(np.int64).to_numpy()
    seconds: Floats = np.where(moments.isna(), np.inf, ticks / 1e6)
    return seconds


def date_fault(text: str, pattern: str | None) -> str:
    spelled = "" if pattern is None else f" spelled {'%Y-%m-%d' if pattern == ISO else pattern}"
    return (
        f"{quoted(text)} is not a date{spelled}. Set --date-format, or use --na if it means missing"
    )


def date_text(seconds: float) -> str:
    moment = np.datetime_as_string(np.datetime64(round(seconds), "s"))
    return str(moment).removesuffix("T00:00:00").replace("T", " ")
