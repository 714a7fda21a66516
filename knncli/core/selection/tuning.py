"""Choose the settings and a learned metric, and test the choice on other rows."""

from dataclasses import dataclass, replace

import numpy as np

from knncli.core.arrays import Floats
from knncli.core.diagnostics.importance import importance
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels
from knncli.core.selection.choice import Choice, choose
from knncli.core.selection.problem import Problem, Split
from knncli.core.selection.recipes import Advance, part_of
from knncli.core.selection.scores import (
    ClassScores,
    Objective,
    Tested,
    baseline_score,
    rare_class,
)
from knncli.core.selection.unseen import Unseen, best_smoothing, predict_unseen
from knncli.core.selection.validation import score_predictor
from knncli.core.transforms.pipeline import Pipeline
from knncli.errors import KnnError
from knncli.settings import Grid, Settings

FEWEST_ROWS = 10
MOST_TESTED = 4000  # rows
MOST_SEARCHED = 300_000  # by the test
MOST_SEARCHED_CELLS = 30_000_000
TEST_NETWORKS = 2
ENOUGH_UNSEEN = 2000  # rows to calibrate on; a smaller table gives up further folds in turn


@dataclass(frozen=True)
class Tuned:
    settings: Settings
    pipeline: Pipeline
    tested: Tested
    importance: Floats  # for each column of the problem
    latest: Tested | None  # on the latest rows by `date_column`
    date_column: int | None
    unseen: Unseen


@dataclass(frozen=True)
class Tuner:
    """What `grid` gives stays fixed; a list limits the choice to its values."""

    grid: Grid
    task: str
    objective: Objective
    seed: int
    label: int | None = None  # a class whose probability on unseen rows is wanted

    def tune(self, problem: Problem, advance: Advance) -> Tuned:
        problem = _shuffled(problem)
        known, held_out = self._held_out(problem)
        choice = self._choose(known, part_of(advance, 0.5))
        date = _main_date(problem)
        trial = self._trial(choice, known, part_of(advance, 0.05))
        unseen = self._unseen(choice, trial, problem, held_out, part_of(advance, 0.15))
        smoothing = None
        if isinstance(targets := problem.targets, Labels):
            smoothing = best_smoothing(unseen.confidence, targets.class_count)
            unseen = unseen.smoothed(smoothing, targets.class_count)
        tested = self._tested(trial, smoothing, held_out, problem)
        shares, latest = importance(trial, held_out.points, held_out.targets), None
        del trial, known
        if date is not None:
            times = problem.points.numbers[:, date].astype(np.float64)
            dated = replace(problem, groups=None, times=times)[np.flatnonzero(~np.isnan(times))]
            earlier, later = self._held_out(dated)
            if len(earlier) >= choice.recipe.settings.k:
                trial = self._trial(choice, replace(earlier, times=None), part_of(advance, 0.05))
                latest = self._tested(trial, smoothing, later, problem)
        final = choice.fit(problem, self.seed, part_of(advance, 0.25 if latest else 0.3))
        settings = replace(final.settings, smoothing=smoothing)
        return Tuned(settings, final.searcher.pipeline, tested, shares, latest, date, unseen)

    def fit(self, problem: Problem, advance: Advance) -> Predictor:
        """The same without the test, for a caller that has rows of its own to test on."""
        problem = _shuffled(problem)
        return self._choose(problem, part_of(advance, 0.6)).fit(
            problem, self.seed, part_of(advance, 0.4)
        )

    def _choose(self, problem: Problem, advance: Advance) -> Choice:
        return choose(problem, self.grid, self.task, self.objective, self.seed, advance)

    def _split(self, problem: Problem) -> Split:
        return problem.holdout(max(min(len(problem) // 5, MOST_TESTED), 1), self.seed)

    def _held_out(self, problem: Problem) -> tuple[Problem, Problem]:
        split = self._split(problem)
        return problem[split.train], problem[split.test[: 2 * MOST_TESTED]]

    def _trial(self, choice: Choice, known: Problem, advance: Advance) -> Predictor:
        most = max(
            min(MOST_SEARCHED, MOST_SEARCHED_CELLS // known.points.width),
            1000,
            choice.recipe.settings.k,
        )
        known = known[np.arange(most)] if len(known) > most else known
        return choice.fit(known, self.seed, advance, TEST_NETWORKS)

    def _tested(
        self, trial: Predictor, smoothing: float | None, held_out: Problem, whole: Problem
    ) -> Tested:
        smoothed = trial.with_settings(replace(trial.settings, smoothing=smoothing))
        scores, rare = score_predictor(smoothed, held_out.points, held_out.targets), None
        if isinstance(scores, ClassScores) and isinstance(whole.targets, Labels):
            label = rare_class(whole.targets.class_sizes)
            rare = None if label is None else scores.class_metrics()[label]
        baseline = baseline_score(held_out.targets, trial.given_targets)
        metrics = self.objective.metrics
        return Tested(len(held_out), metrics(scores), metrics(baseline), rare)

    def _unseen(
        self,
        choice: Choice,
        trial: Predictor,
        problem: Problem,
        held_out: Problem,
        advance: Advance,
    ) -> Unseen:
        """The held-out rows, and if they are few, other folds that each take their place."""
        parts = [predict_unseen(trial, held_out.points, held_out.targets, self.label)]
        wanted = (ENOUGH_UNSEEN - 1) // len(held_out) if problem.times is None else 0
        rows, folds = self._split(problem).train, []
        if wanted and (count := min(4, int(problem[rows].units.max()) + 1)) > 1:
            folds = problem[rows].folds(count, self.seed + 1)[:wanted]
        for fold in folds:
            tested = rows[fold.test]
            others = problem[np.setdiff1d(np.arange(len(problem)), tested)]
            if len(others) >= choice.recipe.settings.k:
                other = self._trial(choice, others, part_of(advance, 1 / len(folds)))
                parts.append(
                    predict_unseen(
                        other, problem.points[tested], problem.targets[tested], self.label
                    )
                )
        return Unseen(*map(np.concatenate, zip(*parts, strict=True)))


def _shuffled(problem: Problem) -> Problem:
    if len(problem) < FEWEST_ROWS:
        raise KnnError(f"--tune needs at least {FEWEST_ROWS} rows, and there are {len(problem)}.")
    return problem[problem.canonical_order()]


def _main_date(problem: Problem) -> int | None:
    """The date that best orders the rows, if no time column does."""
    counts = {
        column: len(np.unique(values[~np.isnan(values)]))
        for column in (problem.dates if problem.times is None else ())
        for values in [problem.points.numbers[:, column]]
    }
    return max(
        (column for column in counts if counts[column] > 1), key=counts.__getitem__, default=None
    )
