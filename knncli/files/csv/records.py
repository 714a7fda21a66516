"""Split lines into fields with the standard library, which says where every record begins."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from knncli import limits
from knncli.parsers import BLANKS

csv.field_size_limit(4 * limits.LINE_LENGTH)


class Record(NamedTuple):
    start: int  # lines, counted from 0
    stop: int
    fields: list[str]


def has_padded_quotes(text: str, sep: str) -> bool:
    """Whether a space comes between the start of some field and a quote."""
    return ' "' in text and bool(re.search(rf'(?:^|{re.escape(sep)}) +"', text, re.MULTILINE))


def records(
    lines: Iterable[str], sep: str, *, padded: bool, strict: bool = False
) -> Iterator[Record]:
    """`lines` have no line ends. `padded` skips the spaces that begin a field."""
    if sep == BLANKS:
        lines = (line.replace("\t", " ").strip(" ") for line in lines)
    ended = (line + "\n" for line in lines)
    reader = csv.reader(
        ended, delimiter=sep, skipinitialspace=padded or sep == BLANKS, strict=strict
    )
    start = 0
    for fields in reader:
        yield Record(start, reader.line_num, fields)
        start = reader.line_num


def is_well_quoted(lines: list[str], sep: str, *, padded: bool) -> bool:
    try:
        return len(list(records(lines, sep, padded=padded, strict=True))) == 1
    except csv.Error:
        return False


def filled_width(fields: list[str]) -> int:
    """The number of fields up to the last one that is not blank."""
    width = len(fields)
    while width and not fields[width - 1].strip():
        width -= 1
    return width


def fitted(fields: list[str], width: int, sep: str) -> list[str] | None:
    """Exactly `width` fields, if the surplus is only a trailing or doubled separator."""
    if len(fields) < width:
        return None
    if filled_width(fields) <= width:
        return fields[:width]
    filled = [field for field in fields if field]
    return filled if sep == "\t" and len(filled) == width else None
