"""What an audit found: one result per check."""

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Ints
from knncli.core.diagnostics.check import RowCheck
from knncli.core.diagnostics.drift import Drift
from knncli.core.diagnostics.label_issues import LabelIssues
from knncli.core.diagnostics.outliers import Outliers
from knncli.core.diagnostics.repeats import Repeats
from knncli.core.selection.scores import Metrics
from knncli.table.schema import Schema

Check = RowCheck | Drift
Sort = TypeVar("Sort", bound=Check)
# The order in which a row lists its issues.
ISSUES = ("label", "conflict", "duplicate", "outlier", "leakage", "novel", "unseen", "missing")


@dataclass(frozen=True)
class Unseen(RowCheck):
    examples: dict[str, list[str]]  # each column's commonest


@dataclass(frozen=True)
class Findings:
    schema: Schema
    total: int  # rows read
    rows: Ints  # each audited row's position among them
    ids: dict[str, pa.Array]  # for all rows read
    checks: dict[str, Check | None]  # by their metric's name; None where one does not apply
    asides: list[RowCheck] = field(default_factory=list)  # checks that have no metric

    @property
    def metrics(self) -> Metrics:
        return {name: check.summary if check else None for name, check in self.checks.items()}

    @property
    def row_checks(self) -> list[RowCheck]:
        every = [one for one in (*self.checks.values(), *self.asides) if isinstance(one, RowCheck)]
        return sorted(every, key=lambda one: ISSUES.index(one.issue))

    def get(self, sort: type[Sort]) -> Sort | None:
        every = (*self.checks.values(), *self.asides)
        return next((one for one in every if isinstance(one, sort)), None)

    def table(self) -> pa.Table:
        """One row per row read."""
        made = {
            "label_score": pa.nulls(len(self.rows), pa.float64()),
            "outlier_score": pa.nulls(len(self.rows), pa.float64()),
            "suggested_label": pa.nulls(len(self.rows), pa.large_string()),
            "duplicate_of": pa.nulls(len(self.rows), pa.int64()),
            "issues": self._issues(),
        }
        if labels := self.get(LabelIssues):
            made["label_score"] = pa.array(labels.scores, mask=np.isnan(labels.scores))
            suggested = pa.array(labels.suggested, mask=~labels.flags)
            classes = self.schema.labels.array
            made["suggested_label"] = classes.take(suggested) if len(classes) else suggested
        if outliers := self.get(Outliers):
            made["outlier_score"] = pa.array(outliers.scores)
        if repeats := self.get(Repeats):
            made["duplicate_of"] = pa.array(repeats.originals + 1, mask=~repeats.flags)

        entry = np.full(self.total, -1)
        entry[self.rows] = np.arange(len(self.rows))
        made = {name: cells.take(pa.array(entry, mask=entry < 0)) for name, cells in made.items()}
        made["issues"] = made["issues"].fill_null("no_target")
        # An id whose name is taken is kept under another.
        ids = {
            f"input_{name}" if name in ("row", *made) else name: cells
            for name, cells in self.ids.items()
        }
        return pa.table({"row": pa.array(np.arange(self.total) + 1), **ids, **made})

    def _issues(self) -> pa.Array:
        checks, combination = self.row_checks, np.zeros(len(self.rows), np.intp)
        for bit, check in enumerate(checks):
            combination |= check.flags.astype(np.intp) << bit
        spellings = [
            ";".join(check.issue for bit, check in enumerate(checks) if bits >> bit & 1)
            for bits in range(1 << len(checks))
        ]
        return pa.array(spellings).take(combination)
