"""Check figures against --min and --max."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from knncli.core.predict.targets import Targets
from knncli.core.selection.scores import CLASS_METRICS, ClassScores, Metrics, Scores, metric_names
from knncli.errors import UsageError, did_you_mean, listed, quoted
from knncli.model import Model
from knncli.options import Gates
from knncli.table.monitoring import InputStatistics
from knncli.table.names import tidy


@dataclass(frozen=True)
class Gate:
    name: str
    kind: str  # 'min' or 'max'
    limit: float
    value: float | None

    @property
    def passed(self) -> bool:
        if self.value is None:
            return False
        within = self.value >= self.limit if self.kind == "min" else self.value <= self.limit
        return within or math.isclose(
            self.value, self.limit, rel_tol=1e-12
        )  # rounding fails no job


@dataclass(frozen=True)
class DeadColumns(Gate):
    """The limit on `missing` that holds unless the user gives one."""

    columns: tuple[str, ...]


def dead_column_gates(gates: Gates, model: Model, statistics: InputStatistics) -> list[Gate]:
    dead = statistics.dead_columns(model.data, model.profile)
    if not dead or any(tidy(name) == "missing" for name, _ in gates.max):
        return []
    return [DeadColumns("missing", "max", 1 - 1 / statistics.rows, 1.0, tuple(dead))]


def check_names(gates: Gates, known: Collection[str]) -> None:
    for name, _ in gates.min + gates.max:
        if tidy(name) not in known:
            hint = did_you_mean(name, known) or f" The figures are {listed(known, 9)}."
            raise UsageError(f"There is no figure {quoted(name)} to gate on.{hint}")


def judge(gates: Gates, metrics: Metrics) -> list[Gate]:
    limits = [("min", *limit) for limit in gates.min] + [("max", *limit) for limit in gates.max]
    return [Gate(name, kind, limit, metrics.get(tidy(name))) for kind, name, limit in limits]


def all_passed(gates: Sequence[Gate]) -> bool:
    return all(gate.passed for gate in gates)


def score_names(targets: Targets, classes: Sequence[str]) -> list[str]:
    by_class = [f"{name}:{label}" for label in classes for name in (*CLASS_METRICS, "support")]
    return ["rows", *metric_names(targets), *by_class]


def score_metrics(scores: Scores, labels: Sequence[str]) -> Metrics:
    metrics = {"rows": scores.rows} | scores.metrics()
    if isinstance(scores, ClassScores):
        for label, by_name in zip(labels, scores.class_metrics(), strict=False):
            metrics |= {f"{name}:{label}": value for name, value in by_name.items()}
    return metrics
