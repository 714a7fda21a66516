"""Which columns a model's answers rest on, found by changing their values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, spans
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Targets, weighted
from knncli.core.predict.vote import Tally
from knncli.core.profile import sorted_columns
from knncli.core.search.decide import Neighbours
from knncli.core.selection.problem import Problem

MOST_SETS = 128  # of columns that are tried at once
REFINED_SETS = 8  # that are divided further in each later round
MOST_QUERIES = 30_000  # in a round
MOST_CELLS = 10_000_000
MOST_ROWS = 1500  # for each set
TYPICAL_VALUES = 24


def importance(
    predictor: Predictor, queries: Points, truth: Targets, left_out: Ints | None = None
) -> Floats:
    """Each column's share of the loss that shuffling it adds. The rows must be in no order."""
    sets = len(_first_sets(queries))
    count = min(MOST_ROWS, max(min(MOST_QUERIES, MOST_CELLS // queries.width) // sets, 50))
    rows = np.arange(count) % len(queries)  # few rows are shuffled several times
    donors = queries[np.random.default_rng(0).permutation(rows)]
    truth = weighted(truth, predictor.settings.class_weight)

    weights = truth.row_weights[rows] / truth.row_weights[rows].mean()

    def residuals(changed: Points) -> Floats:
        """The error, or the share of the vote that the true class missed."""

        def reduce(near: Neighbours, asked: Ints) -> Floats:
            values, ks = truth.values[every[asked]], [predictor.settings.k]
            (vote,) = predictor.voter.votes(near, ks, [predictor.weighting.of(near)])
            return 1 - vote.support(values) if isinstance(vote, Tally) else vote.prediction - values

        every = np.resize(rows, len(changed))
        own = None if left_out is None else left_out[every]
        found = predictor.searcher.search_each(changed, predictor.settings.k, reduce, own)
        return found.reshape(-1, count)

    usual = residuals(queries[rows])
    unit = max(np.abs(usual).max(), np.ptp(truth.values)) or 1  # so that no power can overflow

    def added_loss(changed: Points) -> Floats:
        before, after = usual / unit, residuals(changed) / unit
        added = weights * (after**2 - before**2)
        # A right model loses the square of how far it moves, which few rows measure well. The
        # noisy loss itself only overrules that, where the model moves for nothing.
        most = added.mean(axis=1) + added.std(axis=1) / min(count, len(queries)) ** 0.5
        expected: Floats = (weights * (after - before) ** 2).mean(axis=1)
        return expected.clip(0, most.clip(0))

    effects = _by_column(queries[rows], donors, added_loss)
    return effects / (effects.sum() or 1)


def training_importance(predictor: Predictor) -> Floats:
    """For a model that has no held-out rows: on training rows, each leaving itself out."""
    points, targets = predictor.searcher.points, predictor.targets
    rows = Problem(points, targets).canonical_order()[:MOST_ROWS]
    return importance(predictor, points[rows], targets[rows], rows)


def effects(predictor: Predictor, query: Points) -> Floats:
    """How far one prediction moves, on average, when a column takes other typical values.

    For classes that is the share of the vote that changes hands.
    """
    training, has_classes = predictor.searcher.points, isinstance(predictor.targets, Labels)
    places = (2 * np.arange(TYPICAL_VALUES) + 1) * len(training) // (2 * TYPICAL_VALUES)

    def quantiles(matrix: Array) -> Array:
        found = np.empty((len(places), matrix.shape[1]), matrix.dtype)
        for span in spans(matrix.shape[1], max((1 << 21) // len(matrix), 1)):
            found[:, span] = sorted_columns(matrix[:, span])[:, places].T
        # Columns that are changed together must not all be low, or all high, at once.
        return np.random.default_rng(0).permuted(found, axis=0)

    def outcomes(queries: Points) -> Floats:
        found = predictor.predict(queries, ["proba"])
        return found.proba / 2 if has_classes else found.values[:, None]

    usual = outcomes(query)

    def movement(changed: Points) -> Floats:
        moved: Floats = np.abs(outcomes(changed) - usual).sum(axis=1)
        means: Floats = moved.reshape(-1, TYPICAL_VALUES).mean(axis=1)
        return means

    donors = Points(quantiles(training.numbers), quantiles(training.codes))
    if training.vectors is not None:  # a typical vector is a real one
        real = training.numbers[predictor.searcher.even_sample(TYPICAL_VALUES)]
        donors.numbers[:, training.vectors >= 0] = np.resize(real, donors.numbers.shape)[
            :, training.vectors >= 0
        ]
    query = replace(query, vectors=training.vectors)
    return _by_column(query[np.zeros(TYPICAL_VALUES, np.intp)], donors, movement)


def _by_column(rows: Points, donors: Points, measure: Callable[[Points], Floats]) -> Floats:
    """`measure` takes copies of the rows end to end, each with some columns from the donors.

    Very many columns are changed in sets. The sets that matter most are divided until single
    columns are found, and the columns of any other set share its effect.
    """
    found, numbers = np.zeros(rows.width), rows.numbers.shape[1]
    sets, vectors = _first_sets(rows), rows.vectors
    while sets:
        amounts: list[float] = []
        for span in spans(len(sets), MOST_CELLS // (len(rows) * rows.width)):
            taken = np.zeros((span.stop - span.start, 1, rows.width), bool)
            for place, columns in enumerate(sets[span]):
                taken[place, 0, columns] = True
            changed = (
                np.where(taken[..., :numbers], donors.numbers, rows.numbers),
                np.where(taken[..., numbers:], donors.codes, rows.codes),
            )
            amounts += measure(Points(*map(np.concatenate, changed))).tolist()
        for columns, amount in zip(sets, amounts, strict=True):
            found[columns] = amount / len(columns)
        worst = [
            sets[place]
            for place in np.argsort(amounts)[::-1]
            if len(sets[place]) > 1 and amounts[place] and not _is_vector(vectors, sets[place][0])
        ]
        pieces = MOST_SETS // REFINED_SETS
        sets = [
            part
            for one in worst[:REFINED_SETS]
            for part in np.array_split(one, min(len(one), pieces))
        ]
    return found


def _first_sets(rows: Points) -> list[Ints]:
    """A vector is always changed as a whole."""
    vectors = np.full(rows.width, -1)
    if rows.vectors is not None:
        vectors[: len(rows.vectors)] = rows.vectors
    single = np.flatnonzero(vectors < 0)
    sets = np.array_split(single, min(len(single), MOST_SETS)) if len(single) else []
    return sets + [np.flatnonzero(vectors == one) for one in np.unique(vectors[vectors >= 0])]


def _is_vector(vectors: Ints | None, column: int) -> bool:
    return vectors is not None and column < len(vectors) and bool(vectors[column] >= 0)
