"""The few columns that show why a row was flagged."""

from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Points, spread_sample
from knncli.core.predict.targets import Labels, Targets
from knncli.core.search.searcher import Queries, Searcher

MOST_COLUMNS = 3
MISMATCH = 0.3  # of a number's range: as much as an unequal level sets a row apart
MOST_COMPARED = 300  # rows


class Apart(NamedTuple):
    """(rows, up to 3): where rows differ most from their neighbours."""

    columns: Ints  # numbers first, then categories; negative if no further one matters
    nearest: Ints  # (rows,): the nearest training row


def columns_apart(plain: Searcher, queries: Queries) -> Apart:
    if not len(queries):
        return Apart(np.empty((0, 1), np.intp), np.empty(0, np.intp))
    k = max(min(5, len(plain) - (not isinstance(queries, Points))), 1)
    rows = plain.nearest(queries, k).rows
    own = plain.transform(queries if isinstance(queries, Points) else plain.points[queries])
    each = (np.abs(plain.distance.differences(plain.index.points[one], own)) for one in rows.T)
    nearest = next(each)
    gaps = np.minimum(nearest, sum(each, nearest) / k)
    gaps[:, own.numbers.shape[1] :] *= MISMATCH
    used = np.arange(plain.points.width)
    if selection := plain.pipeline.selection:
        used = np.flatnonzero(np.concatenate([selection.numbers, selection.categories]))
    chosen = _largest(gaps)
    return Apart(np.where(chosen < 0, -1, used[chosen]), rows[:, 0])


def columns_against(
    points: Points, targets: Targets, row: Points, given: float, suggested: float
) -> Ints:
    """Those in which a row is most like rows with the suggested target, and unlike its own."""
    sample = spread_sample(len(points), 100 * MOST_COMPARED)

    def misfit(target: float) -> Floats:
        gaps = np.abs(targets.values[sample] - target)
        alike = np.argsort(gaps, stable=True)[: min(MOST_COMPARED, len(sample) // 5 + 1)]
        if isinstance(targets, Labels) and not gaps[alike[0]]:
            alike = alike[gaps[alike] == 0]
        others = points[sample[alike]]
        # How far the row's rank among them is from the middle, or how rare its level is.
        numbers = np.abs(
            np.sign(np.nan_to_num(others.numbers - row.numbers.astype(float))).mean(axis=0)
        )
        return np.concatenate([numbers, (others.codes != row.codes).mean(axis=0)])

    chosen: Ints = _largest((misfit(given) - misfit(suggested))[None])[0]
    return chosen[chosen >= 0]


def _largest(scores: Array) -> Ints:
    order = np.argsort(-scores, stable=True)[:, :MOST_COLUMNS]
    top = np.take_along_axis(scores, order, 1)
    return np.where(top > np.maximum(top[:, :1] / 3, 0), order, -1)
