"""Find bad rows in a table, and write the findings."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from knncli.core.copies import exact_copies
from knncli.core.predictor import Predictor
from knncli.core.space import Space
from knncli.core.suspicion import OUTLYING, Survey, disagreement, focused, outlier_scores, survey
from knncli.errors import KnnError, UsageError, listed
from knncli.files.atomic import is_stdout
from knncli.files.model_file import load
from knncli.files.writer import open_table
from knncli.options import Columns, Gates, Writing
from knncli.settings import Settings
from knncli.table.convert import any_in_row
from knncli.table.dataset import Dataset
from knncli.workflows.compare import COMPARED_FIGURES, compare
from knncli.workflows.findings import Findings
from knncli.workflows.gates import Gate, check_names, judge
from knncli.workflows.run import Run

FIGURES = {
    "label_issues": "label",
    "duplicates": "duplicate",
    "conflicts": "conflict",
    "outliers": "outlier",
    "missing": "missing",
}
TOO_MUCH_OVERLAP = 0.2  # of rows that their neighbours outvote


@dataclass(frozen=True)
class Audit:
    findings: Findings
    against: str | None
    gates: list[Gate]


def audit(run: Run, columns: Columns, against: str | None, writing: Writing, gates: Gates) -> Audit:
    check_names(gates, ["rows", *(COMPARED_FIGURES if against else FIGURES)])
    if writing.output and is_stdout(writing.output):
        raise UsageError("The report goes to standard output, so -o needs a file for the findings.")
    with open_table(writing, run.inputs) if writing.output else nullcontext() as writer:
        findings = compare(run, load(against), columns) if against else _examine(run, columns)
        if writer:
            writer.write(writer.style.render(findings.table()))
            writer.finish(run.warnings)
            writer.output.commit()
    return Audit(findings, against, judge(gates, {"rows": len(findings.rows)} | findings.metrics))


def _examine(run: Run, columns: Columns) -> Findings:
    data, _ = run.dataset(columns)
    if len(data) < 2:
        raise KnnError("An audit compares rows, so it needs at least 2.")
    run.progress("Finding neighbours", None)
    task = "classification" if data.schema.classes else "regression"
    settings = Settings(k=min(Settings.k, len(data) - 1), task=task)
    # Every column is kept, so that even a table of one repeated row gets its findings.
    predictor = Predictor(
        data.points, data.targets, Space.learn(data.points, settings.scale), settings
    )
    found = None if data.schema.target is None else survey(focused(predictor), data.targets)
    outlying = outlier_scores(predictor)
    first, labels = exact_copies(data.points).first, data.targets.values
    is_copy = first != np.arange(len(data))
    flags = {
        "duplicate": is_copy,
        "outlier": outlying > OUTLYING,
        "missing": any_in_row(data.missing()),
    }
    if found:
        flags = {
            "label": found.suspect,
            "conflict": np.isin(first, first[labels != labels[first]]),
        } | flags
    if found and data.schema.classes:
        _warn_of_overlap(data, found, run.warnings)
    return Findings(
        data.schema,
        {
            name: float(flags[issue].mean()) if issue in flags else None
            for name, issue in FIGURES.items()
        },
        data.rows_read,
        data.rows,
        data.ids,
        flags,
        outlying,
        np.where(is_copy, data.rows[first] + 1, 0),
        *((labels, found.label_score, found.suggestion) if found else (None, None, None)),
    )


def _warn_of_overlap(data: Dataset, found: Survey, warnings: list[str]) -> None:
    outvoted = float(np.mean(found.suggestion != data.targets.values))
    hidden = np.flatnonzero(disagreement(data.targets, found.suggestion) > 0.5)
    if outvoted > TOO_MUCH_OVERLAP:
        warnings.append(
            "The classes overlap too much to judge labels: the neighbours of "
            f"{outvoted:.0%} of rows vote "
            "for another class. Treat any flagged label as a hint."
        )
    elif len(hidden):
        names = listed(data.schema.classes[code] for code in hidden)
        warnings.append(
            f"These classes overlap with others too much to judge their labels: {names}."
        )
