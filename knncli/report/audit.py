"""The report on an audit."""

import numpy as np

from knncli.core.arrays import Floats, Ints
from knncli.errors import counted, listed
from knncli.report.page import Cell, Json, Page, figure, percent
from knncli.workflows.audit import FIGURES, Audit
from knncli.workflows.findings import Findings

MOST_ROWS = 8  # in each list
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
    if result.against:
        columns = [
            {"name": name, "gap": gap, "drift": excess}
            for name, (gap, excess) in findings.drift.items()
        ]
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
        flags = findings.flags.get(FIGURES.get(name, name))
        count = "" if flags is None else counted(int(flags.sum()), "row")
        rows.append(
            [name, (percent(share, 2), "bold" if share else "dim"), count, (MEANINGS[name], "dim")]
        )
    page.table(None, rows, "lrrl")
    _show_columns(page, findings)
    _show_rows(page, findings, "of training row" if result.against else "of row")
    page.gates(result.gates)


def _show_columns(page: Page, findings: Findings) -> None:
    if findings.drift:
        page.heading("Columns", "those that moved most")
        worst = list(findings.drift.items())[:5]
        rows: list[list[Cell]] = [
            [name, figure(gap), figure(excess), page.bar(excess or 0)]
            for name, (gap, excess) in worst
        ]
        page.table(["", "gap", "drift", ""], rows, "lrrl")
    if findings.unseen:
        page.heading("Unseen values")
        page.table(
            None,
            [[name, listed(values)] for name, values in list(findings.unseen.items())[:MOST_ROWS]],
            "l",
        )


def _show_rows(page: Page, findings: Findings, original: str) -> None:
    classes, first_id = findings.schema.classes, list(findings.ids)[:1]

    def target(value: float) -> str:
        return (*classes, "(unknown)")[int(value)] if classes else figure(float(value))

    def worst(issue: str, score: Floats | None = None) -> Ints:
        flagged = np.flatnonzero(findings.flags.get(issue, []))
        return (flagged if score is None else flagged[np.argsort(-score[flagged], kind="stable")])[
            :MOST_ROWS
        ]

    def show(title: str, issue: str, entries: Ints, details: dict[str, list[str]]) -> None:
        if len(entries):
            total, places = int(findings.flags[issue].sum()), findings.rows[entries]
            page.heading(
                title, f"{len(entries)} of {total:,}; -o writes them all" * (total > len(entries))
            )
            ids = [
                [text or "" for text in findings.ids[name].take(places).to_pylist()]
                for name in first_id
            ]
            columns = zip(
                [f"{place + 1}" for place in places], *ids, *details.values(), strict=True
            )
            page.table(
                ["row", *first_id, *details],
                columns,
                "r" + "l" * (len(ids) + len(details) - 1) + "r",
            )

    if (
        findings.labels is not None
        and findings.suggestion is not None
        and findings.label_score is not None
    ):
        entries = worst("label", findings.label_score)
        details = {
            "given": [target(value) for value in findings.labels[entries]],
            "suggested": [target(value) for value in findings.suggestion[entries]],
            "score": [figure(value) for value in findings.label_score[entries]],
        }
        show("Likely wrong targets", "label", entries, details)
    for title, issue in (("Outliers", "outlier"), ("Novel rows", "novel")):
        entries = worst(issue, findings.outlier_score)
        show(
            title,
            issue,
            entries,
            {"score": [figure(value) for value in findings.outlier_score[entries]]},
        )
    for title, issue in (("Duplicates", "duplicate"), ("Copies of training rows", "leakage")):
        entries = worst(
            issue,
            findings.flags["conflict"].astype(float) if "conflict" in findings.flags else None,
        )
        details = {f"copy {original}": [str(row) for row in findings.duplicate_of[entries]]}
        if "conflict" in findings.flags:
            details["targets"] = [
                "conflict" if clash else "agree" for clash in findings.flags["conflict"][entries]
            ]
        show(title, issue, entries, details)
