"""Scores of probabilities: how close they come, and how well they rank each class's rows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, run_starts
from knncli.core.predict.targets import Labels
from knncli.core.predict.vote import Shares
from knncli.core.selection.counts import Counts

_LARGEST_ODDS = 40  # in logarithms
_STEP_BITS = 22
_GRID = 2.0**30  # terms that lie on it sum exactly, and so alike in any batches
_EPSILON = float(np.finfo(float).eps)


def _steps_per_unit(class_count: int) -> int:
    """Of log odds. Closer probabilities count as tied; with many classes, to bound the memory."""
    return max(min((1 << 17) // class_count, 1 << 14), 16)


class Curve(NamedTuple):
    """One class's rows and the others, by that class's probability, from the highest down."""

    probabilities: Floats
    positives: Floats
    negatives: Floats

    def reversed(self) -> Curve:
        """The other class's, of two."""
        return Curve(1 - self.probabilities[::-1], self.negatives[::-1], self.positives[::-1])

    @property
    def precision(self) -> Floats:
        return np.cumsum(self.positives) / np.cumsum(self.positives + self.negatives)

    @property
    def average_precision(self) -> float | None:
        total = float(self.positives.sum())
        return float((self.precision * self.positives).sum()) / total if total else None


@dataclass(frozen=True)
class ProbabilityScores:
    class_count: int
    squared_errors: float = 0.0
    log_losses: float = 0.0
    # By class, step of log odds and whether the row has that class. Rows with no vote are not here.
    _ranks: Counts = field(default_factory=Counts)

    @classmethod
    def of(cls, truth: Labels, shares: Shares) -> ProbabilityScores:
        count, size = truth.class_count, len(truth)
        query, label, value, floor = shares
        is_own = label == truth.values[query]
        support = np.where(truth.values < count, floor, 0.0)
        support[query[is_own]] = value[is_own]
        squares = np.bincount(query, np.square(value) - floor**2, size) + count * floor**2
        if count == 2:  # one class's ranks are the other's reversed
            kept = np.flatnonzero(label == 1)
            query, label, value, is_own = query[kept], label[kept], value[kept], is_own[kept]
        with np.errstate(divide="ignore"):
            odds = np.clip(np.log(value / np.maximum(1 - value, 0)), -_LARGEST_ODDS, _LARGEST_ODDS)
        steps = np.rint((odds + _LARGEST_ODDS) * _steps_per_unit(count)).astype(np.intp)
        keys = ((label << _STEP_BITS | steps) << 1) | is_own
        ranks = Counts.of(keys, None if truth.weights is None else truth.weights[query])
        return cls(count, *_losses(truth, support, squares), ranks)

    @classmethod
    def of_constant(cls, truth: Labels, probabilities: Floats) -> ProbabilityScores:
        support = np.append(probabilities, 0).take(truth.values, mode="clip")
        return cls(
            truth.class_count, *_losses(truth, support, float(probabilities @ probabilities))
        )

    def __add__(self, other: ProbabilityScores) -> ProbabilityScores:
        return ProbabilityScores(
            self.class_count,
            self.squared_errors + other.squared_errors,
            self.log_losses + other.log_losses,
            self._ranks + other._ranks,
        )

    def curve(self, label: int, sizes: Array) -> Curve:
        """`sizes` has the rows of each true class."""
        if self.class_count == 2 and label == 0:
            return self.curve(1, sizes).reversed()
        labels, steps, positives, negatives = self._levels()
        own = np.flatnonzero(labels == label)[::-1]
        odds = steps[own] / _steps_per_unit(self.class_count) - _LARGEST_ODDS
        unvoted = (
            sizes[label] - positives[own].sum(),
            sizes.sum() - sizes[label] - negatives[own].sum(),
        )
        parts = zip(
            (1 / (1 + np.exp(-odds)), positives[own], negatives[own]), (0, *unvoted), strict=True
        )
        curve = Curve(*(np.append(part, last) for part, last in parts))
        is_filled = curve.positives + curve.negatives > 1e-12 * sizes.sum()
        return Curve(*(part[is_filled] for part in curve))

    def roc_auc(self, sizes: Array) -> float | None:
        """The mean over the classes that have rows, each against the rest."""
        count, total = self.class_count, sizes.sum()
        keys, amounts = self._ranks.keys, self._ranks.amounts
        own, others = sizes[:count], total - sizes[:count]
        edges = keys.searchsorted(np.arange(count + 1) << (_STEP_BITS + 1))
        is_voted = edges[1:] > edges[:-1]

        def by_class(values: Array) -> Floats:
            sums = np.zeros(count)
            sums[is_voted] = np.add.reduceat(values, edges[:-1][is_voted])
            return sums

        positives = amounts * (keys & 1)
        negatives = amounts - positives
        voted, wrongly_voted = by_class(positives), by_class(negatives)
        # A positive beats the negatives before it, and all those with no vote. The negatives that
        # it ties with have the key just below its own, and count half.
        below = np.cumsum(negatives).astype(np.float64, copy=False)
        below[1:] -= negatives[:-1] * (keys[1:] - keys[:-1] == 1) / 2
        wins = by_class(positives * below) - voted * (np.cumsum(wrongly_voted) - wrongly_voted)
        wins += (own + voted) / 2 * (others - wrongly_voted)
        is_defined = (own > 0) & (others > 0) & (np.arange(count) >= (count == 2))
        return (
            float(np.mean(wins[is_defined] / (own * others)[is_defined]))
            if is_defined.any()
            else None
        )

    def _levels(self) -> tuple[Ints, Ints, Floats, Floats]:
        """The class, step, positives and negatives of each probability that was given."""
        level, amounts = self._ranks.keys >> 1, self._ranks.amounts
        place = np.cumsum(starts := run_starts(level)) - 1
        positives = np.bincount(place, amounts * (self._ranks.keys & 1)).astype(np.float64)
        labels, steps = np.divmod(level[starts], 1 << _STEP_BITS)
        return labels, steps, positives, np.bincount(place, amounts) - positives


def _losses(truth: Labels, support: Floats, squares: Array | float) -> tuple[float, float]:
    terms = np.array([1 - 2 * support + squares, -np.log(support.clip(_EPSILON, 1))])
    terms = np.rint(terms.clip(0) * _GRID) / _GRID
    totals = (terms if truth.weights is None else terms * truth.weights).sum(axis=1)
    return float(totals[0]), float(totals[1])
