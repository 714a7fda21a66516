"""The ways to measure distance that tuning chooses among."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from knncli.core.arrays import Floats, Ints, Points
from knncli.core.predict.targets import Labels, Targets, weighted
from knncli.core.selection.nca import learn_metric
from knncli.core.selection.problem import Problem
from knncli.core.selection.training import Trainer
from knncli.core.threads import parallel_map
from knncli.core.transforms.calendar import Calendar
from knncli.core.transforms.embedding import Embedding
from knncli.core.transforms.fitting import fit_pipeline
from knncli.core.transforms.pipeline import Pipeline
from knncli.core.transforms.select import Select
from knncli.core.transforms.step import Shape, Step
from knncli.settings import Grid, Settings

Advance = Callable[[float], None]  # is told each share of some work as it is done

FEWEST_EMBEDDED = 50  # rows
MOST_EMBEDDED = 512  # columns
WIDE = 100  # columns, from which a linear map may do better than an embedding
RANK_WEIGHTS = (0.0, 0.5, 1.3)
MOST_TAUGHT = 100_000  # rows that shape a metric
MOST_TAUGHT_CELLS = 8_000_000


def part_of(advance: Advance, share: float) -> Advance:
    return lambda done: advance(done * share)


@dataclass(frozen=True)
class Recipe:
    """Its k and weights are chosen afterwards."""

    settings: Settings
    learns: Literal["weights", "map", "embedding"] | None = None
    steps: int | None = None  # for which an embedding is trained, once trials have shown it
    rank_weight: float = 1.0  # of the ranks beside an embedding's coordinates

    def variants(self, fitted: Pipeline) -> dict[Recipe, Pipeline]:
        """The recipes that this one's pipeline can stand for, with no more learning."""
        *before, last = fitted.steps
        if not isinstance(last, Embedding):
            return {self: fitted}
        return {
            replace(self, rank_weight=weight): replace(
                fitted, steps=(*before, last.with_ranks_times(weight))
            )
            for weight in RANK_WEIGHTS[: None if len(last.rank_columns) else 1]
        }

    def fit(
        self,
        problem: Problem,
        seed: int,
        advance: Advance,
        networks: int = 1,
        check: Problem | None = None,
    ) -> tuple[Pipeline, int | None]:
        """The pipeline, and the steps that an embedding took. That stops when `check` says so."""
        first = _first_step(problem, with_calendar=self.learns is not None)
        points = first.transform(problem.points) if first else problem.points
        taught = np.arange(
            min(len(points), max(min(MOST_TAUGHT, MOST_TAUGHT_CELLS // points.width), 1000))
        )
        targets, steps = weighted(problem.targets[taught], self.settings.class_weight), None
        if self.learns == "embedding":
            blocks = None if (every := problem.blocks) is None else every[taught]
            if check is not None and first:
                check = replace(check, points=first.transform(check.points))
            pipeline, steps = self._embed(
                points[taught], targets, blocks, seed, advance, networks, check
            )
        else:
            pipeline = fit_pipeline(points, self.settings)
            if self.learns:
                power = 1 if self.settings.metric == "manhattan" else 2
                pipeline = learn_metric(
                    pipeline, points[taught], targets, power, seed, mix=self.learns == "map"
                )
            advance(1)
        return replace(pipeline, steps=(first, *pipeline.steps)) if first else pipeline, steps

    def _embed(
        self,
        points: Points,
        targets: Targets,
        blocks: Ints | None,
        seed: int,
        advance: Advance,
        networks: int,
        check: Problem | None,
    ) -> tuple[Pipeline, int]:
        screen = _most_telling(points, targets)
        trainer = Trainer(screen.transform(points), targets, blocks)
        checked = None
        if check is not None:
            checked = (
                screen.transform(check.points),
                weighted(check.targets, self.settings.class_weight),
            )
        trained = parallel_map(
            lambda member: trainer.train(
                self.steps or trainer.most_steps,
                [seed, member],
                part_of(advance, 1 / networks),
                checked,
            ),
            range(networks),
        )
        ranks = trainer.ranks(seed, wanted=self.rank_weight > 0)
        embedding = trainer.joined(trained, ranks).with_ranks_times(self.rank_weight)
        steps = (embedding,) if screen.keeps_all else (screen, embedding)
        return Pipeline(steps, np.empty(0), "embedding"), trained[0].steps


def recipes(grid: Grid, task: str, problem: Problem) -> list[Recipe]:
    """Simplest first. What `grid` gives stays fixed."""
    metrics = grid.metric or ("euclidean", "manhattan")
    scales = grid.scale or ("trimmed", "standard", "rank")
    plain = replace(
        grid, k=(1,), weights=(), metric=metrics, scale=scales, temperature=None
    ).settings(task)
    if not grid.scale and "cosine" in metrics:
        plain.append(replace(next(one for one in plain if one.metric == "cosine"), scale="none"))
    # Learning undoes any linear scaling, so one of those stands for all.
    linear = [one.scale for one in plain if one.scale != "rank"][:1]
    bases = [
        one
        for one in plain
        if one.scale in (*linear, "rank") and one.metric not in ("cosine", "haversine")
    ]
    euclidean = [one for one in bases if one.metric == "euclidean"][:1]
    embeds = bool(euclidean) and len(problem) >= FEWEST_EMBEDDED

    has_plain_column = problem.points.width > (problem.time_column is not None)
    found = [Recipe(one) for one in plain if has_plain_column]
    if problem.points.width > 1 or problem.dates:
        weighable = [one for one in bases if one.metric != "euclidean"][-1:] if embeds else bases
        found += [Recipe(one, "weights") for one in weighable]
        if problem.points.numbers.shape[1] > (WIDE if embeds else 1):
            found += [Recipe(one, "map") for one in euclidean]
    return [*found, *(Recipe(one, "embedding") for one in euclidean if embeds)]


def _first_step(problem: Problem, *, with_calendar: bool) -> Step | None:
    """It adds the dates' calendar parts, and removes the time column's level."""
    points, dates = problem.points, list(problem.dates) if with_calendar else []
    calendar = Calendar.fit(points.numbers, dates, problem.time_column)
    if len(calendar.parts):
        return calendar
    if calendar.kept.all() or points.width == 1:
        return None
    return Select(calendar.kept, np.ones(points.codes.shape[1], bool))


def _most_telling(points: Points, targets: Targets) -> Select:
    """Of very many columns, those that alone say most about the target."""
    kept = np.ones(points.width, bool)
    if points.width > MOST_EMBEDDED:
        columns = [*points.numbers.T, *points.codes.T]
        scores = [_association(column, targets) for column in columns]
        kept[np.argsort(scores, kind="stable")[:-MOST_EMBEDDED]] = False
    return Select(*np.split(kept, [Shape.of(points).numbers]))


def _association(column: Floats, targets: Targets) -> float:
    """How far the target's mean, or its classes' shares, differ between a column's quartiles."""
    part = np.searchsorted(np.sort(column)[len(column) * np.arange(1, 4) // 4], column)
    sizes = np.maximum(np.bincount(part, minlength=4), 1)
    if isinstance(targets, Labels):
        counts = np.bincount(
            part * targets.class_count + targets.values, minlength=4 * targets.class_count
        )
        return float(
            (np.square(counts.reshape(4, -1)) / np.maximum(targets.class_sizes, 1)).sum(axis=1)
            @ (1 / sizes)
        )
    return float(
        np.square(np.bincount(part, targets.values - targets.values.mean(), 4)) @ (1 / sizes)
    )
