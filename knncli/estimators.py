"""`KNNClassifier` and `KNNRegressor`: `knncli fit` and `predict`, as scikit-learn estimators.

They follow its protocol without depending on it. Where its checks look for certain words in an
error, the messages have them.
"""

import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike

from knncli.commands.fit import check_options, fitted_model
from knncli.commands.shared.context import Context
from knncli.core.arrays import Array, Floats, Ints
from knncli.core.predict.targets import Quantities
from knncli.core.selection.scores import score
from knncli.errors import KnnError, UsageError, did_you_mean, quoted
from knncli.files.atomic import open_output
from knncli.files.model.file import write_model
from knncli.files.permissions import PRIVATE
from knncli.model import Model
from knncli.options import Columns, Goal, Reading, Selection, from_values
from knncli.settings import Grid
from knncli.table.frames import frame_dataset
from knncli.table.names import folded
from knncli.table.parse.text import as_text, distinct

Names = str | Sequence[str] | None


@dataclass(kw_only=True, eq=False, repr=False)
class _Estimator:
    """Each setting is `fit`'s option of that name. None leaves it to the default, or to tuning."""

    task: ClassVar[str]

    k: int | Sequence[int] | None = None
    metric: Names = None
    p: float | None = None
    weights: Names = None
    temperature: float | None = None
    scale: Names = None
    tune: bool = False
    select: str | None = None
    group: str | None = None
    time: str | None = None
    row_weight: str | None = None
    seed: int = 0
    features: Names = None
    ignore: Names = None
    id: Names = None
    categorical: Names = None
    na: Names = None
    date_format: str | None = None

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            if name not in (known := self.get_params()):
                raise UsageError(
                    f"{quoted(name)} is not a setting of {type(self).__name__}."
                    f"{did_you_mean(name, known)}"
                )
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        given = ((item, getattr(self, item.name)) for item in fields(self))
        shown = (f"{item.name}={value!r}" for item, value in given if value is not item.default)
        return f"{type(self).__name__}({', '.join(shown)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn import utils

        return utils.Tags(
            "classifier" if self.task == "classification" else "regressor",
            utils.TargetTags(required=True),
            classifier_tags=utils.ClassifierTags() if self.task == "classification" else None,
            regressor_tags=utils.RegressorTags() if self.task == "regression" else None,
            input_tags=utils.InputTags(allow_nan=True, string=True),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file for the command line. It holds the training rows, so it is private."""
        model = self._model
        with open_output(os.fspath(path), (), PRIVATE) as output:
            with output.writing() as stream:
                write_model(model, stream)
            output.commit()

    def _fit(self, X: Any, targets: Any, name: object, weights: Array | None = None) -> Model:
        frame = _as_frame(X)
        if len(frame) != len(targets) or not len(frame):
            raise KnnError(
                f"X has {len(frame)} sample(s) and y {len(targets)}. They must be equal, and not 0."
            )
        target = name if isinstance(name, str) and name.strip() else "target"
        while folded(target) in {folded(str(column)) for column in frame}:
            target += "_"
        values = self.get_params() | {"target": target, "task": self.task}
        if not (hasattr(X, "columns") or self.features):  # without names, nothing marks an id
            values["features"] = list(frame)
        if weights is not None:
            if self.row_weight:
                raise UsageError("Give row_weight, or a class_weight for each class, not both.")
            values |= {"class_weight": None, "row_weight": f"{target} weight"}
        columns, selection = from_values(Columns, values), from_values(Selection, values)
        reading = from_values(Reading, values)
        grid, goal = from_values(Grid, values), from_values(Goal, values)
        context = Context([], reading, (), lambda doing, share: None)
        settings = check_options(context, columns, grid, selection)
        if len(frame) < (k := 1 if self.tune else settings[0].k):
            raise KnnError(f"k is {k}, but n_samples={len(frame)}. Use a smaller k.")
        added = {target: targets} | ({} if weights is None else {values["row_weight"]: weights})
        data = frame_dataset(frame.assign(**added), columns, selection, reading, context.warnings)
        self.model_ = fitted_model(context, data, settings, grid, selection, goal)
        self.n_features_in_, self._columns = frame.shape[1], list(frame)
        vars(self).pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(column, str) for column in frame):
            self.feature_names_in_ = np.array(self._columns, object)
        self._has_names = hasattr(X, "columns")
        for warning in context.warnings:
            warnings.warn(warning, stacklevel=3)
        return self.model_

    @property
    def _model(self) -> Model:
        if not hasattr(self, "model_"):
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", KnnError)
            raise error(f"This {type(self).__name__} has no training rows yet: call fit first.")
        return self.model_

    def _queries(self, X: Any) -> pd.DataFrame:
        """Columns are matched by name if both tables have names, and otherwise by position."""
        frame = _as_frame(X)
        if self._has_names and hasattr(X, "columns"):
            return frame
        if frame.shape[1] != self.n_features_in_:
            raise KnnError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return frame.set_axis(self._columns, axis=1)


@dataclass(kw_only=True, eq=False, repr=False)
class KNNClassifier(_Estimator):
    """Predicts labels from an array or a DataFrame, which may have categories, dates and gaps."""

    task = "classification"

    class_weight: str | Mapping[Any, float] | None = None
    recall: Mapping[Any, float] | None = None
    precision: Mapping[Any, float] | None = None

    def fit(self, X: Any, y: ArrayLike) -> Self:
        labels = _as_column(y)
        if pd.isna(labels).any():
            raise KnnError("y has gaps, such as NaN. Drop those rows.")
        if labels.dtype.kind == "f" and (~np.isfinite(labels) | (labels != np.rint(labels))).any():
            raise KnnError("Unknown label type: y is continuous. For that, use KNNRegressor.")
        try:
            classes, codes = np.unique(labels, return_inverse=True)
            plain = [one if np.isscalar(one) else str(one) for one in classes.tolist()]
            texts, which = distinct(as_text(pa.array(plain)))
        except TypeError, OverflowError, pa.ArrowException:
            raise KnnError("Unknown label type: y mixes labels of different types.") from None
        if len(set(texts.to_pylist()) - {""}) < len(classes):
            raise KnnError("y has a blank label, or two that differ only in their spaces.")
        texts, weights = texts.take(which), None
        if isinstance(self.class_weight, Mapping):
            weights = np.array([self.class_weight.get(label, 1) for label in classes.tolist()])[
                codes
            ]
        model = self._fit(
            X,
            pd.array(texts.take(codes), pd.ArrowDtype(texts.type)),
            getattr(y, "name", None),
            weights,
        )
        own = model.schema.labels.codes(texts, model.schema.value_format)
        # A class can be left without rows, by --na or by weights of 0.
        self.classes_: Array = classes[own >= 0]
        self._codes: Ints = own[own >= 0]
        return self

    def predict(self, X: Any) -> Array:
        """Labels, in the type that they were given."""
        found = self._model.predictor.predict(self._model.points(self._queries(X))).values
        labels: Array = self.classes_[np.argsort(self._codes)][found]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """(rows, classes), in the order of `classes_`."""
        found = self._model.predictor.predict(self._model.points(self._queries(X)), ["proba"])
        proba, won = found.proba, (np.arange(len(found.values)), found.values)
        if not self._model.threshold:  # the winner of a tied vote leads by the last digit
            second = np.sort(proba)[:, -2] if proba.shape[1] > 1 else 0
            proba[won] = np.maximum(proba[won], np.nextafter(second, 1))
        return proba.take(self._codes, axis=1)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Accuracy."""
        return float(
            np.average(self.predict(X) == _as_column(y), weights=_as_weights(sample_weight))
        )


@dataclass(kw_only=True, eq=False, repr=False)
class KNNRegressor(_Estimator):
    """Predicts quantities from the same kinds of table."""

    task = "regression"

    def fit(self, X: Any, y: ArrayLike) -> Self:
        self._fit(X, _as_quantities(y), getattr(y, "name", None))
        return self

    def predict(self, X: Any) -> Floats:
        return self._model.predictor.predict(self._model.points(self._queries(X))).values

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², or NaN where that is undefined."""
        truth = Quantities(_as_quantities(y), weights=_as_weights(sample_weight))
        r2 = score(truth, self.predict(X)).metrics()["r2"]
        return np.nan if r2 is None else r2


def _as_frame(X: Any) -> pd.DataFrame:
    """An array's columns are c1, c2, ..., as under --no-header."""
    if hasattr(X, "toarray"):
        raise KnnError("X is sparse, which is not supported. Use X.toarray().")
    if not isinstance(X, pd.DataFrame) and hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        cells = np.asarray(X)
        if cells.dtype.kind == "U" and not isinstance(X, np.ndarray):  # numbers beside text
            cells = np.asarray(X, object)
        if cells.ndim != 2:
            raise KnnError(
                f"X must have shape (rows, columns), not {cells.shape}. Reshape your data."
            )
        X = pd.DataFrame(
            cells, columns=[f"c{place + 1}" for place in range(cells.shape[1])], copy=False
        )
    if not X.shape[1]:
        raise KnnError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    if any(kind.kind == "c" for kind in X.dtypes):
        raise KnnError("Complex data not supported.")
    frame: pd.DataFrame = X.set_axis([*map(str, X.columns)], axis=1) if X.columns.nlevels > 1 else X
    return frame


def _as_column(y: ArrayLike | None) -> Array:
    if y is None:
        raise KnnError("fit requires y to be passed, but the target y is None.")
    values = np.asarray(y)
    if values.ndim == 2 and values.shape[1] == 1:
        kind = getattr(sys.modules.get("sklearn.exceptions"), "DataConversionWarning", UserWarning)
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected.", kind, stacklevel=3
        )
        values = values[:, 0]
    if values.ndim != 1 or values.dtype.kind == "c":
        raise KnnError(
            "Complex data not supported."
            if values.ndim == 1
            else f"y must have one value a row, not shape {values.shape}."
        )
    return values


def _as_quantities(y: ArrayLike) -> Floats:
    values = pd.to_numeric(_as_column(y), errors="coerce").astype(np.float64)
    if not np.isfinite(values).all():
        raise KnnError("y must hold finite numbers, with no NaN, infinity or text.")
    return values


def _as_weights(weights: ArrayLike | None) -> Floats | None:
    return None if weights is None else np.asarray(weights, np.float64)
