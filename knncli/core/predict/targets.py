"""What the training rows say, a class or a quantity each, and how much each row's vote weighs."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from knncli.core.arrays import Array, Floats, Ints


@dataclass(frozen=True, eq=False)
class _Targets:
    values: Array
    weights: Floats | None = field(default=None, kw_only=True)  # positive; None if all are equal

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Ints | slice) -> Self:
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, values=self.values[rows], weights=weights)

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights


@dataclass(frozen=True, eq=False)
class Quantities(_Targets):
    @property
    def baseline(self) -> float:
        """The best guess without features."""
        return float(np.average(self.values, weights=self.weights))


@dataclass(frozen=True, eq=False)
class Labels(_Targets):
    """The values are class numbers, in their labels' code-point order."""

    class_count: int
    is_balanced: bool = False

    @cached_property
    def class_sizes(self) -> Ints:
        return np.bincount(self.values, minlength=self.class_count)

    @cached_property
    def class_weights(self) -> Array:
        """Each class's total weight."""
        return sum_by(self.values, self.weights, self.class_count)

    @property
    def baseline(self) -> float:
        """The best guess without features."""
        return int(self.class_weights.argmax())

    def balanced(self) -> Labels:
        """Reweighted so that every class weighs 1 in all."""
        weights = self.row_weights / self.class_weights[self.values]
        return replace(self, weights=weights, is_balanced=True)


Targets = Labels | Quantities


def weighted(targets: Targets, class_weight: str) -> Targets:
    """The targets as they vote under this setting."""
    if class_weight == "balanced" and isinstance(targets, Labels):
        return targets.balanced()
    return targets


def sum_by(keys: Ints, amounts: Floats | None, size: int) -> Array:
    """Totals that do not depend on the rows' order. Without amounts, counts."""
    if amounts is None:
        return np.bincount(keys, minlength=size)
    order = np.argsort(amounts)
    return np.bincount(keys[order], amounts[order], size)
