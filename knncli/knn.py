"""`KNN`: the search and the vote, on arrays as they are given."""

import math
import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from knncli import limits
from knncli.core.arrays import Array, Floats, Ints, Points, row_spans
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Quantities, Targets
from knncli.core.search.searcher import require_rows
from knncli.core.selection.scores import score
from knncli.core.threads import parallel_map
from knncli.core.transforms.fitting import pipeline_in_units
from knncli.core.transforms.globe import AXES
from knncli.errors import KnnError
from knncli.settings import Settings


class KNN:
    """Exact k-nearest neighbours, with no scaling and no missing values.

    The training array is not copied, so leave it unchanged while the model is in use.
    """

    classes_: Array  # sorted; the columns of `predict_proba`

    def __init__(
        self,
        k: int = Settings.k,
        metric: str = Settings.metric,
        p: float = Settings.p,
        weights: str = Settings.weights,
        task: str = Settings.task,
        class_weight: str = Settings.class_weight,
    ) -> None:
        self.settings = Settings(k, metric, p, weights, "none", class_weight, task)
        if self.settings.p != Settings.p and self.settings.metric != "minkowski":
            warnings.warn('p has no effect without metric="minkowski".', stacklevel=2)
        self._predictor: Predictor | None = None

    def __repr__(self) -> str:
        shown = (
            f"{name}={value!r}" for name, value in vars(self.settings).items() if name != "scale"
        )
        return f"KNN({', '.join(shown)})"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Store (rows, columns) numbers and one label or quantity per row."""
        numbers = _numbers(X, "X", 2)
        require_rows(self.settings.k, len(numbers))
        self._check_places(numbers)
        if self.settings.task == "regression":
            targets: Targets = Quantities(_quantities(y, len(numbers)))
        else:
            classes, codes = _classes(_labels(y, len(numbers)))
            # The vote wants classes in the order that breaks its last tie.
            spellings = [label if isinstance(label, bytes) else str(label) for label in classes]
            self._by_spelling = np.argsort(np.array(spellings, object), kind="stable")
            self.classes_ = classes
            targets = Labels(np.argsort(self._by_spelling)[codes], len(classes))
        self._column_names = list(getattr(X, "columns", []))
        pipeline = pipeline_in_units(np.ones(numbers.shape[1]), self.settings)
        self._predictor = Predictor(Points.of_numbers(numbers), targets, pipeline, self.settings)
        return self

    def predict(self, X: ArrayLike) -> Array:
        """One label or quantity per row."""
        prediction = self._fitted.predict(self._queries(X)).values
        if self.settings.task == "regression":
            return prediction
        return self.classes_[self._by_spelling].take(prediction)

    def predict_proba(self, X: ArrayLike) -> Floats:
        """(rows, classes) shares of the vote, in the order of `classes_`."""
        if self.settings.task == "regression":
            raise KnnError("predict_proba needs a classification model.")
        shares = self._fitted.predict(self._queries(X), ["proba"]).proba
        ordered: Floats = shares.take(np.argsort(self._by_spelling), axis=1)
        return ordered

    def kneighbors(self, X: ArrayLike) -> tuple[Floats, Ints]:
        """(rows, k) distances and training row indices, nearest first, then earliest first."""
        distances, rows = self._fitted.searcher.nearest(self._queries(X), self.settings.k)
        return distances, rows

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Accuracy, or R² for regression; NaN where that is undefined."""
        prediction = self.predict(X)
        if self.settings.task == "regression":
            r2 = score(Quantities(_quantities(y, len(prediction))), prediction).metrics()["r2"]
            return math.nan if r2 is None else r2
        right = prediction == _labels(y, len(prediction))
        return float(right.mean()) if len(right) else math.nan

    @property
    def _fitted(self) -> Predictor:
        if self._predictor is None:
            raise KnnError("This KNN has no training rows yet: call fit first.")
        return self._predictor

    def _queries(self, X: ArrayLike) -> Points:
        numbers, width = _numbers(X, "X", 2), self._fitted.searcher.points.width
        if numbers.shape[1] != width:
            raise KnnError(f"X has {numbers.shape[1]} columns, but the training rows had {width}.")
        names = list(getattr(X, "columns", []))
        if names and self._column_names and names != self._column_names:
            raise KnnError("X's columns have other names, or another order, than at fit.")
        self._check_places(numbers)
        return Points.of_numbers(numbers)

    def _check_places(self, numbers: Array) -> None:
        low, high = np.array(list(AXES.values())).T
        if self.settings.metric == "haversine" and (
            numbers.shape[1] != 2 or ((numbers < low) | (numbers > high)).any()
        ):
            raise KnnError("For haversine, X must hold a latitude and a longitude, in degrees.")


def _labels(y: ArrayLike, rows: int) -> Array:
    labels = np.asarray(y)
    if labels.shape != (rows,):
        raise KnnError(f"y must have one value for each of {rows} rows, not shape {labels.shape}.")
    return labels


def _classes(labels: Array) -> tuple[Array, Ints]:
    try:
        classes = np.unique(labels)
    except TypeError:
        raise KnnError("y mixes labels that cannot be ordered, or has gaps.") from None
    if (classes != classes).any() or len(classes) > limits.CLASSES:
        raise KnnError(
            f"y must hold at most {limits.CLASSES:,} classes, and no NaN. "
            'For a quantity, use task="regression".'
        )
    return classes, np.searchsorted(classes, labels)


def _quantities(y: ArrayLike, rows: int) -> Floats:
    return _numbers(_labels(y, rows), "y", 1).astype(np.float64)


def _numbers(given: ArrayLike, name: str, dimensions: int) -> Array:
    try:
        numbers = np.asarray(given)
        if numbers.dtype.kind not in "iuf" or numbers.itemsize > 8:
            numbers = numbers.astype(
                np.float64, casting="unsafe" if numbers.dtype.kind != "c" else "safe"
            )
    except (TypeError, ValueError, OverflowError) as error:
        raise KnnError(f"{name} must hold real numbers: {error}") from None
    if numbers.ndim != dimensions or 0 in numbers.shape[1:]:
        shape = "(rows, columns)" if dimensions == 2 else "(rows,)"
        raise KnnError(f"{name} must have shape {shape}, not {numbers.shape}.")
    numbers = np.ascontiguousarray(numbers)
    cells = numbers.ravel()

    def is_ordinary(span: slice) -> bool:
        with np.errstate(all="ignore"):
            if cells.dtype.kind != "f" or float(cells[span] @ cells[span]) <= limits.NUMBER_SIZE**2:
                return True  # one quick pass settles nearly every case
        return (
            -limits.NUMBER_SIZE
            <= float(cells[span].min())
            <= float(cells[span].max())
            <= limits.NUMBER_SIZE
        )

    if not all(parallel_map(is_ordinary, row_spans(len(cells), 1, 1 << 20))):
        raise KnnError(
            f"{name} holds NaN, infinity or a number above {limits.NUMBER_SIZE:g} in size."
        )
    return numbers
