"""Which columns a model's answers rest on, found by changing their values."""

from collections.abc import Callable

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, spans
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Targets, weighted
from knncli.core.profile import sorted_columns
from knncli.core.selection.losses import row_losses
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
    sets = min(queries.width, MOST_SETS)
    count = min(MOST_ROWS, max(min(MOST_QUERIES, MOST_CELLS // queries.width) // sets, 50))
    rows = np.arange(count) % len(queries)  # few rows are shuffled several times
    donors = queries[np.random.default_rng(0).permutation(rows)]
    truth = weighted(truth, predictor.settings.class_weight)

    def losses(changed: Points) -> Floats:
        every = np.resize(rows, len(changed))
        own = None if left_out is None else left_out[every]
        ks, weightings = [predictor.settings.k], [predictor.weighting]
        return row_losses(predictor, changed, truth[every], ks, weightings, own).reshape(-1, count)

    usual = losses(queries[rows])

    def added_loss(changed: Points) -> Floats:
        added = losses(changed) - usual
        added /= np.abs(usual).max() or 1  # so that its square cannot overflow
        # Less a standard error, so that chance alone seldom gives a column a share.
        sure: Floats = added.mean(axis=1) - added.std(axis=1) / min(count, len(queries)) ** 0.5
        return sure.clip(0)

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
    return _by_column(query[np.zeros(TYPICAL_VALUES, np.intp)], donors, movement)


def _by_column(rows: Points, donors: Points, measure: Callable[[Points], Floats]) -> Floats:
    """`measure` takes copies of the rows end to end, each with some columns from the donors.

    Very many columns are changed in sets. The sets that matter most are divided until single
    columns are found, and the columns of any other set share its effect.
    """
    found, numbers = np.zeros(rows.width), rows.numbers.shape[1]
    sets = np.array_split(np.arange(rows.width), min(rows.width, MOST_SETS))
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
            if len(sets[place]) > 1 and amounts[place]
        ]
        pieces = MOST_SETS // REFINED_SETS
        sets = [
            part
            for one in worst[:REFINED_SETS]
            for part in np.array_split(one, min(len(one), pieces))
        ]
    return found
