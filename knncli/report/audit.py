"""The report on an audit."""

import numpy as np

from knncli.commands.audit import Audit
from knncli.commands.audit.findings import Findings, Unseen
from knncli.core.arrays import Floats, Ints
from knncli.core.diagnostics.check import RowCheck
from knncli.core.diagnostics.drift import Drift
from knncli.core.diagnostics.label_issues import LabelIssues
from knncli.core.diagnostics.outliers import Outliers
from knncli.core.diagnostics.repeats import Repeats
from knncli.errors import counted, listed
from knncli.report.model import left_out_json, show_left_out
from knncli.report.page import Cell, Json, Page, figure, percent

MOST_ROWS = 8  # in each list
TITLES = {
    "label": "Likely wrong targets",
    "outlier": "Outliers",
    "novel": "Novel rows",
    "duplicate": "Duplicates",
    "leakage": "Copies of training rows",
}
MEANINGS = {
    "label_issues": "targets that their neighbours contradict",
    "duplicates": "later copies of a row's features",
    "conflicts": "equal features with different targets",
    "outliers": "rows far from all others",
    "missing": "rows with a missing feature",
    "leakage": "copies of training rows, beyond the usual share",
    "drift": "the worst column's shift, beyond chance",
    "novel": "more remote than 99% of training rows",
    "unseen": "rows with a category that training lacks",
}


def audit_json(result: Audit) -> Json:
    findings = result.findings
    report: Json = {"rows": len(findings.rows), "metrics": findings.metrics}
    report["left_out"] = left_out_json(findings.schema)
    if result.against:
        drift = findings.get(Drift)
        columns = [column._asdict() for column in drift.columns] if drift else []
        report |= {"drift_column": columns[0]["name"] if columns else None, "columns": columns}
    return report


def show_audit(result: Audit) -> None:
    page, findings = Page(), result.findings
    page.line(
        (f"Audit of {counted(len(findings.rows), 'row')}", "bold"),
        f" against {result.against}" if result.against else "",
    )
    page.line()
    rows: list[list[Cell]] = []
    for name, share in findings.metrics.items():
        check = findings.checks[name]
        count = counted(int(check.flags.sum()), "row") if isinstance(check, RowCheck) else ""
        rows.append(
            [name, (percent(share, 2), "bold" if share else "dim"), count, (MEANINGS[name], "dim")]
        )
    page.table(None, rows, "lrrl")
    _show_columns(page, findings)
    _show_rows(page, findings)
    show_left_out(page, findings.schema)
    page.gates(result.gates)


def _show_columns(page: Page, findings: Findings) -> None:
    if drift := findings.get(Drift):
        page.heading("Columns", "those that moved most")
        rows: list[list[Cell]] = [
            [one.name, figure(one.gap), figure(one.drift), page.bar(one.drift or 0)]
            for one in drift.columns[:5]
        ]
        page.table(["", "gap", "drift", ""], rows, "lrrl")
    if (unseen := findings.get(Unseen)) and unseen.examples:
        page.heading("Unseen values")
        rows = [[name, listed(values)] for name, values in unseen.examples.items()]
        page.table(None, rows[:MOST_ROWS], "l")


def _show_rows(page: Page, findings: Findings) -> None:
    classes = (*findings.schema.classes, "(unknown)")

    def target(value: float) -> str:
        return classes[int(value)] if findings.schema.classes else figure(float(value))

    if labels := findings.get(LabelIssues):
        worst = _worst(labels, labels.scores)
        details = {
            "given": [target(value) for value in labels.given[worst]],
            "suggested": [target(value) for value in labels.suggested[worst]],
            "score": [figure(value) for value in labels.scores[worst]],
        }
        _show_list(page, findings, labels, worst, details)
    if outliers := findings.get(Outliers):
        worst = _worst(outliers, outliers.scores)
        _show_list(
            page, findings, outliers, worst, {"score": [*map(figure, outliers.scores[worst])]}
        )
    if repeats := findings.get(Repeats):
        conflicts = findings.checks.get("conflicts")
        clash = conflicts.flags if isinstance(conflicts, RowCheck) else None
        worst = _worst(
            repeats, np.zeros(len(findings.rows)) if clash is None else clash.astype(float)
        )
        original = "copy of training row" if repeats.issue == "leakage" else "copy of row"
        details = {original: [str(row + 1) for row in repeats.originals[worst]]}
        if clash is not None:
            details["targets"] = ["conflict" if one else "agree" for one in clash[worst]]
        _show_list(page, findings, repeats, worst, details)


def _worst(check: RowCheck, scores: Floats) -> Ints:
    flagged = np.flatnonzero(check.flags)
    return flagged[np.argsort(-scores[flagged], kind="stable")][:MOST_ROWS]


def _show_list(
    page: Page, findings: Findings, check: RowCheck, entries: Ints, details: dict[str, list[str]]
) -> None:
    if not len(entries):
        return
    total, places, first_id = int(check.flags.sum()), findings.rows[entries], list(findings.ids)[:1]
    note = f"{len(entries)} of {total:,}; -o writes them all"
    page.heading(TITLES[check.issue], note if total > len(entries) else "")
    ids = [
        [text or "" for text in findings.ids[name].take(places).to_pylist()] for name in first_id
    ]
    rows = zip([f"{place + 1}" for place in places], *ids, *details.values(), strict=True)
    page.table(["row", *first_id, *details], rows, "r" + "l" * (len(ids) + len(details) - 1) + "r")
