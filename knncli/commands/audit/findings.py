"""What an audit found: one result per check."""

from dataclasses import dataclass, field

import numpy as np

from knncli.commands.audit.rows import Rows
from knncli.core.arrays import Array, Mask
from knncli.core.diagnostics.check import RowCheck
from knncli.core.diagnostics.drift import Drift
from knncli.core.diagnostics.telling import Apart
from knncli.core.selection.scores import Metrics

# The order in which a row lists its issues.
ISSUES = (
    "label", "conflict", "duplicate", "outlier", "leakage", "novel", "unseen", "missing",
    "bad_cell", "near_duplicate", "duplicate_id",
)  # fmt: skip


@dataclass(frozen=True)
class Unseen(RowCheck):
    examples: dict[str, list[str]]  # each column's commonest


@dataclass
class Findings:
    rows: Rows
    training: Rows  # a model's, or else the same rows
    checks: dict[str, RowCheck | None]  # by their metric's name; None where one does not apply
    is_new: Mask  # all, unless a baseline accepts some
    fingerprints: Array | None
    asides: list[RowCheck] = field(default_factory=list)  # checks that have no metric
    apart: Apart | None = None  # for each outlier or novel row in turn
    drift: Drift | None = None
    leaks: list[str] | None = None

    @property
    def metrics(self) -> Metrics:
        metrics: Metrics = {
            name: check.figure(self.is_new) if check else None
            for name, check in self.checks.items()
        }
        if self.drift:
            metrics["drift"] = self.drift.worst
        if self.leaks is not None:
            metrics["target_leaks"] = len(self.leaks)
        return metrics

    @property
    def row_checks(self) -> list[RowCheck]:
        every = [one for one in (*self.checks.values(), *self.asides) if one]
        return sorted(every, key=lambda one: ISSUES.index(one.issue))

    def get[Sort: RowCheck](self, sort: type[Sort]) -> Sort | None:
        return next((one for one in self.row_checks if isinstance(one, sort)), None)

    def count(self, check: RowCheck) -> int:
        return int(np.count_nonzero(check.flags & self.is_new))
