"""Audit one table by its own rows."""

from dataclasses import replace

import numpy as np

from knncli.commands.audit.findings import Findings
from knncli.commands.shared.context import Context
from knncli.commands.shared.leaks import leaking_columns
from knncli.core.arrays import any_in_row
from knncli.core.diagnostics.bad_cells import find_bad_cells
from knncli.core.diagnostics.check import RowCheck
from knncli.core.diagnostics.label_issues import (
    LabelIssues,
    disagreement,
    find_label_issues,
    focused,
)
from knncli.core.diagnostics.near_duplicates import find_near_duplicates, surroundings
from knncli.core.diagnostics.outliers import find_outliers
from knncli.core.diagnostics.repeats import Repeats, find_conflicts, find_repeats
from knncli.core.diagnostics.telling import columns_apart
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Targets
from knncli.core.search.searcher import Searcher
from knncli.core.threads import started
from knncli.core.transforms.fitting import fit_pipeline
from knncli.errors import KnnError, listed
from knncli.settings import Settings
from knncli.table.dataset import Dataset

METRICS = (
    "bad_cells", "label_issues", "duplicates", "near_duplicates", "conflicts", "duplicate_ids",
    "outliers", "missing", "target_leaks",
)  # fmt: skip
TOO_MUCH_OVERLAP = 0.2  # of rows that their neighbours outvote


def examine(context: Context, findings: Findings, data: Dataset) -> None:
    rows, checks = findings.rows, findings.checks
    if len(rows) < 2:
        raise KnnError("An audit compares rows, so it needs at least 2.")
    context.progress("Finding neighbours", None)
    settings = Settings(k=min(Settings.k, len(rows) - 1))
    pipeline = fit_pipeline(rows.points, settings)
    if rows.target is None:
        _check_features(
            findings, data, Searcher(rows.points, pipeline, settings.metric, settings.p)
        )
        return
    targets = replace(data.targets, values=rows.target)
    plain = Predictor(rows.points, targets, pipeline, settings)
    learned = started(lambda: focused(plain))  # which can use only one core
    repeats = _check_features(findings, data, plain.searcher)
    checks["conflicts"] = find_conflicts(repeats, targets.values)
    findings.leaks = leaking_columns(data)
    checks["label_issues"] = found = find_label_issues(learned(), targets)
    _warn_of_overlap(targets, data.schema.classes, found, context.warnings)


def _check_features(findings: Findings, data: Dataset, searcher: Searcher) -> Repeats:
    rows, checks = findings.rows, findings.checks
    checks["bad_cells"] = find_bad_cells(rows.numeric, len(rows))
    checks["duplicates"] = repeats = find_repeats(rows.points, rows.positions)
    checks["missing"] = RowCheck("missing", any_in_row(replace(data, points=rows.points).missing()))
    around = surroundings(searcher, searcher.index.duplicates.distinct)
    checks["near_duplicates"] = find_near_duplicates(searcher, around, repeats, rows.positions)
    checks["outliers"] = outliers = find_outliers(searcher, around)
    findings.apart = columns_apart(searcher, np.flatnonzero(outliers.flags))
    return repeats


def _warn_of_overlap(
    labels: Targets, classes: tuple[str, ...], found: LabelIssues, warnings: list[str]
) -> None:
    if not isinstance(labels, Labels):
        return
    outvoted = float(np.mean(found.suggested != labels.values))
    hidden = np.flatnonzero(disagreement(labels, found.suggested) > 0.5)
    if outvoted > TOO_MUCH_OVERLAP:
        warnings.append(
            f"The classes overlap too much to judge labels: the neighbours of {outvoted:.0%} of "
            "rows vote for another class. Treat any flagged label as a hint."
        )
    elif len(hidden):
        names = listed(classes[code] for code in hidden)
        warnings.append(
            f"These classes overlap with others too much to judge their labels: {names}."
        )
