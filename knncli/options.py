"""Options, each declared once: its name, default, check and help serve flags, YAML and Python."""

from collections.abc import Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, cast

from knncli import parsers
from knncli.errors import UsageError
from knncli.parsers import Parser, column_names, number, one_of, parsed, whole_number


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


def from_values[Group](group: type[Group], values: Mapping[str, Any]) -> Group:
    """A group of options from Python's values, which are checked as a flag's text is."""
    given: dict[str, Any] = {}
    for item in fields(cast(Any, group)):
        declared: Option = item.metadata["option"]
        if (value := values.get(item.name)) is None:
            continue
        if isinstance(value, Mapping):
            value = ",".join(f"{label}={share}" for label, share in value.items())
        if not declared.metavar:
            given[item.name] = bool(value)
        elif not declared.repeatable:
            given[item.name] = parsed(item.name, declared.parse, value)
        else:
            texts = [value] if isinstance(value, str) or not isinstance(value, Iterable) else value
            is_name = declared.parse is column_names  # and whole, even if it holds a comma
            given[item.name] = tuple(
                one
                for text in texts
                for one in (
                    [str(text).strip()] if is_name else parsed(item.name, declared.parse, text)
                )
            )
    return group(**given)


def switch(help: str, short: str | None = None) -> Any:
    return option(help, default=False, short=short)


@dataclass(frozen=True)
class Reading:
    """How a text table is spelled."""

    heading = "Reading tables"
    keeps_blank_rows = False  # whether a line of only separators is a row

    sep: str | None = option(
        "The field separator, or 'tab' or 'space'. Default: found from the header.",
        "CHAR",
        parsers.separator,
        default=None,
    )
    decimal: str | None = option("The decimal mark.", ".|,", one_of((".", ",")), default=None)
    thousands: str | None = option(
        "The thousands mark, or 'space'.", "CHAR", parsers.thousands_mark, default=None
    )
    encoding: str = option("The text encoding.", "NAME", parsers.encoding_name, default="utf-8")
    na: tuple[str, ...] = option(
        "More markers of a missing value.", "TEXT,...", parsers.markers, default=()
    )
    date_format: str | None = option(
        "How dates are spelled, such as %d/%m/%Y.", "FORMAT", parsers.date_pattern, default=None
    )
    sheet: str | None = option(
        "The sheet of an .xlsx file. Default: the first.", "NAME", default=None
    )
    no_header: bool = switch("There is no header; the columns are c1, c2, ...")
    skip_rows: int = option(
        "Lines to skip at the top of each file.", "N", whole_number(0), default=0
    )
    skip_footer: int = option(
        "Lines to skip at the bottom of each file.", "N", whole_number(0), default=0
    )

    def __post_init__(self) -> None:
        if self.thousands and self.thousands == self.decimal:
            raise UsageError("--thousands and --decimal must be different marks.")

    @property
    def decimal_mark(self) -> str | None:
        """The one given, or implied by the thousands mark."""
        return self.decimal or {".": ",", ",": "."}.get(self.thousands or "")


_SHARE = number("between 0 and 1", lambda share: 0 < share < 1)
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


@dataclass(frozen=True)
class Gates:
    """Limits on figures, which decide the exit code."""

    heading = "Gates"

    min: tuple[tuple[str, float], ...] = option(
        "Exit with 3 if a figure is below this. Repeatable.",
        "NAME=VALUE",
        parsers.gate_limit,
        default=(),
    )
    max: tuple[tuple[str, float], ...] = option(
        "Exit with 3 if a figure is above this. Repeatable.",
        "NAME=VALUE",
        parsers.gate_limit,
        default=(),
    )


@dataclass(frozen=True)
class Selection:
    """How settings are chosen, and which rows may be tested against which."""

    heading = "Tuning and testing"

    tune: bool = switch(
        "Learn a metric and choose the settings not given. cv does so in each fold."
    )
    select: str | None = option(
        "The figure to optimise, such as roc_auc or recall:yes. Default: accuracy or rmse.",
        "NAME",
        default=None,
    )
    group: str | None = option(
        "Never test a row against rows with the same value here.", "COL", str.strip, default=None
    )
    time: str | None = option(
        "Test rows only against earlier ones, by this date or number.",
        "COL",
        str.strip,
        default=None,
    )
    row_weight: str | None = option(
        "Multiply each training row's vote, and its part in the scores, by this column.",
        "COL",
        str.strip,
        default=None,
    )
    seed: int = option("Seeds every random choice.", "N", whole_number(0), default=0)

    def __post_init__(self) -> None:
        if self.group and self.time:
            raise UsageError("Give --group or --time, not both.")


@dataclass(frozen=True)
class Goal:
    """What fit chooses a threshold for."""

    heading = "Decisions"

    recall: tuple[str, float] | None = option(
        "Store the threshold that finds this share of a class's rows.",
        "LABEL=R",
        parsers.labelled_share,
        default=None,
    )
    precision: tuple[str, float] | None = option(
        "Or the one at which this share of its predictions is right.",
        "LABEL=P",
        parsers.labelled_share,
        default=None,
    )

    def __post_init__(self) -> None:
        if self.recall and self.precision:
            raise UsageError("Give --recall or --precision, not both.")

    @property
    def figure(self) -> str:
        return "recall" if self.recall else "precision"

    @property
    def given(self) -> tuple[str, float] | None:
        return self.recall or self.precision


@dataclass(frozen=True)
class Decisions:
    heading = "Decisions"

    threshold: tuple[str, float] | None = option(
        "Predict LABEL from this probability up, and the best other class below it.",
        "LABEL=P",
        parsers.labelled_share,
        default=None,
    )
    coverage: float | None = option(
        "Give intervals, or sets of labels, that hold the truth for this share of rows.",
        "SHARE",
        _SHARE,
        default=None,
    )


@dataclass(frozen=True)
class Comparing:
    heading = "Comparing"

    versus: str | None = option(
        "Score this model on the same rows, and report the gain over it.", "MODEL", default=None
    )
    select: str | None = option(
        "The figure to lead with and compare by. Default: accuracy or rmse.", "NAME", default=None
    )


@dataclass(frozen=True)
class Auditing:
    heading = "Comparing"

    against: str | None = option(
        "Compare DATA with this model's training rows.", "MODEL", default=None
    )
    baseline: str | None = option(
        "Accept the rows in this earlier audit -o, and count only new or changed ones.",
        "FINDINGS",
        default=None,
    )


@dataclass(frozen=True)
class Pairing:
    heading = "Pairs"

    radius: float | None = option(
        "Drop pairs that are farther apart than this.",
        "R",
        number("a distance from 0 up", lambda radius: radius >= 0),
        default=None,
    )
    match: tuple[str, ...] = option(
        "Pair only rows that are equal in these columns.", "COLS", column_names, default=()
    )
    keep: tuple[str, ...] = option(
        "Copy these columns of each neighbour.", "COLS", column_names, default=()
    )


@dataclass(frozen=True)
class Monitoring:
    heading = "Gates"

    ignore: tuple[str, ...] = option(
        "Do not check these columns for drift or a stuck value. The model still uses them.",
        "COLS",
        column_names,
        default=(),
    )


@dataclass(frozen=True)
class Reports:
    heading = "Output"

    report: tuple[str, ...] = option(
        "Also write a report: .md, .html, or .xml for JUnit. Repeatable.",
        "FILE",
        lambda path: (path,),
        default=(),
    )


@dataclass(frozen=True)
class Folding:
    """How cross-validation divides the rows."""

    heading = "Folds"

    folds: int | str | None = option(
        "The number of folds, or 'loo' for leave-one-out. Default: 5.",
        "N|loo",
        parsers.fold_count,
        default=None,
    )
    holdout: float | None = option(
        "Test once, on this share of the rows.",
        "SHARE",
        _SHARE,
        default=None,
    )
    no_shuffle: bool = switch("Rows are in time order: test on unbroken runs of them.")

    def __post_init__(self) -> None:
        if self.holdout and self.folds:
            raise UsageError("Give --folds or --holdout, not both.")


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
        str.lower,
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
