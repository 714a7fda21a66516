"""A fitted model: the training set, its schema, the pipeline and the settings."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knncli.core.arrays import Array, Points
from knncli.core.diagnostics.drift import Reference
from knncli.core.diagnostics.importance import training_importance
from knncli.core.predict.conformal import Calibration
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Quantities, Targets
from knncli.core.predict.threshold import Threshold
from knncli.core.profile import Profile
from knncli.core.search.searcher import Searcher, require_rows
from knncli.core.selection.scores import Tested
from knncli.core.selection.unseen import Unseen, leave_one_out
from knncli.core.threads import once
from knncli.core.transforms.fitting import fit_pipeline, varying_columns
from knncli.core.transforms.pipeline import Pipeline
from knncli.errors import KnnError, UsageError, listed, quoted
from knncli.options import Reading
from knncli.settings import Settings
from knncli.table.batch import Batch
from knncli.table.dataset import Dataset
from knncli.table.encode import Encoded, encode
from knncli.table.frames import frame_batch
from knncli.table.monitoring import InputStatistics
from knncli.table.places import as_places
from knncli.table.schema import CATEGORY, DATE, Schema


def check_metric(schema: Schema, settings: Settings) -> None:
    if settings.metric == "cosine" and schema.categories:
        raise UsageError(
            "The cosine metric takes number columns only. Use another metric, or --ignore "
            f"{listed(schema.names(CATEGORY))}."
        )


def usable(data: Dataset, grid: list[Settings]) -> tuple[Dataset, Profile]:
    """The columns that any of the settings would use, which must suit them all."""
    if any(settings.metric == "haversine" for settings in grid):
        data = as_places(data)
    profile = Profile.of(data.points.numbers)
    if all(settings.scale != "none" for settings in grid):
        varying = data.whole_vectors(varying_columns(data.points, profile))
        data, profile = data.only(varying), profile[varying.numbers]
    for settings in grid:
        check_metric(data.schema, settings)
    return data, profile


@dataclass(frozen=True)
class Tuning:
    """How a tuned model was tested."""

    select: str
    tested: Tested
    group: str | None
    time: (
        str | None
    )  # the column whose latest rows were tested on: by `tested`, or else by `latest`
    latest: Tested | None


@dataclass(frozen=True, eq=False)
class Model:
    data: Dataset
    settings: Settings
    profile: Profile
    pipeline: Pipeline
    tuning: Tuning | None = None
    tested_importance: dict[str, float] | None = None  # by feature
    held_out: Calibration | None = None  # from tuning
    threshold: Threshold | None = None
    saved_format: int | None = None  # of the file that it was loaded from

    @classmethod
    def fit(cls, data: Dataset, settings: Settings, pipeline: Pipeline | None = None) -> Model:
        """`pipeline` was learned on `data`. The model keeps only the columns that it uses."""
        require_rows(settings.k, len(data))
        data = data.without_guessed_ids()
        if pipeline is None:
            data, profile = usable(data, [settings])
            pipeline = fit_pipeline(data.points, settings, profile)
        else:
            used = pipeline.selection
            if used and (data.whole_vectors(used).numbers == used.numbers).all():
                data, pipeline = (
                    data.only(used, "not used by the tuned model"),
                    pipeline.on_selected(),
                )
            profile = Profile.of(data.points.numbers)
        model = cls(data, settings, profile, pipeline)
        if settings.weights != "softmax" or settings.temperature:
            return model
        return replace(
            model, settings=replace(settings, temperature=model.predictor.weighting.temperature)
        )

    def refitted(self, data: Dataset) -> Model:
        """On other rows with the same columns. Only a learned pipeline is kept."""
        value_format, pipeline = self.schema.value_format, None
        if self.pipeline.learned:
            pairs = zip(self.schema.categories, data.schema.categories, strict=True)
            pipeline = self.pipeline.recoded(
                [old.known.codes(new.known.array, value_format) for old, new in pairs]
            )
        model, held_out, threshold = (
            Model.fit(data, self.settings, pipeline),
            self.held_out,
            self.threshold,
        )
        if self.classes:
            codes = data.schema.labels.codes(self.schema.labels.array, value_format)
            if held_out:
                labels = codes[held_out.outcomes]
                held_out = Calibration(labels[labels >= 0], held_out.confidence[labels >= 0])
            if threshold and codes[threshold.label] < 0:
                label = quoted(self.classes[threshold.label])
                raise KnnError(f"The model has a threshold for {label}, which no new row has.")
            threshold = threshold and Threshold(int(codes[threshold.label]), threshold.probability)
        if not pipeline:
            return replace(model, threshold=threshold)
        return replace(
            model, tested_importance=self.tested_importance, held_out=held_out, threshold=threshold
        )

    def unseen(self, label: int | None = None) -> Unseen:
        """Training rows, each predicted without itself."""
        if self.pipeline.learned:
            raise KnnError(
                "This model's metric was learned from all its rows, and it kept no scores on "
                "unseen ones, so its coverage cannot be known. Fit it again with --tune."
            )
        require_rows(
            self.settings.k,
            len(self.data) - 1,
            "the training set, without the row that is predicted,",
        )
        return leave_one_out(self.predictor, label)

    @property
    def calibration(self) -> Calibration:
        return self.held_out or self.unseen().calibration

    @once
    def importance(self) -> dict[str, float] | None:
        """Of each feature of a model that was tuned."""
        if self.tested_importance or not self.pipeline.learned:
            return self.tested_importance
        return self.schema.by_feature(training_importance(self.predictor))

    @property
    def schema(self) -> Schema:
        return self.data.schema

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @once
    def predictor(self) -> Predictor:
        return Predictor(
            self.data.points, self.data.targets, self.pipeline, self.settings, self.threshold
        )

    @once
    def plain_searcher(self) -> Searcher:
        """Under the default distance, in which every column counts and none is blended."""
        usual = (self.settings.metric, self.settings.scale) == (Settings.metric, Settings.scale)
        if usual and not self.pipeline.learned and self.pipeline.final_scale:
            return self.predictor.searcher
        pipeline = fit_pipeline(self.data.points, Settings(), self.profile)
        return Searcher(self.data.points, pipeline, Settings.metric, Settings.p)

    @once
    def reference(self) -> Reference:
        """What new rows may drift from."""
        dates = {place for place, one in enumerate(self.schema.numeric) if one.kind == DATE}
        return Reference(
            self.data.points, [len(one.levels) for one in self.schema.categories], dates
        )

    def encode(self, batch: Batch) -> Encoded:
        """The one way from a table's cells to the rows that `predictor` takes."""
        return encode(self.schema, batch)

    def as_targets(self, values: Array) -> Targets:
        """New rows' targets. A class that the model lacks has a number past its own."""
        return Labels(values, len(self.classes)) if self.classes else Quantities(values)

    def statistics(self, encoded: Encoded) -> InputStatistics:
        return InputStatistics.of(encoded, self.profile)

    def warnings(self, statistics: InputStatistics) -> list[str]:
        return statistics.warnings(self.data, self.profile)

    def predict(self, frame: pd.DataFrame) -> Array:
        """One label, as text, or one quantity per row. Columns are matched by name."""
        prediction = self.predictor.predict(self.points(frame)).values
        return np.array(self.classes, object)[prediction] if self.classes else prediction

    def predict_proba(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Shares of the vote, with the frame's index and a column per class."""
        if not self.classes:
            raise KnnError("predict_proba needs a classification model.")
        shares = self.predictor.predict(self.points(frame), ["proba"]).proba
        return pd.DataFrame(shares, frame.index, list(self.classes))

    def points(self, frame: pd.DataFrame) -> Points:
        """As `encode`, for a caller's DataFrame, with Python's errors and warnings."""
        if not isinstance(frame, pd.DataFrame):
            raise KnnError(f"A saved model scores a DataFrame, not a {type(frame).__name__}.")
        encoded = self.encode(frame_batch(frame, self.schema.request(), Reading()))
        encoded.refuse(encoded.bad)
        for warning in self.warnings(self.statistics(encoded)):
            warnings.warn(warning, stacklevel=3)
        return encoded.points
