"""Cross-validate a grid of settings, and perhaps save the best."""

import math
import statistics
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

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
from knncli.commands.shared.leaks import warn_of_leaks
from knncli.commands.shared.training import (
    objective_of,
    open_model,
    planned_settings,
    save,
    tuned_model,
    warn_of_far_values,
)
from knncli.core.predict.targets import Labels
from knncli.core.search.searcher import require_rows
from knncli.core.selection import folds
from knncli.core.selection.problem import Problem, Split, splits_of
from knncli.core.selection.scores import (
    Metrics,
    Objective,
    Scores,
    baseline_score,
    no_scores,
)
from knncli.core.selection.tuning import Tuner
from knncli.core.selection.validation import Trial, cross_validate, score_predictor
from knncli.errors import UsageError, listed
from knncli.files.atomic import is_stdout
from knncli.model import Model, usable
from knncli.options import Columns, Folding, Gates, Selection
from knncli.parsers import LEAVE_ONE_OUT
from knncli.settings import Grid, Settings
from knncli.table.dataset import Dataset

DEFAULT_FOLDS = 5


@dataclass(frozen=True)
class Outcome:
    settings: Settings
    scores: Scores  # of the pooled out-of-fold predictions
    metrics: Metrics
    std: Metrics  # across folds

    @classmethod
    def of(cls, trial: Trial, objective: Objective, *, is_best: bool = False) -> Outcome:
        """Of a trial that put probabilities off: only the ranked figure, and the best's metrics."""
        scores, std = trial.in_full() if is_best else trial.pooled, {}
        metrics = objective.metrics(scores)
        names = [objective.name] if trial.unscored else list(metrics)
        for name in names:
            values = [value for fold in trial.by_fold if (value := fold[name]) is not None]
            std[name] = statistics.pstdev(values) if len(values) > 1 else None
        return cls(
            trial.settings,
            scores,
            metrics if is_best else {one: metrics[one] for one in names},
            std,
        )


@dataclass(frozen=True)
class Validation:
    data: Dataset
    folding: Folding
    selection: Selection
    folds: int
    select: str
    outcomes: list[Outcome]  # in the grid's order
    ranked: list[Outcome]
    baseline: Metrics
    gates: list[Gate]
    tuned: list[Settings]  # what --tune chose in each fold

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
    selection: Selection,
    gates: Gates,
    path: str | None,
    *,
    only_ranks: bool,
) -> Validation:
    """`only_ranks` says that the other metrics are wanted of the best setting alone."""
    settings = planned_settings(context, columns, grid)
    if folding.folds == LEAVE_ONE_OUT and (selection.group or selection.time or selection.tune):
        raise UsageError(
            "--folds loo leaves out single rows, so it takes no --group, --time or --tune."
        )
    if path and is_stdout(path):
        raise UsageError("The report goes to standard output, so -o needs a file for the model.")
    with open_model(context, path) if path else nullcontext() as output:
        data, _ = usable(context.dataset(columns, selection), settings)
        check_names(gates, score_names(data.targets, data.schema.classes))
        warn_of_leaks(data, context.warnings)
        problem, objective = data.problem, objective_of(selection.select, data)
        splits = _splits(data, folding, selection.seed, context.warnings)
        fewest = min(len(split.train) for split in splits) if splits else len(data) - 1
        ks = grid.k if selection.tune else [one.k for one in settings]
        require_rows(max(ks, default=1), fewest, "the smallest training fold")

        tuner, advance = (
            Tuner(grid, settings[0].task, objective, selection.seed),
            context.stage("Cross-validating"),
        )
        if selection.tune and splits:
            trial, tuned = _tune_each(problem, splits, tuner, advance)
            trials = [trial]
        else:
            trials, tuned = (
                cross_validate(
                    problem, settings, splits, objective, advance, only_ranks=only_ranks
                ),
                [],
            )
        outcomes = [Outcome.of(trial, objective) for trial in trials]
        order = sorted(
            range(len(trials)), key=lambda at: objective.shortfall_of(outcomes[at].metrics)
        )
        outcomes[order[0]] = Outcome.of(trials[order[0]], objective, is_best=True)
        ranked = [outcomes[at] for at in order]
        verdicts = judge(gates, score_metrics(ranked[0].scores, data.schema.classes))
        if output and all_passed(verdicts):
            model = (
                tuned_model(context, data, tuner, selection)[0]
                if tuned
                else Model.fit(data, ranked[0].settings)
            )
            warn_of_far_values(model, context.warnings)
            save(model, output)
    count, baseline = len(splits or data), objective.metrics(_baseline(problem, splits))
    return Validation(
        data, folding, selection, count, objective.name, outcomes, ranked, baseline, verdicts, tuned
    )


def _tune_each(
    problem: Problem, splits: list[Split], tuner: Tuner, advance: Callable[[float], None]
) -> tuple[Trial, list[Settings]]:
    chosen, scores = [], []
    for split in splits:
        predictor = tuner.fit(problem[split.train], lambda share: advance(share / len(splits)))
        test = problem[split.test]
        chosen.append(predictor.settings)
        scores.append(score_predictor(predictor, test.points, test.targets))
    trial = Trial(chosen[-1], no_scores(problem.targets))
    for one in scores:
        trial.add(one, tuner.objective.metrics(one))
    return trial, chosen


def _baseline(problem: Problem, splits: list[Split] | None) -> Scores:
    targets = problem.targets
    if splits is None or sum(len(split.test) for split in splits) == len(targets):
        return baseline_score(targets, targets)
    by_split = (baseline_score(targets[split.test], targets[split.train]) for split in splits)
    return sum(by_split, no_scores(targets))


def _splits(data: Dataset, folding: Folding, seed: int, warnings: list[str]) -> list[Split] | None:
    """None for leave-one-out."""
    if folding.folds == LEAVE_ONE_OUT:
        return None
    problem = data.problem
    if problem.groups is not None:
        _, first, which = np.unique(problem.groups, return_index=True, return_inverse=True)
        problem = replace(problem, groups=np.argsort(np.argsort(first))[which])  # as they appear
    in_order = folding.no_shuffle and problem.times is None
    if folding.holdout:
        tested = min(max(round(folding.holdout * len(data)), 1), len(data) - 1)
        if in_order:
            return [Split(folds.ordered_holdout(problem.at_least(2), tested))]
        return [problem.holdout(tested, seed)]

    count = int(folding.folds or DEFAULT_FOLDS)
    if isinstance(data.targets, Labels) and len(
        rare := np.flatnonzero(data.targets.class_sizes < count)
    ):
        names = listed(data.schema.classes[code] for code in rare)
        warnings.append(
            f"With fewer than {count} rows, these classes cannot be in every fold: {names}."
        )
    if in_order:
        return splits_of(folds.ordered_folds(problem.at_least(count), count))
    return problem.folds(count, seed)
