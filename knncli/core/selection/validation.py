"""Cross-validate a grid, with one search per fold, metric and scaling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, product

import numpy as np

from knncli.core.arrays import Ints, Points, spans
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Targets
from knncli.core.profile import Profile
from knncli.core.search.searcher import Queries
from knncli.core.selection.scores import Metrics, Scores, no_scores, score
from knncli.core.transforms.fitting import fit_pipeline
from knncli.settings import Settings

MOST_PREDICTIONS = 1 << 23  # held at once


@dataclass
class Trial:
    """One setting's results."""

    settings: Settings
    pooled: Scores
    by_fold: list[Metrics] = field(default_factory=list)


def cross_validate(
    points: Points,
    targets: Targets,
    grid: Sequence[Settings],
    fold: Ints | None,
    advance: Callable[[float], None],
) -> list[Trial]:
    """Without `fold`, leave one out. `advance` is told each share of the work as it is done."""
    trials = {settings: Trial(settings, no_scores(targets)) for settings in grid}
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
            pipeline = fit_pipeline(known, same[0], profile)
            predictor = Predictor(known, known_targets, pipeline, same[0])
            queries = tested if fold is None else points[tested]
            for settings, scores in score_grid(predictor, queries, targets[tested], same).items():
                trials[settings].pooled += scores
                trials[settings].by_fold.append(scores.metrics())
            advance(1 / fold_count / len(searches))
    return list(trials.values())


def score_grid(
    predictor: Predictor, queries: Queries, truth: Targets, grid: Sequence[Settings]
) -> dict[Settings, Scores]:
    """Score settings that differ from the predictor's only in k and weights."""
    ks, weights = sorted({one.k for one in grid}), sorted({one.weights for one in grid})
    cells = [replace(predictor.settings, k=k, weights=name) for k, name in product(ks, weights)]
    scores: dict[Settings, Scores] = {}
    for span in spans(len(truth), MOST_PREDICTIONS // len(cells)):
        results = predictor.predict_grid(queries[span], ks, weights)
        predictions = results.values.T.copy()
        positives = results.positive.T.copy() if results.positive.size else [None] * len(cells)
        for cell, guess, positive in zip(cells, predictions, positives, strict=True):
            new = score(truth[span], guess, positive)
            scores[cell] = scores[cell] + new if cell in scores else new
    return scores
