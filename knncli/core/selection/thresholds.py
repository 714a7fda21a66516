"""Find the values at which a target changes sharply, by growing one small decision tree."""

from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints
from knncli.core.predict.targets import Labels, Targets

MOST_CUTS = 24
FEWEST_ROWS = 5  # on each side of a cut
LEAST_GAIN = 8  # rows' worth of variance, which chance seldom reaches
MOST_CELLS = 500_000
MOST_CLASSES = 8  # the commonest, which are all that the tree tries to separate


class _Cut(NamedTuple):
    gain: float
    column: int
    place: int  # of the last row on its low side
    order: Ints  # (columns, the node's rows), sorted by each column


def find_thresholds(numbers: Array, targets: Targets) -> list[Floats]:
    """For each column, the value just below each cut. The rows must be in no order."""
    found: list[list[float]] = [[] for _ in numbers.T]
    columns = numbers[: MOST_CELLS // max(len(found), 1)].T.astype(np.float64, order="C")
    outcomes = _outcomes(targets[: columns.shape[1]])
    leaves = [_best_cut(np.argsort(columns, kind="stable"), columns, outcomes)] if found else []
    for _ in range(MOST_CUTS):
        leaves = sorted((leaf for leaf in leaves if leaf.gain), key=lambda leaf: leaf.gain)
        if not leaves:
            break
        _, column, place, order = leaves.pop()
        found[column].append(columns[column, order[column, place]])
        is_low = np.zeros(columns.shape[1], bool)
        is_low[order[column, : place + 1]] = True
        for side in (is_low, ~is_low):
            leaves.append(_best_cut(order[side[order]].reshape(len(order), -1), columns, outcomes))
    return [np.unique(values) for values in found]


def _outcomes(targets: Targets) -> Floats:
    """(outcomes, rows), whose squared error the cuts reduce."""
    if not isinstance(targets, Labels):
        values = targets.values - targets.values.mean()
        scaled: Floats = values[None] / (np.abs(values).max() or 1)
        return scaled
    commonest = np.argsort(-targets.class_sizes, kind="stable")[:MOST_CLASSES]
    if len(commonest) == 2:  # the second says nothing more
        commonest = commonest[:1]
    indicators: Floats = np.equal.outer(commonest, targets.values).astype(np.float64)
    return indicators


def _best_cut(order: Ints, columns: Floats, outcomes: Floats) -> _Cut:
    size = order.shape[1]
    if size < 2 * FEWEST_ROWS:
        return _Cut(0, 0, 0, order)
    values, gains, variance = (
        np.take_along_axis(columns, order, 1),
        np.zeros((len(order), size - 1)),
        0.0,
    )
    for outcome in outcomes:
        deviations = outcome[order] - outcome[order[0]].mean()
        gains += np.square(np.cumsum(deviations[:, :-1], axis=1))
        variance += float(deviations[0].var())
    low = np.arange(1, size)
    gains *= size / (low * (size - low)) * (np.minimum(low, size - low) >= FEWEST_ROWS)
    gains *= values[:, :-1] < values[:, 1:]
    column, place = divmod(int(gains.argmax()), size - 1)
    gain = float(gains[column, place])
    return _Cut(gain if gain > LEAST_GAIN * variance + 1e-9 else 0, column, place, order)
