"""What the training rows say: a class or a quantity each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knncli.core.arrays import Array, Ints


@dataclass(frozen=True, eq=False)
class Targets:
    values: Array  # (rows,): class numbers, in their labels' code-point order, or quantities
    class_count: int = 0  # 0 for regression

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Ints) -> "Targets":
        return Targets(self.values[rows], self.class_count)

    @cached_property
    def class_sizes(self) -> Ints:
        return np.bincount(self.values, minlength=self.class_count)

    @property
    def baseline(self) -> float:
        """The best guess without features: the commonest class, or the mean."""
        return int(self.class_sizes.argmax()) if self.class_count else float(self.values.mean())
