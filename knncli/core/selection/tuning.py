"""Choose the settings and a learned metric, and test the choice on other rows."""

from dataclasses import dataclass, replace

import numpy as np

from knncli.core.arrays import Floats
from knncli.core.diagnostics.importance import importance
from knncli.core.predict.predictor import Predictor
from knncli.core.selection.choice import Choice, choose
from knncli.core.selection.problem import Problem
from knncli.core.selection.recipes import Advance, part_of
from knncli.core.selection.scores import Metrics, Objective, score
from knncli.core.selection.validation import score_predictor
from knncli.core.transforms.pipeline import Pipeline
from knncli.errors import KnnError
from knncli.settings import Grid, Settings

FEWEST_ROWS = 10
MOST_TESTED = 4000  # rows
MOST_SEARCHED = 300_000  # by the test
MOST_SEARCHED_CELLS = 30_000_000
TEST_NETWORKS = 2


@dataclass(frozen=True)
class Tested:
    """Scores on rows that took no part in the choice or the learning."""

    rows: int
    metrics: Metrics
    baseline: Metrics


@dataclass(frozen=True)
class Tuned:
    settings: Settings
    pipeline: Pipeline
    tested: Tested
    importance: Floats  # for each column of the problem
    latest: Tested | None  # on the latest rows by `date_column`
    date_column: int | None


@dataclass(frozen=True)
class Tuner:
    """What `grid` gives stays fixed; a list limits the choice to its values."""

    grid: Grid
    task: str
    objective: Objective
    seed: int

    def tune(self, problem: Problem, advance: Advance) -> Tuned:
        problem = _shuffled(problem)
        known, held_out = self._held_out(problem)
        choice = self._choose(known, part_of(advance, 0.5))
        date = _main_date(problem)
        trial, tested = self._test(
            choice, known, held_out, part_of(advance, 0.15 if date is None else 0.08)
        )
        shares, latest = importance(trial, held_out.points, held_out.targets), None
        del trial, known
        if date is not None:
            times = problem.points.numbers[:, date].astype(np.float64)
            dated = replace(problem, groups=None, times=times)[np.flatnonzero(~np.isnan(times))]
            earlier, later = self._held_out(dated)
            if len(earlier) >= choice.recipe.settings.k:
                latest = self._test(
                    choice, replace(earlier, times=None), later, part_of(advance, 0.07)
                )[1]
        final = choice.fit(problem, self.seed, part_of(advance, 0.35))
        return Tuned(final.settings, final.searcher.pipeline, tested, shares, latest, date)

    def fit(self, problem: Problem, advance: Advance) -> Predictor:
        """The same without the test, for a caller that has rows of its own to test on."""
        problem = _shuffled(problem)
        return self._choose(problem, part_of(advance, 0.6)).fit(
            problem, self.seed, part_of(advance, 0.4)
        )

    def _choose(self, problem: Problem, advance: Advance) -> Choice:
        return choose(problem, self.grid, self.task, self.objective, self.seed, advance)

    def _held_out(self, problem: Problem) -> tuple[Problem, Problem]:
        split = problem.holdout(max(min(len(problem) // 5, MOST_TESTED), 1), self.seed)
        return problem[split.train], problem[split.test[: 2 * MOST_TESTED]]

    def _test(
        self, choice: Choice, known: Problem, held_out: Problem, advance: Advance
    ) -> tuple[Predictor, Tested]:
        most = max(
            min(MOST_SEARCHED, MOST_SEARCHED_CELLS // known.points.width),
            1000,
            choice.recipe.settings.k,
        )
        known = known[np.arange(most)] if len(known) > most else known
        predictor = choice.fit(known, self.seed, advance, TEST_NETWORKS)
        scores = score_predictor(predictor, held_out.points, held_out.targets)
        baseline = score(held_out.targets, known.targets.baseline)
        return predictor, Tested(len(held_out), *map(self.objective.metrics, (scores, baseline)))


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
