"""Scores that are gathered batch by batch, in memory that does not grow with the rows."""

import math
from dataclasses import dataclass, field

import numpy as np

from knncli.core.arrays import Array, Floats, Ints
from knncli.core.predict.targets import Labels, Targets

Metrics = dict[str, float | None]  # None where a figure is undefined
LOWER_IS_BETTER = ("rmse", "mae")
CLASS_METRICS = ("precision", "recall", "f1")
_CLASS_BITS = 20
_ODDS_STEPS = 1 << 14  # per unit of log odds; closer shares count as tied in roc_auc


def metric_names(targets: Targets) -> list[str]:
    """The first is the one that settings are ranked by."""
    if not isinstance(targets, Labels):
        return ["rmse", "mae", "r2"]
    names = ["accuracy", "balanced_accuracy", "macro_f1", "weighted_f1", "mcc"]
    return [*names, "roc_auc"] if targets.class_count == 2 else names


def ratio(part: float, whole: float) -> float | None:
    value = float(part) / float(whole) if whole else math.nan
    return value if math.isfinite(value) else None


def wilson_interval(share: float, rows: int) -> tuple[float, float]:
    """A 95% interval for a share, which stays sensible near 0 and 1."""
    z = 1.959964
    centre = (share * rows + z * z / 2) / (rows + z * z)
    half = z * math.sqrt(share * (1 - share) * rows + z * z / 4) / (rows + z * z)
    return max(centre - half, 0.0), min(centre + half, 1.0)


@dataclass(frozen=True)
class _Counts:
    """How often each whole number has been seen."""

    keys: Ints = field(default_factory=lambda: np.empty(0, np.intp))
    counts: Array = field(default_factory=lambda: np.empty(0, np.intp))

    @classmethod
    def of(cls, keys: Ints) -> "_Counts":
        return cls(*np.unique(keys, return_counts=True))

    def __add__(self, other: "_Counts") -> "_Counts":
        keys, place = np.unique(np.concatenate([self.keys, other.keys]), return_inverse=True)
        counts = np.bincount(place, np.concatenate([self.counts, other.counts]), len(keys))
        return _Counts(keys, counts.astype(np.intp))


@dataclass(frozen=True)
class ClassScores:
    """True classes from `class_count` up are ones that the model does not know."""

    class_count: int
    _pairs: _Counts = field(default_factory=_Counts)
    _odds: _Counts = field(default_factory=_Counts)

    @classmethod
    def of(
        cls, class_count: int, truth: Array, guess: Array, positive: Floats | None
    ) -> "ClassScores":
        pairs = _Counts.of((truth.astype(np.intp) << _CLASS_BITS) | guess)
        if positive is None:
            return cls(class_count, pairs)
        with np.errstate(divide="ignore"):
            odds = np.clip(np.log(positive / (1 - positive)), -40, 40)
        steps = np.rint(odds * _ODDS_STEPS).astype(np.intp)
        return cls(class_count, pairs, _Counts.of(2 * steps + (truth == 1)))

    def __add__(self, other: "Scores") -> "ClassScores":
        assert isinstance(other, ClassScores)
        return ClassScores(self.class_count, self._pairs + other._pairs, self._odds + other._odds)

    @property
    def rows(self) -> int:
        return int(self._pairs.counts.sum())

    @property
    def confusions(self) -> tuple[Ints, Ints, Ints]:
        """The true class, predicted class and row count of every pair that occurs."""
        true, predicted = np.divmod(self._pairs.keys, 1 << _CLASS_BITS)
        return true, predicted, self._pairs.counts

    def by_class(self) -> tuple[Array, Array, Array]:
        """Each class's rows that are right, that truly have it and that are predicted as it."""
        true, predicted, count = self.confusions
        size = max(self.class_count, int(true.max(initial=0)) + 1)
        right = np.bincount(true, count * (true == predicted), size)
        return right, np.bincount(true, count, size), np.bincount(predicted, count, size)

    def class_metrics(self) -> list[Metrics]:
        return [
            {
                "precision": ratio(right, predicted),
                "recall": ratio(right, true),
                "f1": ratio(2 * right, true + predicted),
                "support": int(true),
            }
            for right, true, predicted in zip(*self.by_class(), strict=True)
        ]

    def metrics(self) -> Metrics:
        right, true, predicted = self.by_class()
        rows = float(true.sum())
        f1 = 2 * right / np.maximum(true + predicted, 1)
        spread = math.sqrt((rows**2 - true @ true) * (rows**2 - predicted @ predicted))
        figures = {
            "accuracy": ratio(right.sum(), rows),
            "balanced_accuracy": ratio((right / np.maximum(true, 1)).sum(), (true > 0).sum()),
            "macro_f1": ratio(f1.sum(), (true + predicted > 0).sum()),
            "weighted_f1": ratio(f1 @ true, rows),
            "mcc": ratio(right.sum() * rows - true @ predicted, spread),
        }
        if self.class_count == 2:
            figures["roc_auc"] = self._roc_auc() if len(true) == 2 else None
        return figures

    def _roc_auc(self) -> float | None:
        steps, is_positive = np.divmod(self._odds.keys, 2)
        place = np.unique(steps, return_inverse=True)[1]
        positives = np.bincount(place, self._odds.counts * is_positive)
        negatives = np.bincount(place, self._odds.counts) - positives
        beaten = np.cumsum(negatives) - negatives / 2
        return ratio(positives @ beaten, positives.sum() * negatives.sum())


@dataclass(frozen=True)
class QuantityScores:
    rows: int = 0
    _absolute_errors: float = 0.0
    _squared_errors: float = 0.0
    _mean: float = 0.0
    _squared_deviations: float = 0.0

    @classmethod
    def of(cls, truth: Floats, guess: Floats) -> "QuantityScores":
        if not len(truth):
            return cls()
        mean = truth[0] + (truth - truth[0]).mean()  # exact when every value is the same
        errors, deviations = np.abs(guess - truth), truth - mean
        return cls(
            len(truth), errors.sum(), np.square(errors).sum(), mean, np.square(deviations).sum()
        )

    def __add__(self, other: "Scores") -> "QuantityScores":
        assert isinstance(other, QuantityScores)
        rows, gap = self.rows + other.rows, other._mean - self._mean
        share = other.rows / max(rows, 1)
        return QuantityScores(
            rows,
            self._absolute_errors + other._absolute_errors,
            self._squared_errors + other._squared_errors,
            self._mean + gap * share,
            self._squared_deviations + other._squared_deviations + gap * gap * self.rows * share,
        )

    def metrics(self) -> Metrics:
        mean_square = ratio(self._squared_errors, self.rows)
        unexplained = ratio(self._squared_errors, self._squared_deviations)
        return {
            "rmse": None if mean_square is None else math.sqrt(mean_square),
            "mae": ratio(self._absolute_errors, self.rows),
            "r2": None if unexplained is None else 1 - unexplained,
        }


Scores = ClassScores | QuantityScores


def no_scores(targets: Targets) -> Scores:
    return ClassScores(targets.class_count) if isinstance(targets, Labels) else QuantityScores()


def score(truth: Targets, guess: Array | float, positive: Floats | None = None) -> Scores:
    """Score one batch. A single `guess` stands for every row."""
    guesses = np.broadcast_to(guess, len(truth))
    if isinstance(truth, Labels):
        return ClassScores.of(truth.class_count, truth.values, guesses, positive)
    return QuantityScores.of(truth.values, guesses)


@dataclass(frozen=True)
class Objective:
    """The figure that settings are ranked by."""

    name: str  # a metric, or a class's figure such as recall:yes
    label: int | None = None  # that class

    @property
    def favours_rare_classes(self) -> bool:
        return self.label is not None or self.name in ("balanced_accuracy", "macro_f1", "mcc")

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
