"""Cross-validate a grid, with one search per fold, metric and scaling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import batched, chain, groupby, product
from operator import add

import numpy as np

from knncli.core.arrays import Array, Ints, Points, spans
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Targets
from knncli.core.predict.vote import Shares, Tally, Weighting
from knncli.core.profile import Profile
from knncli.core.search.decide import Neighbours
from knncli.core.search.duplicates import exact_duplicates
from knncli.core.search.searcher import Queries
from knncli.core.selection.problem import Problem, Split
from knncli.core.selection.scores import Metrics, Objective, Scores, no_scores, score
from knncli.core.threads import parallel_map, thread_count
from knncli.core.transforms.fitting import fit_pipeline
from knncli.settings import Settings

MOST_PREDICTIONS = 1 << 23  # held at once
MOST_SIDE_BY_SIDE = 1 << 21  # cells, or predictions, of a table whose folds run at once
# Offered a cell's probabilities, it says whether it has taken them, to be scored later.
PutOff = Callable[[int, Targets, Shares], bool]


@dataclass
class Trial:
    """One setting's results."""

    settings: Settings
    pooled: Scores
    by_fold: list[Metrics] = field(default_factory=list)
    unscored: list[tuple[Targets, Shares]] = field(default_factory=list)  # probabilities

    def add(self, scores: Scores, metrics: Metrics) -> None:
        self.pooled += scores
        self.by_fold.append(metrics)

    def in_full(self) -> Scores:
        """The pooled scores, with those of any probabilities that were put off."""
        return sum((score(truth, None, shares) for truth, shares in self.unscored), self.pooled)


def cross_validate(
    problem: Problem,
    grid: Sequence[Settings],
    splits: Sequence[Split] | None,
    objective: Objective,
    advance: Callable[[float], None],
    *,
    only_ranks: bool,
) -> list[Trial]:
    """Without `splits`, leave one out. `advance` is told each share of the work as it is done.

    Scoring probabilities is a third of a grid's work. If the grid `only_ranks` its settings, by
    another figure, as many as there is room for are put off until `Trial.in_full` is asked.
    """
    room = MOST_PREDICTIONS // 2 if only_ranks and not objective.judges_probabilities else 0

    def put_off(cells: list[Trial], cell: int, truth: Targets, shares: Shares) -> bool:
        nonlocal room
        if fits := len(shares.value) < room:
            cells[cell].unscored.append((truth, shares))
            room -= len(shares.value)
        return fits

    trials = {settings: Trial(settings, no_scores(problem.targets)) for settings in grid}
    searches = [list(same) for _, same in groupby(grid, lambda one: (one.metric, one.scale))]
    every: Sequence[Split | None] = splits or [None]

    def validate(split: Split | None) -> list[tuple[Trial, Scores, Metrics]]:
        results: list[tuple[Trial, Scores, Metrics]] = []
        train, test = (problem[split.train], problem[split.test]) if split else (problem, problem)
        queries = test.points if split else np.arange(len(problem))
        profile = Profile.of(train.points.numbers)
        for same in searches:
            pipeline = fit_pipeline(train.points, same[0], profile)
            predictor = Predictor(train.points, train.targets, pipeline, same[0])
            ks = sorted({one.k for one in same})
            weightings = list(dict.fromkeys(map(predictor.weighting_of, same)))
            by_cell = {(one.k, predictor.weighting_of(one)): trials[one] for one in same}
            cells = [by_cell[cell] for cell in product(ks, weightings)]
            found = score_grid(
                predictor, queries, test.targets, ks, weightings, partial(put_off, cells)
            )
            results += zip(cells, found, map(objective.metrics, found), strict=True)
            advance(1 / len(every) / len(searches))
        return results

    # Scoring keeps to one core, so small folds take a core each. Any left over have all the cores.
    is_small = len(problem) * max(problem.points.width, len(grid)) <= MOST_SIDE_BY_SIDE
    together = thread_count() if is_small and not room else 1
    whole = len(every) // together * together
    for wave in [*batched(every[:whole], together, strict=True), *zip(every[whole:])]:
        for trial, scores, metrics in chain.from_iterable(parallel_map(validate, wave)):
            trial.add(scores, metrics)
    return list(trials.values())


def score_grid(
    predictor: Predictor,
    queries: Queries,
    truth: Targets,
    ks: Sequence[int],
    weightings: Sequence[Weighting],
    put_off: PutOff | None = None,
) -> list[Scores]:
    """For each k, in rising order, and then each weighting."""
    cells = len(ks) * len(weightings)
    per_query = min(ks[-1], truth.class_count) + 1 if isinstance(truth, Labels) else 1
    by_span = (
        _score_span(predictor, queries[span], truth[span], ks, weightings, put_off)
        for span in spans(len(truth), MOST_PREDICTIONS // (cells * per_query))
    )
    return reduce(lambda so_far, scores: list(map(add, so_far, scores, strict=True)), by_span)


def _score_span(
    predictor: Predictor,
    queries: Queries,
    truth: Targets,
    ks: Sequence[int],
    weightings: Sequence[Weighting],
    put_off: PutOff | None,
) -> list[Scores]:
    by_block: dict[int, list[Shares]] = {}
    same = exact_duplicates(queries) if isinstance(queries, Points) else None
    same = same if same and same.any else None  # equal queries are searched once

    def predictions(near: Neighbours, asked: Ints) -> Array:
        guesses, shares, rows = [], [], same.distinct[asked] if same else asked
        for vote in predictor.voter.votes(near, ks, [one.of(near) for one in weightings]):
            guesses.append(vote.prediction)
            if isinstance(vote, Tally):
                own = vote.sparse()
                shares.append(own._replace(query=rows[own.query]))
        by_block[int(asked[0])] = shares
        return np.array(guesses).T

    searched = queries[same.distinct] if same else queries
    guesses = predictor.searcher.search_each(searched, ks[-1], predictions).T
    guesses = guesses.take(same.position, axis=1) if same else guesses.copy()
    blocks = [by_block[first] for first in sorted(by_block)]

    def scored(cell: int) -> Scores:
        shares = Shares.joined([block[cell] for block in blocks]) if blocks[0] else None
        shares = shares.with_copies(same) if shares and same else shares
        is_put_off = shares and put_off and put_off(cell, truth, shares)
        return score(truth, guesses[cell], None if is_put_off else shares)

    return [scored(cell) for cell in range(len(guesses))]


def score_predictor(predictor: Predictor, queries: Points, truth: Targets) -> Scores:
    return score_grid(predictor, queries, truth, [predictor.settings.k], [predictor.weighting])[0]
