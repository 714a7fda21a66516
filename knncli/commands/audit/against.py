"""Audit a new batch against a model's training rows."""

import numpy as np

from knncli.commands.audit.findings import Check, Findings, Unseen
from knncli.commands.shared.context import Context
from knncli.commands.shared.new_rows import read_new_rows
from knncli.core.arrays import Array
from knncli.core.diagnostics.check import RowCheck
from knncli.core.diagnostics.drift import Drift, category_gap, number_gap
from knncli.core.diagnostics.label_issues import find_label_issues
from knncli.core.diagnostics.outliers import novel_rows
from knncli.core.diagnostics.repeats import find_leakage
from knncli.errors import UsageError, quoted
from knncli.model import Model
from knncli.options import Columns
from knncli.table.extend import NewRows
from knncli.table.names import folded

METRICS = ("leakage", "drift", "novel", "unseen", "missing")


def compare(context: Context, model: Model, columns: Columns) -> Findings:
    _refuse_other_columns(model, columns)
    new, data = read_new_rows(context, model, columns.id), model.data
    checks: dict[str, Check | None] = dict.fromkeys(METRICS)
    findings = Findings(model.schema, len(new.points), np.arange(len(new.points)), new.ids, checks)
    if not len(new.points):
        context.warnings.append("The input has no rows.")
        return findings

    context.progress("Finding neighbours", None)
    novelty = model.predictor.novelty
    examples = {
        name: shown
        for name, counts in new.unseen.items()
        if (shown := [text for text, _ in counts.most_common(5) if text])
    }
    checks["leakage"] = find_leakage(data.points, data.rows, new.points)
    checks["drift"] = Drift.of(_gaps(model, new), len(data))
    checks["novel"] = novel_rows(novelty.rank(novelty.remoteness(new.points)))
    checks["unseen"] = Unseen("unseen", new.has_unseen, examples)
    checks["missing"] = RowCheck("missing", new.has_missing)
    if new.truth:
        if count := len(model.classes):  # one number stands for every label that the model lacks
            values = np.where(new.truth.present, np.minimum(new.truth.values, count), count)
        else:
            values = new.truth.values
        found = find_label_issues(model.predictor, model.as_targets(values), new.points)
        findings.asides.append(found.only(new.truth.present))
    return findings


def _refuse_other_columns(model: Model, columns: Columns) -> None:
    if columns.features or columns.ignore or columns.categorical:
        raise UsageError(
            "With --against, the model decides the features. Drop --features, "
            "--ignore and --categorical."
        )
    if columns.target and folded(columns.target) != folded(model.schema.target or ""):
        raise UsageError(
            f"The model's target is {quoted(model.schema.target)}, not {quoted(columns.target)}."
        )


def _gaps(model: Model, new: NewRows) -> dict[str, tuple[float, int]]:
    """Each column's gap, and the new rows that it was measured on."""
    schema, training = model.schema, model.data.points

    def gap(name: str, levels: int, old: Array, values: Array) -> tuple[float, int]:
        if not levels:
            return number_gap(old, values), len(values)
        return category_gap(old, values, levels, max(new.unseen[name].values(), default=0)), len(
            values
        )

    columns = zip(
        schema.measured,
        [*training.numbers.T, *training.codes.T],
        [*new.points.numbers.T, *new.points.codes.T],
        strict=True,
    )
    gaps = {one.name: gap(one.name, len(one.levels), old, values) for one, old, values in columns}
    if new.truth and schema.target:
        labels = new.truth.values[new.truth.present]
        gaps[schema.target] = gap(
            schema.target, len(schema.classes), model.data.targets.values, labels
        )
    return gaps
