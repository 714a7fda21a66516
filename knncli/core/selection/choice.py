"""Choose a recipe, k and weights, each judged on rows that it did not learn from."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Floats
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, weighted
from knncli.core.predict.vote import Weighting
from knncli.core.search.searcher import require_rows
from knncli.core.selection.losses import BRIER_WEIGHT, row_losses
from knncli.core.selection.problem import Problem, Split
from knncli.core.selection.recipes import Advance, Recipe, part_of, recipes
from knncli.core.selection.scores import Objective, Scores
from knncli.core.selection.validation import score_grid
from knncli.core.threads import parallel_map, single_threaded_blas
from knncli.core.transforms.pipeline import Pipeline
from knncli.settings import Grid

MOST_ROWS = 60_000  # that take part in the choice
MOST_CELLS = 4_000_000
FOLDS = 6
ENOUGH_JUDGED = 3000  # rows; with fewer in a fold, further folds are used
MOST_JUDGED = 2500  # in one fold
KS = (1, 2, 3, 5, 7, 10, 15, 22, 32, 48, 70, 100)
PROBABILITY_KS = (200, 400, 800)  # it takes many votes to tell 4% from 6%
FEWEST_SOFT_VOTERS = 22
TEMPERATURES = (0.5, 0.7, 1.0, 1.4, 2.0)  # times the usual one
SAME_LOSS = 0.005  # a smaller k is faster and easier to read, so it wins within this share
NETWORKS = 4  # in a finished embedding
JOINING_GAIN = 0.03  # by which they beat the single one that is judged, as a share of its loss
MORE_STEPS = 1.2  # for a finished embedding, which has more rows to learn from
RIVALS = 2
EFFORT = {None: 1, "weights": 5, "map": 5, "embedding": 10}
_SAME_AS_LOSS = ("accuracy", "rmse", "r2")


@dataclass(frozen=True)
class Choice:
    recipe: Recipe
    warmth: float | None  # a softmax's temperature as a multiple of the usual, unless it is given

    def fit(
        self, problem: Problem, seed: int, advance: Advance, networks: int = NETWORKS
    ) -> Predictor:
        """The problem's rows must be in a shuffled order."""
        settings = self.recipe.settings
        with single_threaded_blas():
            pipeline, _ = self.recipe.fit(problem, seed, advance, networks)
        predictor = Predictor(problem.points, problem.targets, pipeline, settings)
        if self.warmth is None:
            return predictor
        temperature = self.warmth * _usual_temperature(self.recipe, predictor)
        return predictor.with_settings(replace(settings, temperature=temperature))


class _Cell(NamedTuple):
    class_weight: str
    k: int
    weights: str
    warmth: float | None


class _Trial(NamedTuple):
    """Of one recipe on one fold."""

    rows: int
    losses: Floats  # summed over the rows, for each cell
    scores: list[Scores]  # for each cell, if the objective needs them
    steps: int | None


def choose(
    problem: Problem, grid: Grid, task: str, objective: Objective, seed: int, advance: Advance
) -> Choice:
    """The problem's rows must be in a shuffled order. What `grid` gives stays fixed."""
    most = max(min(MOST_ROWS, MOST_CELLS // problem.points.width), 1000, 2 * max(grid.k, default=0))
    problem = problem[np.arange(min(len(problem), most))]
    splits = _splits(problem, seed)
    fewest = min(len(split.train) for split in splits)
    require_rows(max(grid.k, default=1), fewest, "the part of the table that tuning searches")
    usual = KS + PROBABILITY_KS if objective.judges_probabilities else KS
    ks = sorted(set(grid.k)) or [k for k in usual if k <= max(fewest / 2, 1)]
    has_classes = isinstance(problem.targets, Labels)
    everyone = recipes(grid, task, problem)

    def cells(recipe: Recipe) -> list[_Cell]:
        return _cells(recipe, grid, ks, has_classes and objective.favours_rare_classes)

    trials: dict[Recipe, list[_Trial]] = defaultdict(list)

    def run(jobs: list[tuple[Recipe, Split]], share: float) -> None:
        whole = sum(EFFORT[recipe.learns] for recipe, _ in jobs)

        def trial(job: tuple[Recipe, Split]) -> dict[Recipe, _Trial]:
            recipe, split = job
            train, test = problem[split.train], problem[split.test[:MOST_JUDGED]]
            part = part_of(advance, share * EFFORT[recipe.learns] / whole)
            pipeline, steps = recipe.fit(train, seed + split.fold, part, check=test)
            return {
                variant: _Trial(
                    len(test),
                    *_judged(variant, fitted, train, test, cells(variant), grid, objective),
                    steps,
                )
                for variant, fitted in recipe.variants(pipeline).items()
            }

        jobs = sorted(jobs, key=lambda job: -EFFORT[job[0].learns])  # the slow ones start first
        for found in parallel_map(trial, jobs):
            for recipe, one in found.items():
                trials[recipe].append(one)

    def shortfalls(recipe: Recipe, folds: int | None = None) -> Floats:
        return _shortfalls(trials[recipe][:folds], objective)

    # The favourite runs on every fold. Others go past the first only if they come near the best.
    embedded = [recipe for recipe in everyone if recipe.learns == "embedding"]
    run([*product(everyone, splits[:1]), *product(embedded, splits[1:])], 0.85)
    favourites = [recipe for recipe in trials if recipe.learns == "embedding"]
    others = sorted(
        (one for one in everyone if one not in embedded), key=lambda one: shortfalls(one).min()
    )
    lead = min(shortfalls(recipe, 1).min() for recipe in trials)
    reach = lead * (1 + _luck(trials[(others + favourites)[0]], problem))
    rivals = [recipe for recipe in others[:RIVALS] if shortfalls(recipe).min() <= reach]
    run(list(product(rivals, splits[1:])), 0.15)

    luck = _luck(trials[(favourites + rivals)[0]], problem)

    def handicapped(recipe: Recipe) -> float:
        """A bare embedding is usually the best bet, so another must win by more than luck."""
        margin = JOINING_GAIN + luck
        if recipe in favourites:
            margin = SAME_LOSS + luck / 2 if recipe.rank_weight else 0
        return float(shortfalls(recipe).min() * (1 + margin))

    best = min([*favourites, *rivals], key=handicapped)
    losses, own = shortfalls(best), cells(best)
    if best in favourites:  # and so must a temperature other than the one it was trained for
        losses = losses * (1 + luck / 4 * np.abs(np.log2([cell.warmth or 1 for cell in own])))
    k = min(
        cell.k
        for cell, loss in zip(own, losses, strict=True)
        if loss <= losses.min() * (1 + SAME_LOSS)
    )
    cell = own[int(np.where([one.k == k for one in own], losses, np.inf).argmin())]
    settings = replace(
        best.settings,
        k=k,
        weights=cell.weights,
        class_weight=cell.class_weight,
        temperature=grid.temperature if cell.weights == "softmax" else None,
    )
    counts = [one.steps for one in trials[best] if one.steps]
    steps = math.ceil(MORE_STEPS * np.exp(np.mean(np.log(counts)))) if counts else None
    return Choice(replace(best, settings=settings, steps=steps), cell.warmth)


def _splits(problem: Problem, seed: int) -> list[Split]:
    """As few as give enough rows to judge by. In time order, the latest."""
    units = int(problem.units.max()) + 1 - (problem.times is not None)
    count = max(
        min(max(FOLDS, len(problem) // MOST_JUDGED), units), 1 if problem.times is not None else 2
    )
    wanted = max(math.ceil(ENOUGH_JUDGED * count / len(problem) / 2) * 2, 2)
    return problem.folds(count, seed)[-min(wanted, FOLDS if problem.times is None else 2) :]


def _cells(recipe: Recipe, grid: Grid, ks: list[int], may_balance: bool) -> list[_Cell]:
    class_weights = [grid.class_weight or "none"]
    if may_balance and not grid.class_weight:
        class_weights.append("balanced")
    # An embedding was trained for a soft vote of many rows, so any other would win only by luck.
    names: tuple[str, ...] = ("uniform", "distance", "softmax")
    if recipe.learns == "embedding":
        names = ("softmax",)
        ks = ks if grid.k or grid.weights else [k for k in ks if k >= FEWEST_SOFT_VOTERS] or ks[-1:]
    weightings = [
        (name, warmth)
        for name in grid.weights or names
        for warmth in (TEMPERATURES if name == "softmax" and not grid.temperature else [None])
    ]
    return [_Cell(balance, k, *one) for balance, k, one in product(class_weights, ks, weightings)]


def _usual_temperature(recipe: Recipe, predictor: Predictor) -> float:
    return 1.0 if recipe.learns == "embedding" else predictor.searcher.typical_gap


def _judged(
    recipe: Recipe,
    pipeline: Pipeline,
    train: Problem,
    test: Problem,
    cells: list[_Cell],
    grid: Grid,
    objective: Objective,
) -> tuple[Floats, list[Scores]]:
    predictor = Predictor(train.points, train.targets, pipeline, recipe.settings)
    ks = sorted({cell.k for cell in cells})
    weightings = [
        Weighting(
            name, warmth * _usual_temperature(recipe, predictor) if warmth else grid.temperature
        )
        for name, warmth in dict.fromkeys((cell.weights, cell.warmth) for cell in cells)
    ]
    truth, losses, scores = weighted(test.targets, recipe.settings.class_weight), [], []
    for class_weight in dict.fromkeys(cell.class_weight for cell in cells):
        voting = predictor.with_settings(replace(recipe.settings, class_weight=class_weight))
        losses.append(row_losses(voting, test.points, truth, ks, weightings).sum(axis=0))
        if objective.name not in _SAME_AS_LOSS:
            scores += score_grid(voting, test.points, test.targets, ks, weightings)
    return np.concatenate(losses), scores


def _shortfalls(trials: list[_Trial], objective: Objective) -> Floats:
    """For each cell. Under an objective of its own, the loss only breaks ties."""
    losses: Floats = np.sum([one.losses for one in trials], axis=0)
    if objective.name in _SAME_AS_LOSS:
        return losses
    by_cell = zip(*(one.scores for one in trials), strict=True)
    found = np.array([objective.shortfall(sum(rest, first)) for first, *rest in by_cell])
    shortfalls: Floats = (found.clip(max=1e300) + 1e-9) * (1 + 1e-6 * losses / (losses.max() or 1))
    return shortfalls


def _luck(trials: list[_Trial], problem: Problem) -> float:
    """Roughly the share of a loss that is down to which rows were judged."""
    count = float(sum(one.rows for one in trials))
    if isinstance(problem.targets, Labels):  # the errors among them
        count = sum(one.losses.min() for one in trials) / (2 + BRIER_WEIGHT)
    return float((count + 1) ** -0.5)
