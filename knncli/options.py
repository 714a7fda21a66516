"""Options, each declared once: its name, default, check and help serve flags, YAML and Python."""

import csv
import io
import math
from collections.abc import Callable, Collection
from dataclasses import MISSING, dataclass, field
from typing import Any

from knncli.errors import UsageError, did_you_mean, listed, quoted

Parser = Callable[[str], Any]  # raises ValueError with the rule that the text breaks
BLANKS = " "  # as a separator: any run of spaces and tabs


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str  # empty for a switch
    parse: Parser
    short: str | None
    repeatable: bool  # each use parses to a tuple, and the tuples are joined


def option(
    help: str,
    metavar: str = "",
    parse: Parser = str,
    *,
    default: Any = MISSING,
    short: str | None = None,
) -> Any:
    """A dataclass field that is also an option. One whose default is () can be repeated."""
    declared = Option(help, metavar, parse, short, repeatable=default == ())
    return field(default=default, metadata={"option": declared})


def switch(help: str, short: str | None = None) -> Any:
    return option(help, default=False, short=short)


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


def _separator(text: str) -> str:
    named = {"comma": ",", "semicolon": ";", "pipe": "|", "tab": "\t", "\\t": "\t"}
    named |= dict.fromkeys(("space", "blank", "blanks", "whitespace", "\\s+"), BLANKS)
    character = named.get(text.lower(), text)
    if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
        hint = did_you_mean(text, named)
        raise ValueError(
            f"must be one ASCII character, 'tab' or 'space', not {quoted(text)}.{hint}"
        )
    return character


def _thousands(text: str) -> str:
    mark = one_of((",", ".", "'", "_", "space"))("space" if text.isspace() else text)
    return " " if mark == "space" else str(mark)


def _encoding(text: str) -> str:
    try:
        "a".encode(text)
    except (LookupError, ValueError):
        hint = did_you_mean(text, ("utf-8", "utf-16", "latin-1", "cp1252"))
        raise ValueError(f"must name a text encoding, not {quoted(text)}.{hint}") from None
    return text


def _date_format(text: str) -> str:
    if "%" not in text:
        raise ValueError(f"must be a pattern such as %d/%m/%Y, not {quoted(text)}.")
    return text


def _markers(text: str) -> tuple[str, ...]:
    # A number with a decimal comma, such as -200,0, must not make 0 a marker.
    whole, _, fraction = text.partition(",")
    if whole.lstrip("+-").isdecimal() and fraction and not fraction.strip("0"):
        return (whole,)
    return tuple(marker.strip() for marker in text.split(","))


@dataclass(frozen=True)
class Reading:
    """How a text table is spelled."""

    heading = "Reading tables"

    sep: str | None = option(
        "The field separator, or 'tab' or 'space'. Default: found from the header.",
        "CHAR",
        _separator,
        default=None,
    )
    decimal: str | None = option("The decimal mark.", ".|,", one_of((".", ",")), default=None)
    thousands: str | None = option(
        "The thousands mark, or 'space'.", "CHAR", _thousands, default=None
    )
    encoding: str = option("The text encoding.", "NAME", _encoding, default="utf-8")
    na: tuple[str, ...] = option(
        "More markers of a missing value.", "TEXT,...", _markers, default=()
    )
    date_format: str | None = option(
        "How dates are spelled, such as %d/%m/%Y.", "FORMAT", _date_format, default=None
    )
    no_header: bool = switch("There is no header; the columns are c1, c2, ...")
    skip_rows: int = option(
        "Lines to skip at the top of each file.", "N", whole_number(0), default=0
    )

    def __post_init__(self) -> None:
        if self.thousands and self.thousands == self.decimal:
            raise UsageError("--thousands and --decimal must be different marks.")


TASKS = ("classification", "regression")


@dataclass(frozen=True)
class Columns:
    """Which of a training table's columns play which part."""

    heading = "Columns"

    target: str | None = option(
        "The column to predict.", "COL", str.strip, default=None, short="-t"
    )
    task: str | None = option(
        "classification (the default) or regression.", "TASK", one_of(TASKS), default=None
    )
    features: tuple[str, ...] = option("Use only these columns.", "COLS", column_names, default=())
    ignore: tuple[str, ...] = option("Leave these columns out.", "COLS", column_names, default=())
    id: tuple[str, ...] = option(
        "Columns that name a row. They are copied to outputs.", "COLS", column_names, default=()
    )
    categorical: tuple[str, ...] = option(
        "Read these columns as categories.", "COLS", column_names, default=()
    )


def _limit(text: str) -> tuple[tuple[str, float]]:
    name, _, value = text.rpartition("=")
    if not name.strip():
        raise ValueError(f"must look like NAME=VALUE, not {quoted(text)}.")
    return ((name.strip(), number("given a finite limit", math.isfinite)(value)),)


@dataclass(frozen=True)
class Gates:
    """Limits on figures, which decide the exit code."""

    heading = "Gates"

    min: tuple[tuple[str, float], ...] = option(
        "Exit with 3 if a figure is below this. Repeatable.", "NAME=VALUE", _limit, default=()
    )
    max: tuple[tuple[str, float], ...] = option(
        "Exit with 3 if a figure is above this. Repeatable.", "NAME=VALUE", _limit, default=()
    )


LEAVE_ONE_OUT = "loo"


def _folds(text: str) -> int | str:
    try:
        return LEAVE_ONE_OUT if text.lower() == LEAVE_ONE_OUT else int(whole_number(2)(text))
    except ValueError:
        raise ValueError(
            f"must be 'loo' or a whole number from 2 up, not {quoted(text)}."
        ) from None


def seed_option() -> Any:
    return option("Seeds every random choice.", "N", whole_number(0), default=0)


@dataclass(frozen=True)
class Folding:
    """How cross-validation divides the rows."""

    heading = "Folds"

    folds: int | str | None = option(
        "The number of folds, or 'loo' for leave-one-out. Default: 5.",
        "N|loo",
        _folds,
        default=None,
    )
    holdout: float | None = option(
        "Test once, on this share of the rows.",
        "SHARE",
        number("between 0 and 1", lambda share: 0 < share < 1),
        default=None,
    )
    no_shuffle: bool = switch("Rows are in time order: test on unbroken runs of them.")
    group: str | None = option(
        "Keep rows with the same value here in one fold.", "COL", str.strip, default=None
    )
    seed: int = seed_option()

    def __post_init__(self) -> None:
        if self.holdout and self.folds:
            raise UsageError("Give --folds or --holdout, not both.")
        if self.group and self.folds == LEAVE_ONE_OUT:
            raise UsageError(
                "--folds loo leaves out single rows, so it cannot keep a --group whole."
            )


FORMATS = ("csv", "tsv", "parquet", "jsonl")


@dataclass(frozen=True)
class Writing:
    """Where and how a table is written."""

    heading = "Output"

    output: str | None = option(
        "The file to write: .csv, .csv.gz, .tsv, .parquet or .jsonl.",
        "FILE",
        default=None,
        short="-o",
    )
    format: str | None = option(
        "csv, tsv, parquet or jsonl. Default: from the file's name, else csv.",
        "NAME",
        one_of(FORMATS),
        default=None,
    )
    verbatim: bool = switch("Do not put ' before text that a spreadsheet would run.")


@dataclass(frozen=True)
class Extras:
    """What predict writes besides the prediction."""

    heading = "Output"

    proba: bool = switch("Add each class's share of the vote.")
    keep: tuple[str, ...] = option("Copy these input columns.", "COLS", column_names, default=())
    keep_all: bool = switch("Copy every input column.")
    neighbors: bool = switch("Add the k nearest training rows and their distances.")
    novelty: bool = switch("Add how far each row lies from the training rows, from 0 to 1.")
    keep_going: bool = switch("Score the good rows, and give bad ones a reason in 'error'.")


@dataclass(frozen=True)
class Cluster:
    """Where scoring runs."""

    heading = "Running"

    scheduler: str | None = option(
        "Score on the Dask cluster at this address.", "ADDRESS", default=None
    )
