"""Write a model, and read one back without trusting it."""

import io
import json
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, fields, replace
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa

from knncli import limits
from knncli.core.arrays import Array, Points
from knncli.core.predict.conformal import Calibration
from knncli.core.predict.targets import Labels, Quantities, Targets
from knncli.core.predict.threshold import Threshold
from knncli.core.profile import Profile
from knncli.core.selection.scores import CLASS_METRICS, Tested, metric_names
from knncli.core.transforms.globe import AXES
from knncli.core.transforms.pipeline import STEPS, Pipeline
from knncli.core.transforms.step import Shape, has_form
from knncli.errors import KnnError
from knncli.files.model.archive import read_arrays
from knncli.files.model.migrate import MIGRATIONS
from knncli.files.sources import STDIN, reading_errors, require_path
from knncli.model import Model, Tuning, check_metric
from knncli.settings import Settings
from knncli.table.dataset import Dataset
from knncli.table.parse.value_format import ValueFormat
from knncli.table.schema import CATEGORY, DATE, NUMBER, VECTOR, Feature, Schema

FORMAT_VERSION = 2
_STORED_FORMAT = ("na", "decimal", "thousands", "durations_in_ticks")


def write_model(model: Model, stream: IO[bytes]) -> None:
    arrays: dict[str, Any] = _members(model)
    _checked_model(arrays, "The new model")  # a model that would not load is never saved
    with ExitStack() as stack:
        # A zip file's writer goes back to fill in sizes, which a pipe or an appended file forbids.
        is_new_file = (
            stream.seekable()
            and not stream.tell()
            and not isinstance(getattr(stream, "name", ""), int)
        )
        whole = stream if is_new_file else stack.enter_context(tempfile.TemporaryFile())
        np.savez(whole, allow_pickle=False, **arrays)
        if not is_new_file:
            whole.seek(0)
            shutil.copyfileobj(whole, stream)


def _members(model: Model) -> dict[str, Array]:
    data, pipeline, schema = model.data, model.pipeline, asdict(model.schema)
    schema["value_format"] = {name: schema["value_format"][name] for name in _STORED_FORMAT}
    header = {
        "settings": asdict(model.settings),
        "schema": schema,
        "tuning": model.tuning and asdict(model.tuning),
        "threshold": model.threshold and asdict(model.threshold),
        "importance": model.tested_importance,
        "stored_ids": list(data.ids),
        "pipeline": {"steps": [step.name for step in pipeline.steps], "learned": pipeline.learned},
    }
    ids = [cells.cast(pa.large_binary()) for cells in data.ids.values()]
    id_text = pa.concat_arrays(ids or [pa.array([], pa.large_binary())])
    _, id_ends, id_bytes = id_text.buffers()
    ends = np.frombuffer(id_ends, np.int64, len(id_text) + 1)
    arrays: dict[str, Array] = {
        "format_version": np.array(FORMAT_VERSION),
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "numbers": data.points.numbers,
        "codes": data.points.codes,
        "targets": data.targets.values.astype(np.int32 if model.classes else np.float64),
        "rows": data.rows[:0] if data.rows[-1] == len(data) - 1 else data.rows,
        "id_bytes": np.frombuffer(id_bytes or b"", np.uint8, ends[-1]),
        "id_ends": ends,
        "profile": np.array([getattr(model.profile, item.name) for item in fields(Profile)]),
        "mismatch": pipeline.mismatch,
    }
    if data.targets.weights is not None:
        arrays["row_weights"] = data.targets.weights
    if model.held_out:
        arrays["held_out"] = np.array(model.held_out, np.float64)
    for place, step in enumerate(pipeline.steps):
        arrays |= {f"step{place}_{name}": values for name, values in step.arrays().items()}
    return arrays


def load(path: str | os.PathLike[str]) -> Model:
    """Open a saved model. Raises `KnnError` if it is damaged, foreign or newer."""
    name = os.fspath(path)
    if name != STDIN:
        require_path(name)
    shown = "standard input" if name == STDIN else name
    with (
        reading_errors(shown),
        open(0 if name == STDIN else name, "rb", closefd=name != STDIN) as stream,
    ):
        return read_model(stream, shown)


def is_model(stream: io.BufferedReader) -> bool:
    """By the name of its first member."""
    return bool(re.match(rb"(?s)PK\x03\x04.{26}format_version\.npy", stream.peek(64)))


def read_model(stream: IO[bytes], name: str) -> Model:
    with _damage(name):
        arrays = read_arrays(stream if stream.seekable() else io.BytesIO(_piped(stream)))
    return _checked_model(arrays, name)


def _piped(stream: IO[bytes]) -> bytes:
    """An endless stream of something else is refused at its start."""
    if not (start := stream.read(4)):
        raise ValueError("it is empty")
    return start + stream.read() if start == b"PK\x03\x04" else start


def _checked_model(arrays: dict[str, Array], name: str) -> Model:
    with _damage(name):
        version = int(_member(arrays, "format_version", "iu", ()))
        if version <= FORMAT_VERSION:
            _require(version >= 1, "format version")
            header = json.loads(_member(arrays, "header", "u", (None,)).tobytes())
            for earlier in range(version, FORMAT_VERSION):
                MIGRATIONS[earlier](header, arrays)
            return replace(_model(header, arrays), saved_format=version)
    raise KnnError(
        f"{name} has model format {version}, from a newer knncli; this one reads up to "
        f"{FORMAT_VERSION}. Upgrade knncli."
    )


@contextmanager
def _damage(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # damage can surface as nearly any exception
        reason = (
            f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        )
        raise KnnError(
            f"{name} is not a knncli model, or is damaged "
            f"({reason[:100].rstrip('.')}). Make one with 'knncli fit'."
        ) from None


def _require(condition: object, subject: str) -> None:
    if not condition:
        raise ValueError(f"inconsistent {subject}")


def _member(
    arrays: dict[str, Array], name: str, kinds: str, shape: tuple[int | None, ...]
) -> Array:
    values = arrays[name]
    _require(has_form(values, kinds, shape), name)
    return values


def _finite(arrays: dict[str, Array], name: str, shape: tuple[int | None, ...]) -> Array:
    values = _member(arrays, name, "f", shape)
    _require(np.isfinite(values).all(), name)
    return values.astype(np.float64, copy=False)


def _texts(values: Any, subject: str, *, ordered: bool = False) -> tuple[str, ...]:
    _require(isinstance(values, list) and all(isinstance(value, str) for value in values), subject)
    _require(not ordered or all(a < b for a, b in pairwise(values)), subject)
    "".join(values).encode()  # JSON can spell half of a surrogate pair, which no output can
    return tuple(values)


def _schema(saved: dict[str, Any]) -> Schema:
    features = tuple(
        Feature(
            one["name"],
            one["kind"],
            _texts(one["levels"], "levels", ordered=True),
            one["date_format"],
            bool(one["is_duration"]),
            int(one.get("size", 0)),
            one.get("axis"),
        )
        for one in saved["features"]
    )
    for feature in features:
        _texts([feature.name, feature.date_format or ""], "features")
        _require(
            feature.kind in (NUMBER, DATE, CATEGORY, VECTOR) and feature.axis in (None, *AXES),
            "features",
        )
        _require(
            0 <= feature.size <= limits.COLUMNS and bool(feature.size) == (feature.kind == VECTOR),
            "vectors",
        )
        _require(bool(feature.levels) == (feature.kind == CATEGORY), "levels")
    names = _texts([saved["target"], *(feature.name for feature in features)], "features")
    _require(1 < len(names) == len(set(names)), "features")
    left_out = tuple(
        (name, reason) for name, reason in (_texts(pair, "columns") for pair in saved["left_out"])
    )
    classes = _texts(saved["classes"], "classes", ordered=True)
    _require(len(classes) <= limits.CLASSES, "classes")
    return Schema(
        features,
        names[0],
        classes,
        _texts(saved["ids"], "ids"),
        _value_format(saved["value_format"]),
        left_out,
        _texts([saved["row_weight"] or ""], "columns")[0] or None,
    )


def _value_format(saved: dict[str, Any]) -> ValueFormat:
    decimal, thousands = saved["decimal"], saved["thousands"]
    _require(decimal in (None, ".", ",") and thousands in (None, *".,'_ "), "number marks")
    return ValueFormat(
        decimal,
        thousands,
        _texts(saved["na"], "markers"),
        durations_in_ticks=bool(saved["durations_in_ticks"]),
    )


def _targets(arrays: dict[str, Array], classes: int, size: int) -> Targets:
    weights = _finite(arrays, "row_weights", (size,)) if "row_weights" in arrays else None
    _require(weights is None or (weights > 0).all(), "row weights")
    if not classes:
        return Quantities(_finite(arrays, "targets", (size,)), weights=weights)
    labels = Labels(_member(arrays, "targets", "i", (size,)), classes, weights=weights)
    _require(labels.values.max() == classes - 1 and labels.class_sizes.all(), "targets")
    return labels


def _dataset(arrays: dict[str, Array], schema: Schema, stored_ids: tuple[str, ...]) -> Dataset:
    width = sum(one.size or 1 for one in schema.features if one.kind != CATEGORY)
    numbers = _member(arrays, "numbers", "iuf", (None, width))
    size, cells = len(numbers), numbers.ravel()
    extremes = float(np.fmax.reduce(cells, initial=0)), -float(np.fmin.reduce(cells, initial=0))
    _require(max(extremes) <= limits.NUMBER_SIZE, "numbers")
    codes = _member(arrays, "codes", "i", (size, len(schema.categories)))
    _require(
        ((codes >= 0) & (codes < [len(one.levels) for one in schema.categories])).all(), "codes"
    )
    targets = _targets(arrays, len(schema.classes), size)
    rows = _member(arrays, "rows", "i", (size,)) if arrays["rows"].size else np.arange(size)
    _require(rows[0] >= 0 and (np.diff(rows) > 0).all(), "rows")

    ends, text = _member(arrays, "id_ends", "i", (None,)).astype(np.int64), arrays["id_bytes"]
    every_id = pa.LargeStringArray.from_buffers(
        len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(text)
    )
    every_id.validate(full=True)
    each = len(every_id) // max(len(stored_ids), 1)
    _require(len(every_id) == each * len(stored_ids) and (not stored_ids or each > rows[-1]), "ids")
    ids = {name: every_id.slice(place * each, each) for place, name in enumerate(stored_ids)}
    return Dataset(schema, Points(numbers, codes), targets, rows, ids, max(each, int(rows[-1]) + 1))


def _pipeline(saved: dict[str, Any], arrays: dict[str, Array], rows: Points) -> Pipeline:
    steps = (
        STEPS[name](*(arrays[f"step{place}_{item.name}"] for item in fields(STEPS[name])))
        for place, name in enumerate(saved["steps"])
    )
    _texts([saved["learned"] or ""], "pipeline")
    pipeline = Pipeline(tuple(steps), _finite(arrays, "mismatch", (None,)), saved["learned"])
    pipeline.check(Shape.of(rows))
    return pipeline


def _model(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    settings = Settings(**{item.name: header["settings"][item.name] for item in fields(Settings)})
    schema = _schema(header["schema"])
    data = _dataset(arrays, schema, _texts(header["stored_ids"], "ids"))
    _require(set(data.ids) <= set(schema.ids), "ids")
    _require(
        settings.k <= len(data) and bool(schema.classes) == (settings.task != "regression"),
        "settings",
    )
    check_metric(schema, settings)
    profile = Profile(*_finite(arrays, "profile", (len(fields(Profile)), len(schema.numeric))))
    pipeline = _pipeline(header["pipeline"], arrays, data.points)
    if (importance := header.get("importance")) is not None:
        _require(
            set(importance) == set(schema.names()) and all(map(_is_share, importance.values())),
            "importance",
        )
    return Model(
        data,
        settings,
        profile,
        pipeline,
        _tuning(header.get("tuning"), data),
        importance,
        _held_out(arrays, len(schema.classes)),
        _threshold(header.get("threshold"), len(schema.classes)),
    )


def _tuning(saved: dict[str, Any] | None, data: Dataset) -> Tuning | None:
    def tested(one: dict[str, Any]) -> Tested:
        for metrics in (one["metrics"], one["baseline"]):
            _require(
                {metric_names(data.targets)[0], saved and saved["select"]} <= set(metrics), "tuning"
            )
            _require(
                all(value is None or math.isfinite(value) for value in metrics.values()), "tuning"
            )
        if one["rare"] is not None:
            _require(all(_is_share(one["rare"][name] or 0) for name in CLASS_METRICS), "tuning")
        _require(int(one["rows"]) > 0, "tuning")
        return Tested(int(one["rows"]), one["metrics"], one["baseline"], one["rare"])

    if saved is None:
        return None
    _texts([saved["select"], saved["group"] or "", saved["time"] or ""], "tuning")
    latest = saved["latest"] and tested(saved["latest"])
    return Tuning(saved["select"], tested(saved["tested"]), saved["group"], saved["time"], latest)


def _is_share(value: float) -> bool:
    return 0 <= value <= 1


def _held_out(arrays: dict[str, Array], classes: int) -> Calibration | None:
    if "held_out" not in arrays:
        return None
    outcomes, confidence = values = _finite(arrays, "held_out", (2, None))
    _require((values >= 0).all() and (not classes or (outcomes < classes).all()), "held-out scores")
    return Calibration(outcomes.astype(np.intp) if classes else outcomes, confidence)


def _threshold(saved: dict[str, Any] | None, classes: int) -> Threshold | None:
    if saved is None:
        return None
    threshold = Threshold(**saved)
    shares = threshold.probability, threshold.recall or 0, threshold.precision or 0
    _require(
        isinstance(threshold.label, int)
        and 0 <= threshold.label < classes
        and all(map(_is_share, shares)),
        "threshold",
    )
    return threshold
