"""How often each whole number has been seen, in memory that grows only with the different ones."""

from dataclasses import dataclass, field

import numpy as np

from knncli.core.arrays import Array, Ints, run_starts


@dataclass(frozen=True)
class Counts:
    keys: Ints = field(default_factory=lambda: np.empty(0, np.intp))  # sorted
    amounts: Array = field(default_factory=lambda: np.empty(0, np.intp))

    @classmethod
    def of(cls, keys: Ints, weights: Array | None = None) -> Counts:
        if weights is None or not len(keys):
            return cls(*np.unique(keys, return_counts=True))
        order = np.argsort(keys, kind="stable")  # which is quick on two sorted runs
        starts = np.flatnonzero(run_starts(keys := keys[order]))
        return cls(keys[starts], np.add.reduceat(weights[order], starts))

    def __add__(self, other: Counts) -> Counts:
        if not (len(self.keys) and len(other.keys)):
            return self if len(self.keys) else other
        return Counts.of(
            np.concatenate([self.keys, other.keys]), np.concatenate([self.amounts, other.amounts])
        )
