"""Check the text of an option, and turn it into a value."""

import csv
import io
import math
import re
from collections.abc import Callable, Collection
from typing import Any

from knncli.errors import UsageError, did_you_mean, listed, quoted

Parser = Callable[[str], Any]  # raises ValueError with the rule that the text breaks
BLANKS = " "  # as a separator: any run of spaces and tabs
LEAVE_ONE_OUT = "loo"
TWO_WAY_MARKER = r"[+-]?\d+,0+"  # one number or two markers: the file's decimal mark decides


def parsed(name: str, parse: Parser, value: object) -> Any:
    try:
        return parse(str(value))
    except ValueError as error:
        raise UsageError(f"{name} {error}") from None


def whole_number(least: int) -> Parser:
    def parse(text: str) -> int:
        digits = text.strip()
        if not (digits.isdecimal() and len(digits) < 19 and int(digits) >= least):
            raise ValueError(f"must be a whole number from {least} up, not {quoted(text)}.")
        return int(digits)

    return parse


def number(rule: str, allowed: Callable[[float], bool]) -> Parser:
    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not (math.isfinite(value) and allowed(value)):
            raise ValueError(f"must be {rule}, not {quoted(text)}.")
        return value

    return parse


def one_of(choices: Collection[str]) -> Parser:
    def parse(text: str) -> str:
        if (choice := text.strip().lower()) not in choices:
            hint = did_you_mean(text, choices)
            raise ValueError(f"must be one of {listed(choices)}, not {quoted(text)}.{hint}")
        return choice

    return parse


def column_names(text: str) -> tuple[str, ...]:
    """Names separated by commas. As in CSV, a name that holds a comma goes in double quotes."""
    try:
        rows = list(csv.reader(io.StringIO(text, newline=None), skipinitialspace=True))
    except csv.Error:
        rows = []
    if not (names := tuple(name.strip() for row in rows for name in row if name.strip())):
        raise ValueError(f"must name a column, not {quoted(text)}.")
    return names


def separator(text: str) -> str:
    named = {"comma": ",", "semicolon": ";", "pipe": "|", "tab": "\t", "\\t": "\t"}
    named |= dict.fromkeys(("space", "blank", "blanks", "whitespace", "\\s+"), BLANKS)
    character = named.get(text.lower(), text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        hint = did_you_mean(text, named)
        raise ValueError(
            f"must be one ASCII character, 'tab' or 'space', not {quoted(text)}.{hint}"
        )
    return character


def thousands_mark(text: str) -> str:
    mark = one_of((",", ".", "'", "_", "space"))("space" if text.isspace() else text)
    return " " if mark == "space" else str(mark)


def encoding_name(text: str) -> str:
    try:
        "a".encode(text)
    except LookupError, ValueError:
        hint = did_you_mean(text, ("utf-8", "utf-16", "latin-1", "cp1252"))
        raise ValueError(f"must name a text encoding, not {quoted(text)}.{hint}") from None
    return text


def date_pattern(text: str) -> str:
    if "%" not in text:
        raise ValueError(f"must be a pattern such as %d/%m/%Y, not {quoted(text)}.")
    return text


def markers(text: str) -> tuple[str, ...]:
    if re.fullmatch(TWO_WAY_MARKER, text.strip()):
        return (text.strip(),)
    return tuple(marker.strip() for marker in text.split(","))


def gate_limit(text: str) -> tuple[tuple[str, float]]:
    name, _, value = text.rpartition("=")
    if not name.strip():
        raise ValueError(f"must look like NAME=VALUE, not {quoted(text)}.")
    return ((name.strip(), number("given a finite limit", math.isfinite)(value)),)


def fold_count(text: str) -> int | str:
    try:
        return LEAVE_ONE_OUT if text.lower() == LEAVE_ONE_OUT else int(whole_number(2)(text))
    except ValueError:
        raise ValueError(
            f"must be 'loo' or a whole number from 2 up, not {quoted(text)}."
        ) from None


def labelled_share(text: str) -> tuple[str, float]:
    label, _, value = text.rpartition("=")
    if not label.strip():
        raise ValueError(f"must be a label and a share, such as yes=0.8, not {quoted(text)}.")
    return label.strip(), float(
        number("given a share from 0 to 1", lambda share: 0 <= share <= 1)(value)
    )
