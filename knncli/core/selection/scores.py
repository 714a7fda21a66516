"""Scores that are gathered batch by batch, in memory that does not grow with the rows."""

import math
from dataclasses import dataclass, field

import numpy as np

from knncli.core.arrays import Array, Floats, Ints
from knncli.core.predict.targets import Labels, Quantities, Targets
from knncli.core.predict.vote import Shares
from knncli.core.selection.counts import Counts
from knncli.core.selection.ranking import Curve, ProbabilityScores

Metrics = dict[str, float | None]  # None where a figure is undefined
LOWER_IS_BETTER = ("rmse", "mae", "brier", "log_loss")
CLASS_METRICS = ("precision", "recall", "f1")
_CLASS_BITS = 20
RARE = 0.2  # of the rows; with more than two classes, of twice an even share


def metric_names(targets: Targets) -> list[str]:
    """The first is the one that settings are ranked by."""
    if not isinstance(targets, Labels):
        return ["rmse", "mae", "r2"]
    names = ["accuracy", "balanced_accuracy", "macro_f1", "weighted_f1", "mcc", "roc_auc"]
    return [*names, *["pr_auc"] * (targets.class_count == 2), "brier", "log_loss"]


def ratio(part: float, whole: float) -> float | None:
    value = float(part) / float(whole) if whole else math.nan
    return value if math.isfinite(value) else None


def wilson_interval(share: float, rows: int) -> tuple[float, float]:
    """A 95% interval for a share, which stays sensible near 0 and 1."""
    z = 1.959964
    centre = (share * rows + z * z / 2) / (rows + z * z)
    half = z * math.sqrt(share * (1 - share) * rows + z * z / 4) / (rows + z * z)
    return max(centre - half, 0.0), min(centre + half, 1.0)


def rare_class(sizes: Array) -> int | None:
    """The smallest class, if it is so small that accuracy hardly notices it."""
    present = np.flatnonzero(sizes)
    if len(present) < 2:
        return None
    smallest = int(present[sizes[present].argmin()])
    return smallest if sizes[smallest] < 2 * RARE * sizes.sum() / len(present) else None


@dataclass(frozen=True)
class ClassScores:
    """True classes from `class_count` up are ones that the model does not know."""

    probabilities: ProbabilityScores
    _pairs: Counts = field(default_factory=Counts)  # of rows
    _weighed: Counts | None = None  # the same of their weights, if they have any

    @classmethod
    def of(cls, truth: Labels, guess: Array, probabilities: ProbabilityScores) -> ClassScores:
        keys = (truth.values.astype(np.intp) << _CLASS_BITS) | guess
        weighed = None if truth.weights is None else Counts.of(keys, truth.weights)
        return cls(probabilities, Counts.of(keys), weighed)

    def __add__(self, other: Scores) -> ClassScores:
        assert isinstance(other, ClassScores)
        weighed = self._weighed or other._weighed
        if self._weighed and other._weighed:
            weighed = self._weighed + other._weighed
        return ClassScores(
            self.probabilities + other.probabilities, self._pairs + other._pairs, weighed
        )

    @property
    def class_count(self) -> int:
        return self.probabilities.class_count

    @property
    def rows(self) -> int:
        return int(self._pairs.amounts.sum())

    @property
    def confusions(self) -> tuple[Ints, Ints, Ints]:
        """The true class, predicted class and row count of every pair that occurs."""
        true, predicted = np.divmod(self._pairs.keys, 1 << _CLASS_BITS)
        return true, predicted, self._pairs.amounts

    def by_class(self) -> tuple[Array, Array, Array]:
        """The weight of each class's rows that are right, that truly have it and that get it."""
        (true, predicted, _), count = self.confusions, (self._weighed or self._pairs).amounts
        size = max(self.class_count, int(true.max(initial=0)) + 1)
        right = np.bincount(true, count * (true == predicted), size)
        return right, np.bincount(true, count, size), np.bincount(predicted, count, size)

    def curve(self, label: int) -> Curve:
        return self.probabilities.curve(label, self.by_class()[1])

    def class_metrics(self) -> list[Metrics]:
        sums = self.by_class()
        sizes = np.bincount(self.confusions[0], self.confusions[2], len(sums[0]))
        return [
            {
                "precision": ratio(right, predicted),
                "recall": ratio(right, true),
                "f1": ratio(2 * right, true + predicted),
                "support": int(size),
            }
            for right, true, predicted, size in zip(*sums, sizes, strict=True)
        ]

    def metrics(self) -> Metrics:
        right, true, predicted = self.by_class()
        rows = float(true.sum())
        f1 = 2 * right / np.maximum(true + predicted, 1)
        spread = math.sqrt(max((rows**2 - true @ true) * (rows**2 - predicted @ predicted), 0))
        figures = {
            "accuracy": ratio(right.sum(), rows),
            "balanced_accuracy": ratio((right / np.maximum(true, 1)).sum(), int((true > 0).sum())),
            "macro_f1": ratio(f1.sum(), int((true + predicted > 0).sum())),
            "weighted_f1": ratio(f1 @ true, rows),
            "mcc": ratio(right.sum() * rows - true @ predicted, spread),
        }
        is_binary, is_known = self.class_count == 2, len(true) == self.class_count
        figures["roc_auc"] = self.probabilities.roc_auc(true) if is_known or not is_binary else None
        if is_binary:
            rarer = int(true[1] <= true[0])
            figures["pr_auc"] = self.curve(rarer).average_precision if is_known and rows else None
        # For two classes, by custom, only one's error is squared.
        figures["brier"] = ratio(self.probabilities.squared_errors, rows * (1 + is_binary))
        figures["log_loss"] = ratio(self.probabilities.log_losses, rows)
        return figures


@dataclass(frozen=True)
class QuantityScores:
    rows: int = 0
    _weight: float = 0.0
    _absolute_errors: float = 0.0
    _squared_errors: float = 0.0
    _mean: float = 0.0
    _squared_deviations: float = 0.0

    @classmethod
    def of(cls, truth: Quantities, guess: Floats | float) -> QuantityScores:
        if not len(truth):
            return cls()
        values, weights = truth.values, 1 if truth.weights is None else truth.weights
        # Exact when every value is the same.
        mean = values[0] + np.average(values - values[0], weights=truth.weights)
        errors, deviations = np.abs(guess - values), np.square(values - mean)
        sums = (float((one * weights).sum()) for one in (errors, np.square(errors), deviations))
        absolute, squared, deviation = sums
        return cls(len(truth), float(truth.row_weights.sum()), absolute, squared, mean, deviation)

    def __add__(self, other: Scores) -> QuantityScores:
        assert isinstance(other, QuantityScores)
        weight, gap = self._weight + other._weight, other._mean - self._mean
        share = other._weight / (weight or 1)
        return QuantityScores(
            self.rows + other.rows,
            weight,
            self._absolute_errors + other._absolute_errors,
            self._squared_errors + other._squared_errors,
            self._mean + gap * share,
            self._squared_deviations + other._squared_deviations + gap * gap * self._weight * share,
        )

    def metrics(self) -> Metrics:
        mean_square = ratio(self._squared_errors, self._weight)
        unexplained = ratio(self._squared_errors, self._squared_deviations)
        return {
            "rmse": None if mean_square is None else math.sqrt(mean_square),
            "mae": ratio(self._absolute_errors, self._weight),
            "r2": None if unexplained is None else 1 - unexplained,
        }


Scores = ClassScores | QuantityScores


def no_scores(targets: Targets) -> Scores:
    return (
        ClassScores(ProbabilityScores(targets.class_count))
        if isinstance(targets, Labels)
        else QuantityScores()
    )


def score(truth: Targets, guess: Array | None, shares: Shares | None = None) -> Scores:
    """Score one batch. The guesses of classes and their `shares` can be scored apart, and added."""
    if not isinstance(truth, Labels):
        assert guess is not None
        return QuantityScores.of(truth, guess)
    own = ProbabilityScores.of(truth, shares) if shares else ProbabilityScores(truth.class_count)
    return ClassScores(own) if guess is None else ClassScores.of(truth, guess, own)


def baseline_score(truth: Targets, known: Targets) -> Scores:
    """Of the best guess without features: the classes' shares, or the mean."""
    if not isinstance(truth, Labels):
        return QuantityScores.of(truth, known.baseline)
    assert isinstance(known, Labels)
    constant = ProbabilityScores.of_constant(truth, known.class_weights / known.class_weights.sum())
    return ClassScores.of(truth, np.full(len(truth), int(known.baseline)), constant)


@dataclass(frozen=True)
class Objective:
    """The figure that settings are ranked by."""

    name: str  # a metric, or a class's figure such as recall:yes
    label: int | None = None  # that class

    @property
    def favours_rare_classes(self) -> bool:
        return self.label is not None or self.name in ("balanced_accuracy", "macro_f1", "mcc")

    @property
    def judges_probabilities(self) -> bool:
        return self.name in ("roc_auc", "pr_auc", "brier", "log_loss")

    def metrics(self, scores: Scores) -> Metrics:
        """All the metrics, and this figure if it is not one of them."""
        metrics = scores.metrics()
        if self.label is not None and isinstance(scores, ClassScores):
            metrics[self.name] = scores.class_metrics()[self.label][self.name.partition(":")[0]]
        return metrics

    def shortfall(self, scores: Scores) -> float:
        return self.shortfall_of(self.metrics(scores))

    def shortfall_of(self, metrics: Metrics) -> float:
        """How far the figure is from perfect. An undefined one is as far as can be."""
        if (value := metrics[self.name]) is None:
            return math.inf
        return value if self.name in LOWER_IS_BETTER else 1 - value


@dataclass(frozen=True)
class Tested:
    """Scores on rows that took no part in the choice or the learning."""

    rows: int
    metrics: Metrics
    baseline: Metrics
    rare: Metrics | None  # the precision and recall of a rare class
