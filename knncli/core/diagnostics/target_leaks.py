"""Columns that alone all but give the target away, as a recoded or thresholded copy of it does."""

import numpy as np

from knncli.core.arrays import Array, Ints, Points, offsets, run_starts, spans, spread_sample
from knncli.core.predict.targets import Labels, Targets

MOST_ROWS = 20_000
GLANCED_CLASSES, GLANCED_EACH = 12, 16  # rows that rule out nearly every column
FEWEST_ERRORS = 10  # that a column must remove, or it could do so by chance
GIVES_CLASS = 0.96  # of the errors of always guessing the commonest
GIVES_QUANTITY = 0.985  # of the variance of the target's ranks
FOLLOWS_TARGET = 0.99
LEAST_MINORITY = 0.02  # of the rows, in a column that follows the target


def find_target_leaks(points: Points, targets: Targets) -> list[int]:
    """Their places: numbers first, then categories."""
    rows = np.random.default_rng(0).permutation(spread_sample(len(points), MOST_ROWS))
    columns, sampled = [*points.numbers.T, *points.codes.T], targets[rows]
    suspects = _suspects(points, sampled, rows)
    return [place for place in suspects if _leaks(columns[place][rows], sampled)]


def _suspects(points: Points, targets: Targets, rows: Ints) -> list[int]:
    """Columns by which the target changes seldom or little, or that seldom change along it."""
    picked = np.arange(min(len(rows), GLANCED_CLASSES * GLANCED_EACH))
    if isinstance(targets, Labels):
        commonest = np.argsort(-targets.class_sizes, stable=True)[:GLANCED_CLASSES]
        each = len(picked) // len(commonest) + 1
        picked = np.sort(
            np.concatenate([np.flatnonzero(targets.values == one)[:each] for one in commonest])
        )
        picked = np.random.default_rng(0).permutation(picked)
    target, glance = _ranks(targets.values[picked]), points[rows[picked]]
    power, found = 0 if isinstance(targets, Labels) else 2, []

    def roughness(values: Array, power: int) -> Array:
        steps = np.diff(values)
        total: Array = (np.square(steps, dtype=np.float64) if power else steps != 0).sum(axis=-1)
        return total

    every = np.hstack(
        [np.nan_to_num(glance.numbers.astype(np.float64), nan=-1e300), glance.codes]
    ).T
    for span in spans(len(every), 1024):
        cells = every[span]
        gives = roughness(target[np.argsort(cells, stable=True)], power) <= roughness(
            target, power
        ) * (0.3 if power else 0.5)
        follows = roughness(cells[:, np.argsort(target, stable=True)], 0) <= roughness(cells, 0) / 2
        found += (np.flatnonzero(gives | follows) + span.start).tolist()
    return found


def _leaks(column: Array, targets: Targets) -> bool:
    levels, target = _ranks(column), _ranks(targets.values)
    sizes = np.bincount(levels)
    if len(column) - sizes.max() < FEWEST_ERRORS:
        return False
    if isinstance(targets, Labels):
        gives = _errors_removed(levels, target) >= GIVES_CLASS
    else:
        counts = np.bincount(target)
        ranks = (offsets(counts) + counts / 2)[target][np.argsort(levels, stable=True)]
        unexplained = np.square(np.diff(ranks)).mean() / 2
        gives = bool(unexplained < (1 - GIVES_QUANTITY) * ranks.var())
    is_coarse = len(sizes) < target.max() + 1 and sizes.max() <= (1 - LEAST_MINORITY) * len(column)
    # A shop that is closed sells nothing, which says little of a quantity if it seldom is.
    others = target[levels != sizes.argmax()]
    is_coarse &= isinstance(targets, Labels) or np.ptp(others) > 0 or len(others) > len(column) / 10
    return bool(gives or (is_coarse and _errors_removed(target, levels) >= FOLLOWS_TARGET))


def _ranks(values: Array) -> Ints:
    """Equal values share one, and so do all gaps."""
    return np.unique(values, return_inverse=True)[1]


def _errors_removed(ranks: Ints, labels: Ints) -> float:
    """By guessing each rank's commonest label. A needless cut for a row or two is an error."""
    count = int(labels.max()) + 1
    keys, sizes = np.unique(ranks * count + labels, return_counts=True)
    order = np.lexsort((-sizes, keys // count))
    leading = order[run_starts(keys[order] // count)]
    guesses = keys[leading] % count
    cuts = np.count_nonzero(run_starts(guesses) & (sizes[leading] < 3)) - len(np.unique(guesses))
    errors = len(labels) - sizes[leading].sum() + max(int(cuts), 0)
    # A label that only one row has is no evidence, since any column would set it apart.
    totals = np.bincount(labels)
    baseline = len(labels) - totals.max() - np.count_nonzero(totals == 1)
    right = np.bincount(guesses, sizes[leading], count)
    misses_a_label = ((totals >= FEWEST_ERRORS) & (right < totals / 2)).any()
    return 0.0 if baseline < FEWEST_ERRORS or misses_a_label else float(1 - errors / baseline)
