"""Deal rows into folds. A dealing gives each row's fold, or -1 if it is never tested."""

import heapq

import numpy as np

from knncli.core.arrays import Ints, offsets
from knncli.core.predict.targets import Labels, Targets


def dealing_order(targets: Targets, seed: int) -> Ints:
    """Shuffled rows, class by class, so that even steps through them are stratified."""
    order = np.random.default_rng(seed).permutation(len(targets))
    return (
        order[np.argsort(targets.values[order], kind="stable")]
        if isinstance(targets, Labels)
        else order
    )


def shuffled_folds(targets: Targets, count: int, seed: int) -> Ints:
    fold = np.empty(len(targets), np.intp)
    fold[dealing_order(targets, seed)] = np.arange(len(targets)) % count
    return fold


def shuffled_holdout(targets: Targets, tested: int, seed: int) -> Ints:
    fold = np.full(len(targets), -1)
    steps = (2 * np.arange(tested) + 1) * len(targets) // (2 * tested)
    fold[dealing_order(targets, seed)[steps]] = 0
    return fold


def stratified_sample(targets: Targets, most: int, seed: int) -> Ints:
    """Up to `most` sorted rows, in proportion to the classes."""
    if len(targets) <= most:
        return np.arange(len(targets))
    return np.flatnonzero(shuffled_holdout(targets, most, seed) == 0)


def grouped_folds(group: Ints, targets: Targets, count: int, seed: int) -> Ints:
    """Give each group, largest first, to the fold with the fewest rows."""
    sizes = np.bincount(group)
    # Among groups of one size, dealing class by class spreads each class over the folds.
    position = np.zeros(len(sizes), np.intp)
    position[group[dealing_order(targets, seed)]] = np.arange(len(group))
    loads = [(0, fold) for fold in range(count)]
    fold_of_group = np.empty(len(sizes), np.intp)
    for chosen in np.lexsort((position, -sizes)).tolist():
        rows, fold_of_group[chosen] = loads[0]
        heapq.heapreplace(loads, (rows + int(sizes[chosen]), loads[0][1]))
    return fold_of_group[group]


def ordered_folds(group: Ints, count: int) -> Ints:
    """Unbroken runs of groups, which are numbered in order of appearance."""
    sizes, fold = np.bincount(group), np.arange(count)
    even_starts = fold * (len(group) // count) + np.minimum(fold, len(group) % count)
    wanted = np.searchsorted(offsets(sizes), even_starts)
    # A large group must not leave a later fold empty.
    spare = np.minimum(np.maximum.accumulate(wanted - fold), len(sizes) - count)
    return np.searchsorted(spare + fold, group, side="right") - 1


def ordered_holdout(group: Ints, tested: int) -> Ints:
    """The last groups, as near to `tested` rows as whole ones allow."""
    rows_from = len(group) - offsets(np.bincount(group))[1:]
    return np.where(group > np.abs(rows_from - tested).argmin(), 0, -1)
