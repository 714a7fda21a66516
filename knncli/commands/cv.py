"""Cross-validate a grid of settings, and perhaps save the best."""

import math
import statistics
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from knncli.commands.shared.context import Context
from knncli.commands.shared.gates import (
    Gate,
    all_passed,
    check_names,
    judge,
    score_metrics,
    score_names,
)
from knncli.commands.shared.training import open_model, planned_settings, save
from knncli.core.arrays import Ints
from knncli.core.predict.targets import Labels
from knncli.core.search.searcher import require_rows
from knncli.core.selection import folds
from knncli.core.selection.scores import LOWER_IS_BETTER, Metrics, Scores, metric_names, score
from knncli.core.selection.validation import Trial, cross_validate
from knncli.errors import KnnError, UsageError, counted, did_you_mean, listed, quoted
from knncli.model import Model, usable
from knncli.options import Columns, Folding, Gates
from knncli.parsers import LEAVE_ONE_OUT
from knncli.settings import Grid, Settings
from knncli.table.dataset import Dataset
from knncli.table.infer.kinds import Column

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Outcome:
    settings: Settings
    scores: Scores  # of the pooled out-of-fold predictions
    metrics: Metrics
    std: Metrics  # across folds

    @classmethod
    def of(cls, trial: Trial) -> "Outcome":
        metrics, std = trial.pooled.metrics(), {}
        for name in metrics:
            values = [value for fold in trial.by_fold if (value := fold[name]) is not None]
            std[name] = statistics.pstdev(values) if len(values) > 1 else None
        return cls(trial.settings, trial.pooled, metrics, std)


@dataclass(frozen=True)
class Validation:
    data: Dataset
    folding: Folding
    folds: int
    select: str
    outcomes: list[Outcome]  # in the grid's order
    ranked: list[Outcome]
    baseline: Scores
    gates: list[Gate]

    @property
    def best(self) -> Outcome:
        return self.ranked[0]

    @property
    def standard_error(self) -> float | None:
        """Of the best setting's score. Without folds to compare, only accuracy has one."""
        if (std := self.best.std[self.select]) is not None:
            return std / math.sqrt(self.folds - 1)
        accuracy = self.best.metrics["accuracy"] if self.select == "accuracy" else None
        return (
            None
            if accuracy is None
            else math.sqrt(accuracy * (1 - accuracy) / self.best.scores.rows)
        )

    def is_close(self, outcome: Outcome) -> bool:
        best, value = self.best.metrics[self.select], outcome.metrics[self.select]
        return (
            best is not None
            and value is not None
            and abs(best - value) <= (self.standard_error or 0)
        )


def cv(
    context: Context,
    columns: Columns,
    grid: Grid,
    folding: Folding,
    gates: Gates,
    select: str | None,
    path: str | None,
) -> Validation:
    settings = planned_settings(context, columns, grid, path)
    with open_model(context, path) if path else nullcontext() as output:
        data, group = context.dataset(columns, folding.group)
        data, _ = usable(data, settings)
        check_names(gates, score_names(data.targets, data.schema.classes))
        select = _selected(select, metric_names(data.targets))
        fold = _deal(data, folding, group, context.warnings)
        largest_fold = 1 if fold is None else int(np.bincount(fold[fold >= 0]).max())
        require_rows(
            max(one.k for one in settings), len(data) - largest_fold, "the smallest training fold"
        )

        trials = cross_validate(
            data.points, data.targets, settings, fold, context.stage("Cross-validating")
        )
        outcomes = [Outcome.of(trial) for trial in trials]
        sign = 1 if select in LOWER_IS_BETTER else -1
        ranked = sorted(
            outcomes,
            key=lambda one: math.inf if (value := one.metrics[select]) is None else sign * value,
        )
        verdicts = judge(gates, score_metrics(ranked[0].scores, data.schema.classes))
        if output and all_passed(verdicts):
            save(context, Model.fit(data, ranked[0].settings), output)
    count = len(data) if fold is None else int(fold.max()) + 1
    return Validation(
        data, folding, count, select, outcomes, ranked, _baseline(data, fold), verdicts
    )


def _selected(select: str | None, names: list[str]) -> str:
    if select and select not in names:
        raise UsageError(
            f"--select must be one of {listed(names)}, not "
            f"{quoted(select)}.{did_you_mean(select, names)}"
        )
    return select or names[0]


def _baseline(data: Dataset, fold: Ints | None) -> Scores:
    targets = data.targets
    tested = known = targets
    if fold is not None and fold.min() < 0:
        tested, known = targets[np.flatnonzero(fold >= 0)], targets[np.flatnonzero(fold < 0)]
    return score(tested, known.baseline)


def _deal(
    data: Dataset, folding: Folding, column: Column | None, warnings: list[str]
) -> Ints | None:
    """Every row's fold; None for leave-one-out."""
    if folding.folds == LEAVE_ONE_OUT:
        return None
    group = np.arange(len(data))
    if column:
        _, first, which = np.unique(
            column.levels[1][data.rows], return_index=True, return_inverse=True
        )
        group = np.argsort(np.argsort(first))[which]  # numbered in order of appearance
    count, units = (
        2 if folding.holdout else int(folding.folds or DEFAULT_FOLDS),
        int(group.max()) + 1,
    )
    if count > units:
        raise KnnError(
            f"Cannot split {counted(units, 'group' if column else 'row')} into {count} folds."
        )

    if folding.holdout:
        tested = min(max(round(folding.holdout * len(data)), 1), len(data) - 1)
        if folding.no_shuffle:
            return folds.ordered_holdout(group, tested)
        if column:
            return folds.ordered_holdout(
                np.random.default_rng(folding.seed).permutation(units)[group], tested
            )
        return folds.shuffled_holdout(data.targets, tested, folding.seed)

    if isinstance(data.targets, Labels) and len(
        rare := np.flatnonzero(data.targets.class_sizes < count)
    ):
        names = listed(data.schema.classes[code] for code in rare)
        warnings.append(
            f"With fewer than {count} rows, these classes cannot be in every fold: {names}."
        )
    if folding.no_shuffle:
        return folds.ordered_folds(group, count)
    if column:
        return folds.grouped_folds(group, data.targets, count, folding.seed)
    return folds.shuffled_folds(data.targets, count, folding.seed)
