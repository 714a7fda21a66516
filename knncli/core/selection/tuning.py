"""Choose the settings, and a learned metric if one helps, and test the choice on other rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from knncli.core.arrays import Floats, Ints, Points
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Targets, weighted
from knncli.core.predict.vote import Tally, entry_weights
from knncli.core.search.decide import Neighbours
from knncli.core.search.searcher import require_rows
from knncli.core.selection.folds import (
    canonical_order,
    shuffled_folds,
    shuffled_holdout,
    stratified_sample,
)
from knncli.core.selection.nca import learn_metric
from knncli.core.selection.scores import Scores, score
from knncli.core.selection.validation import score_grid
from knncli.core.threads import parallel_map
from knncli.core.transforms.fitting import fit_pipeline
from knncli.core.transforms.pipeline import Pipeline
from knncli.errors import KnnError
from knncli.settings import Grid, Settings

FEWEST_ROWS = 10
MOST_ROWS = 30_000  # that take part in the choice
MOST_CELLS = 3_000_000
MOST_TESTED = 4000  # rows that compare the recipes, and again rows that test the winner
KS = (1, 2, 3, 4, 5, 7, 9, 12, 15, 20, 27, 35, 50)
FOLDS = 4
ENOUGH_JUDGED = 2500  # rows; with fewer in a fold, further folds are used


@dataclass(frozen=True)
class Tuned:
    settings: Settings
    pipeline: Pipeline
    scores: Scores  # on rows that took no part in the choice
    baseline: Scores


@dataclass(frozen=True)
class _Recipe:
    """A way to measure distance. Its k and weights are chosen afterwards."""

    settings: Settings
    learns: str | None = None  # 'weights' or 'map'

    def pipeline(self, points: Points, targets: Targets, taught: Ints, seed: int) -> Pipeline:
        """Only the `taught` rows' targets shape the metric."""
        plain = fit_pipeline(points, self.settings)
        if not self.learns:
            return plain
        power = 1 if self.settings.metric == "manhattan" else 2
        voting = weighted(targets[taught], self.settings.class_weight)
        return learn_metric(plain, points[taught], voting, power, seed, mix=self.learns == "map")

    def fitted(self, points: Points, targets: Targets, taught: Ints, seed: int) -> Predictor:
        pipeline = self.pipeline(points, targets, taught, seed)
        return Predictor(points, targets, pipeline, self.settings)


def tune(
    points: Points,
    targets: Targets,
    grid: Grid,
    task: str,
    seed: int,
    advance: Callable[[float], None],
) -> Tuned:
    """What `grid` gives stays fixed; a list limits the choice to its values."""
    if len(points) < FEWEST_ROWS:
        raise KnnError(f"--tune needs at least {FEWEST_ROWS} rows, and there are {len(points)}.")
    order = canonical_order(points, targets)
    points, targets = points[order], targets[order]
    held_out = shuffled_holdout(targets, min(len(points) // 5, MOST_TESTED), seed) == 0
    tested, known = np.flatnonzero(held_out), np.flatnonzero(~held_out)
    most = max(min(MOST_ROWS, MOST_CELLS // points.width), 1000, 2 * max(grid.k, default=0))
    sample = known[stratified_sample(targets[known], most, seed)]
    require_rows(
        max(grid.k, default=1), len(sample) - 1, "the part of the table that tuning searches"
    )
    recipe = _choose(points[sample], targets[sample], grid, task, seed, advance)

    def test() -> Scores:
        rows = known[stratified_sample(targets[known], 10 * most, seed)]
        predictor = recipe.fitted(
            points[rows], targets[rows], stratified_sample(targets[rows], most, seed), seed
        )
        return score_grid(predictor, points[tested], targets[tested], [recipe.settings])[
            recipe.settings
        ]

    pipeline = recipe.pipeline(points, targets, stratified_sample(targets, most, seed), seed)
    return Tuned(recipe.settings, pipeline, test(), score(targets[tested], targets[known].baseline))


def _recipes(grid: Grid, task: str, points: Points) -> list[_Recipe]:
    """Simplest first."""
    open_grid = replace(
        grid,
        k=(1,),
        weights=(),
        metric=grid.metric or ("euclidean", "manhattan"),
        scale=grid.scale or ("trimmed", "standard", "rank"),
    )
    plain = open_grid.settings(task)
    if not grid.scale and "cosine" in grid.metric:
        plain.append(Settings(1, "cosine", scale="none", class_weight=grid.class_weight, task=task))
    # Learning undoes any linear scaling, so one of those stands for all.
    linear = [one.scale for one in plain if one.scale != "rank"][:1]
    bases = [
        one
        for one in plain
        if one.scale in (*linear, "rank") and one.metric != "cosine" and points.width > 1
    ]
    reweighted = [_Recipe(one, "weights") for one in bases]
    mapped = [
        _Recipe(one, "map")
        for one in bases
        if one.metric == "euclidean" and points.numbers.shape[1] > 1
    ]
    if mapped and not grid.metric:  # a map can do all that Euclidean weights can
        reweighted = [one for one in reweighted if one.settings.metric != "euclidean"]
    return [*map(_Recipe, plain), *reweighted, *mapped]


def _choose(
    points: Points,
    targets: Targets,
    grid: Grid,
    task: str,
    seed: int,
    advance: Callable[[float], None],
) -> _Recipe:
    """Each recipe is judged on rows that it did not learn from, each searching all the others."""
    ks = sorted(set(grid.k)) or [k for k in KS if k < len(points) / 2]
    weights = grid.weights or ("uniform", "distance")
    fold = shuffled_folds(targets, FOLDS, seed)
    fold_count = min(FOLDS, -(-ENOUGH_JUDGED // (len(points) // FOLDS)))
    recipes = _recipes(grid, task, points)

    def losses(job: tuple[_Recipe, int]) -> Floats:
        recipe, number = job
        judged = np.flatnonzero(fold == number)
        judged = judged[stratified_sample(targets[judged], MOST_TESTED, seed)]
        predictor = recipe.fitted(
            points, targets, np.setdiff1d(np.arange(len(points)), judged), seed
        )
        found = predictor.searcher.search(
            judged, ks[-1], lambda near: _losses(predictor, near, ks, weights)
        )
        advance(0.9 / len(recipes) / fold_count)
        total: Floats = found.sum(axis=0)
        return total

    jobs = list(product(recipes, range(fold_count)))
    # Context in reverse, so that the slow jobs start first.
    totals = (
        np.array(parallel_map(losses, jobs[::-1])[::-1])
        .reshape(len(recipes), fold_count, -1)
        .sum(axis=1)
    )
    # A map is the best bet on most tables, so the fewer the errors, the wider a win must be.
    errors = totals.min() / 5 if isinstance(targets, Labels) else len(points)
    is_favourite = [one.learns == "map" and one.settings.scale != "rank" for one in recipes]
    totals *= np.where(is_favourite, 1, 1 + (errors + 1) ** -0.5)[:, None]
    best, cell = np.unravel_index(totals.argmin(), totals.shape)
    k, weighting = list(product(ks, weights))[cell]
    return replace(recipes[best], settings=replace(recipes[best].settings, k=k, weights=weighting))


def _losses(
    predictor: Predictor, near: Neighbours, ks: Sequence[int], weights: Sequence[str]
) -> Floats:
    """(queries, settings). Counting errors alone is noisy, so the Brier score weighs in too."""
    targets, own = predictor.targets, near.left_out
    truth, losses = targets.values[own], []
    for vote in predictor.voter.votes(near, ks, [entry_weights(near, name) for name in weights]):
        if isinstance(vote, Tally):
            brier = 1 + np.square(vote.shares).sum(axis=0) - 2 * vote.support(truth)
            losses.append((vote.prediction != truth) + 3 * brier)
        else:
            losses.append(np.square((vote.prediction - truth) / (np.ptp(targets.values) or 1)))
    weighed: Floats = np.array(losses) * (targets.row_weights / targets.row_weights.mean())[own]
    return weighed.T
