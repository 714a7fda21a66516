"""The report on an audit."""

from knncli.commands.audit import Audit
from knncli.commands.audit.evidence import evidence
from knncli.commands.audit.findings import Findings, Unseen
from knncli.core.diagnostics.check import RowCheck
from knncli.errors import counted, listed
from knncli.report import predict
from knncli.report.model import left_out_json, show_left_out
from knncli.report.page import Cell, Json, Page, figure, percent

MOST_ROWS = 8  # in each list
MOST_GAPS = 3
MEANINGS = predict.MEANINGS | {
    "bad_cells": "rows with a value far outside the rest of its column",
    "label_issues": "targets that their neighbours contradict",
    "duplicates": "later copies of a row's features",
    "near_duplicates": "rows that all but repeat an earlier one",
    "conflicts": "equal features with different targets",
    "duplicate_ids": "rows that repeat an earlier id",
    "outliers": "rows far from all others",
    "target_leaks": "columns that give the target away",
    "leakage": "copies of training rows, beyond the usual share",
    "novel": "more remote than 99% of training rows",
}
# Each issue's heading and what to do about it, in the order that they are shown.
ADVICE = {
    "bad_cell": ("Bad cells", "correct the value, or use --na if it means missing"),
    "leakage": (
        "Copies of training rows",
        "remove them from the test rows, or they flatter the score",
    ),
    "label": (
        "Likely wrong targets",
        "check each against its source, and correct it if it is wrong",
    ),
    "duplicate_id": ("Repeated ids", "give each row its own id, or drop the copy"),
    "conflict": ("Conflicts", "correct a target, or add the column that tells the rows apart"),
    "duplicate": ("Duplicates", "drop the copy, unless it is a separate case"),
    "near_duplicate": ("Near-duplicates", "if both rows are one case, keep the right one"),
    "outlier": ("Outliers", "check the values; if they are right, keep the row"),
    "novel": ("Novel rows", "check the values; if they are right, add such rows to training"),
    "unseen": ("Unseen values", "mend the spelling, or fit again with such rows"),
    "missing": ("Missing values", "fill them in at the source, if they should be there"),
}


def audit_json(result: Audit) -> Json:
    findings = result.findings
    report: Json = {"rows": len(findings.rows), "metrics": findings.metrics}
    report["left_out"] = left_out_json(findings.rows.schema)
    if result.options.baseline:
        report["new_rows"] = int(findings.is_new.sum())
    if not result.options.against:
        return report | {"leaks": findings.leaks or []}
    columns = [
        {"name": one.name, "gap": one.gap, "drift": one.drift}
        for one in (findings.drift.columns if findings.drift else [])
    ]
    return report | {"drift_column": columns[0]["name"] if columns else None, "columns": columns}


def show_audit(page: Page, result: Audit) -> None:
    findings, options = result.findings, result.options
    page.line(
        (f"Audit of {counted(len(findings.rows), 'row')}", "bold"),
        f" against {options.against}" if options.against else "",
    )
    if options.baseline:
        new = counted(int(findings.is_new.sum()), "new or changed row")
        page.line(f"Counting findings on {new}. The rest are accepted by {options.baseline}.")
    page.line()
    rows: list[list[Cell]] = []
    for name, value in findings.metrics.items():
        count = counted(findings.count(check), "row") if (check := findings.checks[name]) else ""
        spelled = figure(value) if name == "target_leaks" else percent(value, 2)
        rows.append([name, (spelled, "bold" if value else "dim"), count, (MEANINGS[name], "dim")])
    page.table(None, rows, "lrrl")

    if findings.leaks:
        page.heading("Target leaks", "use --ignore on any that is not known before the target is")
        page.line(f"  {listed(findings.leaks, 30)}")
    if findings.drift:
        predict.show_drift(page, findings.drift)
    for check in sorted(findings.row_checks, key=lambda one: list(ADVICE).index(one.issue)):
        if findings.count(check):
            _show_rows(page, findings, check)
    show_left_out(page, findings.rows.schema)


def _show_rows(page: Page, findings: Findings, check: RowCheck) -> None:
    page.heading(*ADVICE[check.issue])
    if isinstance(check, Unseen):
        page.table(
            None,
            [[name, listed(values)] for name, values in check.examples.items()][:MOST_ROWS],
            "l",
        )
    worst = evidence(
        findings, check, MOST_GAPS if check.issue in ("missing", "unseen") else MOST_ROWS
    )
    ids = dict(list(findings.rows.ids.items())[:1])
    rows = [
        [
            str(position + 1),
            *(cells[position].as_py() or "" for cells in ids.values()),
            column,
            text,
        ]
        for position, column, text in worst
    ]
    page.table(["row", *ids, "column", "values"], rows, "rl")
    if more := findings.count(check) - len(worst):
        page.line((f"  and {more:,} more; -o writes them all", "dim"))
