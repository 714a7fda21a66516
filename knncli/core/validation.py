"""Cross-validate a grid, with one search per fold, metric and scaling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, product

import numpy as np

from knncli.core.arrays import Ints, Points, spans
from knncli.core.predictor import Predictor
from knncli.core.profile import Profile
from knncli.core.scores import Figures, Scores, no_scores, score
from knncli.core.space import Space
from knncli.core.targets import Targets
from knncli.settings import Settings

MOST_PREDICTIONS = 1 << 23  # held at once


@dataclass
class Trial:
    """One setting's results."""

    settings: Settings
    pooled: Scores
    by_fold: list[Figures] = field(default_factory=list)


def cross_validate(
    points: Points,
    targets: Targets,
    grid: Sequence[Settings],
    fold: Ints | None,
    advance: Callable[[float], None],
) -> list[Trial]:
    """Without `fold`, leave one out. `advance` is told each share of the work as it is done."""
    trials = {settings: Trial(settings, no_scores(targets.class_count)) for settings in grid}
    searches = [list(same) for _, same in groupby(grid, lambda one: (one.metric, one.scale))]
    fold_count = 1 if fold is None else int(fold.max()) + 1
    for number in range(fold_count):
        tested = np.arange(len(points)) if fold is None else np.flatnonzero(fold == number)
        known, known_targets = points, targets
        if fold is not None:
            rest = np.flatnonzero(fold != number)
            known, known_targets = points[rest], targets[rest]
        profile = Profile.of(known.numbers)
        for same in searches:
            space = Space.learn(known, same[0].scale, profile)
            predictor = Predictor(known, known_targets, space, same[0])
            queries = tested if fold is None else points[tested]
            for settings, scores in score_grid(predictor, queries, targets[tested], same).items():
                trials[settings].pooled += scores
                trials[settings].by_fold.append(scores.metrics())
            advance(1 / fold_count / len(searches))
    return list(trials.values())


def score_grid(
    predictor: Predictor, queries: Points | Ints, truth: Targets, grid: Sequence[Settings]
) -> dict[Settings, Scores]:
    """Score settings that differ from the predictor's only in k and weights."""
    ks, weights = sorted({one.k for one in grid}), sorted({one.weights for one in grid})
    cells = [replace(predictor.settings, k=k, weights=name) for k, name in product(ks, weights)]
    scores: dict[Settings, Scores] = {}
    for span in spans(len(truth), MOST_PREDICTIONS // len(cells)):
        results = predictor.predict_grid(queries[span], ks, weights)
        predictions = results["prediction"].T.copy()
        positives = results["positive"].T.copy() if "positive" in results else [None] * len(cells)
        for cell, guess, positive in zip(cells, predictions, positives, strict=True):
            new = score(truth.class_count, truth.values[span], guess, positive)
            scores[cell] = scores[cell] + new if cell in scores else new
    return scores
