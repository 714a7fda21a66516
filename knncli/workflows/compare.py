"""Audit a new batch against a model's training rows."""

import numpy as np

from knncli.core.arrays import Array, Points
from knncli.core.copies import exact_copies
from knncli.core.drift import beyond_chance, category_gap, number_gap
from knncli.core.scores import Figures
from knncli.core.suspicion import survey
from knncli.core.targets import Targets
from knncli.errors import UsageError, quoted
from knncli.model import Model
from knncli.options import Columns
from knncli.table.names import folded
from knncli.workflows.findings import Findings
from knncli.workflows.new_rows import NewRows, read_new_rows
from knncli.workflows.run import Run

COMPARED_FIGURES = ("leakage", "drift", "novel", "unseen", "missing")
NOVEL = 0.99  # the novelty above which a row counts as novel


def compare(run: Run, model: Model, columns: Columns) -> Findings:
    _refuse_other_columns(model, columns)
    new = read_new_rows(run, model, columns.id)
    size, data = len(new.points), model.data
    if not size:
        run.warnings.append("The input has no rows.")
        flags = {"missing": new.has_missing}
        return Findings(
            model.schema,
            dict.fromkeys(COMPARED_FIGURES),
            0,
            np.arange(0),
            new.ids,
            flags,
            np.empty(0),
            np.arange(0),
        )

    run.progress("Finding neighbours", None)
    labels = suggestion = label_score = None
    flags = {}
    if new.truth:
        count, labels = len(model.classes), new.truth.values
        unlabelled = count if count else np.nan
        found = survey(
            model.predictor,
            Targets(np.where(new.truth.present, labels, unlabelled), count),
            new.points,
        )
        label_score, suggestion = (
            np.where(new.truth.present, found.label_score, np.nan),
            found.suggestion,
        )
        flags["label"], novelty = found.suspect, model.predictor.novelty(found.remoteness)
    else:
        novelty = model.predictor.predict(new.points, ["novelty"])["novelty"]

    both = Points(
        np.vstack([data.points.numbers, new.points.numbers]),
        np.vstack([data.points.codes, new.points.codes]),
    )
    own, first = np.split(exact_copies(both).first, [len(data)])
    is_leaked = first < len(data)
    flags |= {
        "leakage": is_leaked,
        "novel": novelty > NOVEL,
        "unseen": new.has_unseen,
        "missing": new.has_missing,
    }
    gaps = _gaps(model, new)
    drift = {
        name: (gap, beyond_chance(gap, len(gaps), len(data), rows))
        for name, (gap, rows) in gaps.items()
    }
    metrics: Figures = {name: float(flags[name].mean()) for name in ("novel", "unseen", "missing")}
    metrics["leakage"] = float(is_leaked.mean() - (np.bincount(own)[own] > 1).mean())
    metrics["drift"] = max(
        (excess for _, excess in drift.values() if excess is not None), default=None
    )
    return Findings(
        model.schema,
        {name: metrics[name] for name in COMPARED_FIGURES},
        size,
        np.arange(size),
        new.ids,
        flags,
        novelty,
        np.where(is_leaked, data.rows.take(first, mode="clip") + 1, 0),
        labels,
        label_score,
        suggestion,
        dict(sorted(drift.items(), key=lambda item: (-(item[1][1] or 0), -item[1][0]))),
        {
            name: shown
            for name, counts in new.unseen.items()
            if (shown := [text for text, _ in counts.most_common(5) if text])
        },
    )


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
