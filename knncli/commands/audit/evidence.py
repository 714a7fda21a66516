"""For the worst rows of each check: the column at fault, and the values that show it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from knncli.commands.audit.findings import Findings
from knncli.commands.audit.rows import Rows
from knncli.core.arrays import Ints
from knncli.core.diagnostics.bad_cells import BadCells
from knncli.core.diagnostics.check import RowCheck
from knncli.core.diagnostics.label_issues import LabelIssues
from knncli.core.diagnostics.outliers import Outliers
from knncli.core.diagnostics.repeats import Repeats
from knncli.core.diagnostics.telling import MOST_COLUMNS, columns_against
from knncli.core.predict.targets import Labels, Quantities


class Evidence(NamedTuple):
    position: int  # among the rows that were read
    column: str
    text: str


def evidence(findings: Findings, check: RowCheck, most: int) -> list[Evidence]:
    flagged = np.flatnonzero(check.flags & findings.is_new)
    if isinstance(check, LabelIssues | Outliers):
        flagged = flagged[np.argsort(-check.scores[flagged], stable=True)]
    elif isinstance(check, BadCells):  # one of each column before a second of any
        columns = check.columns[check.rows.searchsorted(flagged)]
        order = np.argsort(columns, stable=True)
        turn = np.arange(len(order)) - columns[order].searchsorted(columns[order])
        flagged = flagged[order[np.argsort(turn, stable=True)]]
    return [
        Evidence(int(findings.rows.positions[row]), *_described(findings, check, row))
        for row in flagged[:most].tolist()
    ]


def _described(findings: Findings, check: RowCheck, row: int) -> tuple[str, str]:
    rows = findings.rows
    if isinstance(check, BadCells):
        column = int(check.columns[check.rows.searchsorted(row)])
        low, high = (rows.features[column].spelled(end, 6) for end in check.ranges[column])
        return rows.features[
            column
        ].name, f"{rows.spelled(row, column)}; the others are {low} to {high}"
    if isinstance(check, LabelIssues):
        return _label(findings, check, row)
    if isinstance(check, Outliers):
        assert findings.apart is not None
        columns, nearest = (one[np.count_nonzero(check.flags[:row])] for one in findings.apart)
        columns, training = columns[columns >= 0], findings.training
        which = "training row" if training is not rows else "row"
        theirs = ", ".join(training.spelled(nearest, column) for column in columns)
        other = f"the nearest, {which} {training.positions[nearest] + 1}, has {theirs}"
        return _names(rows, columns[:1]), f"{_values(rows, row, columns)}; {other}"
    if isinstance(check, Repeats):
        return _repeat(findings, check, row)
    if check.issue == "conflict":
        return _conflict(findings, row)
    columns = [
        column
        for column, known in enumerate(rows.schema.measured)
        for value in [float(rows.columns[column][row])]
        if (not rows.features[column].spelled(value)) == (check.issue == "missing")
        and (check.issue == "missing" or 0 < len(known.levels) <= value)
    ]
    return _names(rows, columns[:1]), _values(rows, row, columns)


def _label(findings: Findings, check: LabelIssues, row: int) -> tuple[str, str]:
    rows, training = findings.rows, findings.training
    assert training.target is not None
    target, count = rows.features[-1], len(rows.schema.classes)
    known = Labels(training.target, count) if count else Quantities(training.target)
    given, suggested = float(check.given[row]), float(check.suggested[row])
    columns = columns_against(training.points, known, rows.points[row : row + 1], given, suggested)
    verdict = f"{rows.spelled(row, -1)}, but rows like it have {target.spelled(suggested, 4)}"
    return target.name, verdict + (f": {_values(rows, row, columns)}" if len(columns) else "")


def _repeat(findings: Findings, check: Repeats, row: int) -> tuple[str, str]:
    rows, position = findings.rows, check.originals[row]
    if check.issue == "duplicate_id":
        return "", f"the same id as row {position + 1}"
    others, which = (
        (findings.training, "training row") if check.issue == "leakage" else (rows, "row")
    )
    other, every = int((others.positions == position).argmax()), range(rows.points.width)
    for digits in (7, 15):  # as few as show a difference
        pairs = (
            (one, rows.spelled(row, one, digits), others.spelled(other, one, digits))
            for one in every
        )
        if differing := [pair for pair in pairs if pair[1] != pair[2]][:MOST_COLUMNS]:
            break
    else:
        return "", f"equals {which} {position + 1}: {_values(rows, row, every)}"
    changes = ", ".join(
        f"{rows.name_of(at)} {own} against {theirs}" for at, own, theirs in differing
    )
    return rows.features[differing[0][0]].name, f"like {which} {position + 1}, but {changes}"


def _conflict(findings: Findings, row: int) -> tuple[str, str]:
    rows, repeats = findings.rows, findings.checks["duplicates"]
    assert isinstance(repeats, Repeats)
    differs = rows.columns[-1] != rows.columns[-1][row]
    other = int((differs & (repeats.originals == repeats.originals[row])).argmax())
    return rows.features[-1].name, (
        f"{rows.spelled(row, -1)}, but row {rows.positions[other] + 1} has the same features and "
        f"{rows.spelled(other, -1)}"
    )


def _names(rows: Rows, columns: Iterable[int]) -> str:
    return ", ".join(rows.features[column].name for column in columns)


def _values(rows: Rows, row: int, columns: Ints | list[int] | range) -> str:
    shown = [f"{rows.name_of(one)} {rows.spelled(row, one)}" for one in columns[:MOST_COLUMNS]]
    return ", ".join(shown + ["..."] * (len(columns) > len(shown)))
