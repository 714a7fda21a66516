"""Cross-validate a grid, with one search per fold, metric and scaling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby, product

import numpy as np

from knncli.core.arrays import Array, Ints, Points, spans
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Targets
from knncli.core.predict.vote import ClassVoter, Weighting
from knncli.core.profile import Profile
from knncli.core.search.decide import Neighbours
from knncli.core.search.searcher import Queries
from knncli.core.selection.problem import Problem, Split
from knncli.core.selection.scores import Metrics, Objective, Scores, no_scores, score
from knncli.core.transforms.fitting import fit_pipeline
from knncli.settings import Settings

MOST_PREDICTIONS = 1 << 23  # held at once


@dataclass
class Trial:
    """One setting's results."""

    settings: Settings
    pooled: Scores
    by_fold: list[Metrics] = field(default_factory=list)

    def add(self, scores: Scores, objective: Objective) -> None:
        self.pooled += scores
        self.by_fold.append(objective.metrics(scores))


def cross_validate(
    problem: Problem,
    grid: Sequence[Settings],
    splits: Sequence[Split] | None,
    objective: Objective,
    advance: Callable[[float], None],
) -> list[Trial]:
    """Without `splits`, leave one out. `advance` is told each share of the work as it is done."""
    trials = {settings: Trial(settings, no_scores(problem.targets)) for settings in grid}
    searches = [list(same) for _, same in groupby(grid, lambda one: (one.metric, one.scale))]
    every: Sequence[Split | None] = splits or [None]
    for split in every:
        train, test = (problem[split.train], problem[split.test]) if split else (problem, problem)
        queries = test.points if split else np.arange(len(problem))
        profile = Profile.of(train.points.numbers)
        for same in searches:
            pipeline = fit_pipeline(train.points, same[0], profile)
            predictor = Predictor(train.points, train.targets, pipeline, same[0])
            ks = sorted({one.k for one in same})
            weightings = list(dict.fromkeys(map(predictor.weighting_of, same)))
            found = score_grid(predictor, queries, test.targets, ks, weightings)
            by_cell = dict(zip(product(ks, weightings), found, strict=True))
            for settings in same:
                trials[settings].add(
                    by_cell[settings.k, predictor.weighting_of(settings)], objective
                )
            advance(1 / len(every) / len(searches))
    return list(trials.values())


def score_grid(
    predictor: Predictor,
    queries: Queries,
    truth: Targets,
    ks: Sequence[int],
    weightings: Sequence[Weighting],
) -> list[Scores]:
    """For each k, in rising order, and then each weighting."""
    searcher, voter = predictor.searcher, predictor.voter
    by_block: dict[int, list[Scores]] = {}

    def scored(near: Neighbours, asked: Ints) -> Array:
        """Classes are scored on the spot, since their probabilities would be too many to keep."""
        assert isinstance(voter, ClassVoter)
        own, tallies = truth[asked], voter.votes(near, ks, [one.of(near) for one in weightings])
        by_block[int(asked[0])] = [score(own, one.prediction, one.sparse()) for one in tallies]
        return np.empty((len(asked), 0))

    def means(near: Neighbours) -> Array:
        votes = voter.votes(near, ks, [one.of(near) for one in weightings])
        return np.array([vote.prediction for vote in votes]).T

    if not isinstance(voter, ClassVoter):
        for span in spans(len(truth), MOST_PREDICTIONS // (len(ks) * len(weightings))):
            guesses = searcher.search(queries[span], ks[-1], means).T.copy()
            by_block[span.start] = [score(truth[span], guess) for guess in guesses]
    else:
        searcher.search_each(queries, ks[-1], scored)
    by_cell = zip(*(by_block[first] for first in sorted(by_block)), strict=True)
    return [sum(rest, first) for first, *rest in by_cell]


def score_predictor(predictor: Predictor, queries: Points, truth: Targets) -> Scores:
    return score_grid(predictor, queries, truth, [predictor.settings.k], [predictor.weighting])[0]
