"""Rows whose features equal an earlier row's."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Ints, Points
from knncli.core.diagnostics.check import RowCheck
from knncli.core.search.duplicates import exact_duplicates


@dataclass(frozen=True)
class Repeats(RowCheck):
    originals: Ints  # for a flagged row, the position in its file of the row that it repeats


def find_repeats(points: Points, positions: Ints) -> Repeats:
    first = exact_duplicates(points).first
    return Repeats("duplicate", first != np.arange(len(first)), positions[first])


def find_conflicts(repeats: Repeats, targets: Array) -> RowCheck:
    """All the rows of each set that has equal features and more than one target."""
    _, first, group = np.unique(repeats.originals, return_index=True, return_inverse=True)
    return RowCheck("conflict", np.isin(group, group[targets != targets[first][group]]))
