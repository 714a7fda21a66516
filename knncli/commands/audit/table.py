"""Audit one table by its own rows."""

import numpy as np

from knncli.commands.audit.findings import Check, Findings
from knncli.commands.shared.context import Context
from knncli.core.arrays import any_in_row
from knncli.core.diagnostics.check import RowCheck
from knncli.core.diagnostics.label_issues import (
    LabelIssues,
    disagreement,
    find_label_issues,
    focused,
)
from knncli.core.diagnostics.outliers import find_outliers
from knncli.core.diagnostics.repeats import find_conflicts, find_repeats
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels
from knncli.core.search.novelty import Novelty
from knncli.core.search.searcher import Searcher
from knncli.core.transforms.fitting import fit_pipeline
from knncli.errors import KnnError, listed
from knncli.options import Columns, Selection
from knncli.settings import Settings
from knncli.table.dataset import Dataset

METRICS = ("label_issues", "duplicates", "conflicts", "outliers", "missing")
TOO_MUCH_OVERLAP = 0.2  # of rows that their neighbours outvote


def examine(context: Context, columns: Columns) -> Findings:
    data = context.dataset(columns, Selection())
    if len(data) < 2:
        raise KnnError("An audit compares rows, so it needs at least 2.")
    context.progress("Finding neighbours", None)
    settings = Settings(k=min(Settings.k, len(data) - 1))
    pipeline = fit_pipeline(data.points, settings)
    checks: dict[str, Check | None] = dict.fromkeys(METRICS)
    checks["duplicates"] = repeats = find_repeats(data.points, data.rows)
    checks["missing"] = RowCheck("missing", any_in_row(data.missing()))
    if data.schema.target is None:
        novelty = Novelty(Searcher(data.points, pipeline, settings.metric, settings.p), settings.k)
    else:
        plain = Predictor(data.points, data.targets, pipeline, settings)
        checks["label_issues"] = found = find_label_issues(focused(plain), data.targets)
        checks["conflicts"] = find_conflicts(repeats, data.targets.values)
        _warn_of_overlap(data, found, context.warnings)
        novelty = plain.novelty
    checks["outliers"] = find_outliers(novelty)
    return Findings(data.schema, data.rows_read, data.rows, data.ids, checks)


def _warn_of_overlap(data: Dataset, found: LabelIssues, warnings: list[str]) -> None:
    if not isinstance(labels := data.targets, Labels):
        return
    outvoted = float(np.mean(found.suggested != labels.values))
    hidden = np.flatnonzero(disagreement(labels, found.suggested) > 0.5)
    if outvoted > TOO_MUCH_OVERLAP:
        warnings.append(
            f"The classes overlap too much to judge labels: the neighbours of {outvoted:.0%} of "
            "rows vote for another class. Treat any flagged label as a hint."
        )
    elif len(hidden):
        names = listed(data.schema.classes[code] for code in hidden)
        warnings.append(
            f"These classes overlap with others too much to judge their labels: {names}."
        )
