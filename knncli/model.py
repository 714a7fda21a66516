"""A fitted model: the training set, its schema and the settings."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from knncli.core.arrays import Array, Points
from knncli.core.predictor import Predictor, require_rows
from knncli.core.profile import Profile
from knncli.core.space import Emphasis, Space
from knncli.errors import KnnError, UsageError, listed
from knncli.options import Reading
from knncli.settings import Settings
from knncli.table.batch import Batch, Spelling
from knncli.table.convert import convert, settle_spelling
from knncli.table.dataset import Dataset
from knncli.table.feed import Feed
from knncli.table.names import Request, header_names
from knncli.table.schema import CATEGORY, Schema


def check_metric(schema: Schema, settings: Settings) -> None:
    if settings.metric == "cosine" and schema.categories:
        raise UsageError(
            "The cosine metric takes number columns only. Use another metric, or --ignore "
            f"{listed(schema.names(CATEGORY))}."
        )


def profiled(data: Dataset, scale: str) -> tuple[Dataset, Profile]:
    """The columns that count under this scaling, and their profile."""
    profile = Profile.of(data.points.numbers)
    if scale == "none":
        return data, profile
    numbers_vary, categories_vary = profile.varying(data.points)
    profile = Profile(**{name: values[numbers_vary] for name, values in vars(profile).items()})
    return data.without_constants(numbers_vary, categories_vary), profile


@dataclass(frozen=True, eq=False)
class Model:
    data: Dataset
    settings: Settings
    profile: Profile
    space: Space
    emphasis: Emphasis | None = None  # if tuning learned one; `space` already includes it

    @classmethod
    def fit(cls, data: Dataset, settings: Settings, emphasis: Emphasis | None = None) -> "Model":
        require_rows(settings.k, len(data))
        data, profile = profiled(data, settings.scale)
        check_metric(data.schema, settings)
        space = Space.learn(data.points, settings.scale, profile)
        return cls(
            data, settings, profile, space.with_emphasis(emphasis) if emphasis else space, emphasis
        )

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.data.points, self.data.targets, self.space, self.settings)

    def reading(self, given: Reading) -> Reading:
        """The user's options, with the markers of a missing value that training had."""
        return replace(given, na=self.schema.na + given.na)

    def predict(self, frame: pd.DataFrame) -> Array:
        """One label, as text, or one quantity per row. Columns are matched by name."""
        prediction = self.predictor.predict(self._points(frame))["prediction"]
        return np.array(self.classes, object)[prediction] if self.classes else prediction

    def predict_proba(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Shares of the vote, with the frame's index and a column per class."""
        if not self.classes:
            raise KnnError("predict_proba needs a classification model.")
        shares = self.predictor.predict(self._points(frame), ["proba"])["proba"]
        return pd.DataFrame(shares, frame.index, list(self.classes))

    def _points(self, frame: pd.DataFrame) -> Points:
        source = "The DataFrame"
        if not isinstance(frame, pd.DataFrame):
            raise KnnError(f"A saved model scores a DataFrame, not a {type(frame).__name__}.")
        header = header_names(map(str, frame.columns))
        located = Request(self.schema.names()).locate(header, source)
        frame = frame.set_axis(header, axis=1)[located.used]
        mixed = {name: "string" for name, kind in frame.dtypes.items() if kind == np.dtype(object)}
        spelling = Spelling.of(self.reading(Reading()))
        frame = frame.astype(mixed) if mixed else frame
        batch = Batch(frame, located, source, "row", np.arange(len(frame)) + 1, spelling)
        settle_spelling(self.schema, batch)
        converted = convert(self.schema, batch)
        converted.refuse(converted.bad)
        for warning in Feed.of(converted, self.profile).warnings(self.data, self.profile):
            warnings.warn(warning, stacklevel=3)
        return converted.points
