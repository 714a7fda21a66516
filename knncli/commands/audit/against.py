"""Audit a new batch against a model's training rows."""

from dataclasses import replace

import numpy as np

from knncli.commands.audit.findings import Findings, Unseen
from knncli.commands.shared.context import Context
from knncli.commands.shared.monitoring import Watched, fault_warnings
from knncli.core.arrays import Array, Points
from knncli.core.diagnostics.bad_cells import find_bad_cells
from knncli.core.diagnostics.check import RowCheck
from knncli.core.diagnostics.drift import Drift, Reference, worst_first
from knncli.core.diagnostics.label_issues import find_label_issues
from knncli.core.diagnostics.leakage import find_leakage
from knncli.core.diagnostics.outliers import novel_rows
from knncli.core.diagnostics.telling import columns_apart
from knncli.errors import UsageError, quoted
from knncli.model import Model
from knncli.options import Columns
from knncli.table.extend import NewRows
from knncli.table.names import folded
from knncli.table.schema import DATE

METRICS = ("leakage", "drift", "novel", "unseen", "missing", "bad_cells", "duplicate_ids")


def compare(
    context: Context, findings: Findings, model: Model, new: NewRows, watched: Watched
) -> None:
    rows, checks = findings.rows, findings.checks
    if not len(rows):
        context.warnings.append("The input has no rows.")
        return

    context.progress("Finding neighbours", None)
    novelty = model.predictor.novelty
    examples = {
        name: shown
        for name, counts in new.unseen.items()
        if (shown := [text for text, _ in counts.most_common(5) if text])
    }
    checks["leakage"] = find_leakage(model.plain_searcher, model.data.rows, rows.points)
    checks["novel"] = novel = novel_rows(novelty.rank(novelty.remoteness(rows.points)))
    findings.apart = columns_apart(model.plain_searcher, rows.points[np.flatnonzero(novel.flags)])
    checks["unseen"] = Unseen("unseen", new.has_unseen[rows.positions], examples)
    checks["missing"] = RowCheck("missing", new.has_missing[rows.positions])
    # Dates move on, so the training rows cannot show which are usual.
    checks["bad_cells"] = find_bad_cells(
        {
            place: values
            if rows.features[place].kind == DATE
            else np.concatenate([findings.training.columns[place], values])
            for place, values in rows.numeric.items()
            if watched[place]
        },
        len(rows),
    )
    findings.drift = _drift(model, rows.points, rows.target, watched)
    context.warnings.extend(fault_warnings(model, findings.drift))

    if rows.target is not None:
        values, present = rows.target, ~np.isnan(rows.target)
        if count := len(model.classes):  # one number stands for every label that the model lacks
            values = np.fmin(values, count).astype(np.intp)
        found = find_label_issues(model.predictor, model.as_targets(values), rows.points)
        findings.asides.append(found.only(present))


def refuse_other_columns(model: Model, columns: Columns) -> None:
    if columns.features or columns.categorical:
        raise UsageError(
            "With --against, the model decides the features. Drop --features and --categorical."
        )
    if columns.target and folded(columns.target) != folded(model.schema.target or ""):
        raise UsageError(
            f"The model's target is {quoted(model.schema.target)}, not {quoted(columns.target)}."
        )


def _drift(model: Model, points: Points, target: Array | None, watched: Watched) -> Drift:
    """The target counts as a column."""
    *features, name = watched
    has_target = name is not None and target is not None
    drift = model.reference.compare(model.reference.count(points), features, has_target)
    if target is None or not has_target:
        return drift

    def as_points(values: Array) -> Points:
        column = values[~np.isnan(values), None]
        return (
            Points(column[:, :0], column.astype(np.int32))
            if model.classes
            else Points.of_numbers(column)
        )

    own = Reference(
        as_points(model.data.targets.values), [len(model.classes)] * bool(model.classes), ()
    )
    (column,) = own.compare(own.count(as_points(target)), [name], len(drift.columns)).columns
    column = column._replace(place=len(features), stuck_on=None)
    return replace(drift, columns=worst_first([*drift.columns, column]))
