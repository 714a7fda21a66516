"""Rows that repeat another: within a table, or from a model's training rows."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Ints, Points
from knncli.core.diagnostics.check import RowCheck
from knncli.core.search.duplicates import exact_duplicates


@dataclass(frozen=True)
class Repeats(RowCheck):
    originals: Ints  # for a flagged row, the position in its file of the row that it repeats
    usual_share: float = 0.0

    @property
    def summary(self) -> float | None:
        return float(self.flags.mean() - self.usual_share) if len(self.flags) else None


def find_repeats(points: Points, positions: Ints) -> Repeats:
    first = exact_duplicates(points).first
    return Repeats("duplicate", first != np.arange(len(first)), positions[first])


def find_conflicts(repeats: Repeats, targets: Array) -> RowCheck:
    """All the rows of each set that has equal features and more than one target."""
    _, first, group = np.unique(repeats.originals, return_index=True, return_inverse=True)
    return RowCheck("conflict", np.isin(group, group[targets != targets[first][group]]))


def find_leakage(training: Points, positions: Ints, new: Points) -> Repeats:
    """A random split repeats training rows as often as they repeat each other."""
    both = Points(
        np.vstack([training.numbers, new.numbers]), np.vstack([training.codes, new.codes])
    )
    own, first = np.split(exact_duplicates(both).first, [len(training)])
    usual = float((np.bincount(own)[own] > 1).mean())
    return Repeats("leakage", first < len(training), positions.take(first, mode="clip"), usual)
