"""The model's .npz file. docs/model-format.md describes its members."""

import json
import os
from dataclasses import asdict, fields
from itertools import pairwise
from typing import IO, Any

import numpy as np
import pyarrow as pa

from knncli import limits
from knncli.core.arrays import Array, Points
from knncli.core.profile import Profile
from knncli.core.space import Emphasis, Space
from knncli.core.targets import Targets
from knncli.errors import KnnError
from knncli.files.archive import read_arrays
from knncli.files.sources import reading_errors, require_path
from knncli.model import Model, check_metric
from knncli.settings import Settings
from knncli.table.dataset import Dataset
from knncli.table.schema import CATEGORY, DATE, NUMBER, Feature, Schema

FORMAT_VERSION = 1
_NOTHING = np.empty(0)


def write_model(model: Model, stream: IO[bytes]) -> None:
    data, space = model.data, model.space
    header = {"settings": asdict(model.settings), "schema": asdict(model.schema)}
    ids = [data.ids[name].cast(pa.large_binary()) for name in model.schema.ids]
    id_text = pa.concat_arrays(ids or [pa.array([], pa.large_binary())])
    _, id_ends, id_bytes = id_text.buffers()
    ends = np.frombuffer(id_ends, np.int64, len(id_text) + 1)
    arrays: dict[str, Any] = {
        "format_version": np.array(FORMAT_VERSION),
        "header": np.frombuffer(json.dumps(header).encode(), np.uint8),
        "numbers": data.points.numbers,
        "codes": data.points.codes,
        "targets": data.targets.values.astype(np.int32 if model.classes else np.float64),
        "rows": data.rows[:0] if data.rows[-1] == len(data) - 1 else data.rows,
        "id_bytes": np.frombuffer(id_bytes or b"", np.uint8, ends[-1]),
        "id_ends": ends,
        "profile": np.array([getattr(model.profile, item.name) for item in fields(Profile)]),
        "scales": space.scales,
        "mismatch": space.mismatch,
        "knots": _NOTHING if space.knots is None else space.knots,
        "weights": _NOTHING if model.emphasis is None else model.emphasis.weights,
        "mixing": _NOTHING if space.mixing is None else space.mixing,
    }
    np.savez(stream, allow_pickle=False, **arrays)


def load(path: str | os.PathLike[str]) -> Model:
    """Open a saved model. Raises `KnnError` if it is damaged, foreign or newer."""
    name = os.fspath(path)
    require_path(name)
    with reading_errors(name), open(name, "rb") as stream:  # noqa: PTH123
        return read_model(stream, name)


def read_model(stream: IO[bytes], name: str) -> Model:
    try:
        arrays = read_arrays(stream)
        version = int(_member(arrays, "format_version", "iu", ()))
        if version <= FORMAT_VERSION:
            _require(version == FORMAT_VERSION, "format version")
            return _model(arrays)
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
    raise KnnError(
        f"{name} has model format {version}, from a newer knncli; this one reads up to "
        f"{FORMAT_VERSION}. Upgrade knncli."
    )


def _require(condition: object, subject: str) -> None:
    if not condition:
        raise ValueError(f"inconsistent {subject}")


def _member(
    arrays: dict[str, Array], name: str, kinds: str, shape: tuple[int | None, ...]
) -> Array:
    values = arrays[name]
    fits = values.ndim == len(shape) and all(
        want in (None, got) for want, got in zip(shape, values.shape, strict=True)
    )
    _require(fits and values.dtype.kind in kinds, name)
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
        )
        for one in saved["features"]
    )
    for feature in features:
        _texts([feature.name, feature.date_format or ""], "features")
        _require(feature.kind in (NUMBER, DATE, CATEGORY), "features")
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
        _texts(saved["na"], "markers"),
        left_out,
    )


def _dataset(arrays: dict[str, Array], schema: Schema) -> Dataset:
    numbers = _member(arrays, "numbers", "iuf", (None, len(schema.numeric)))
    size, cells = len(numbers), numbers.ravel()
    extremes = float(np.fmax.reduce(cells, initial=0)), -float(np.fmin.reduce(cells, initial=0))
    _require(max(extremes) <= limits.NUMBER_SIZE, "numbers")
    codes = _member(arrays, "codes", "i", (size, len(schema.categories)))
    _require(
        ((codes >= 0) & (codes < [len(one.levels) for one in schema.categories])).all(), "codes"
    )
    if schema.classes:
        targets = Targets(_member(arrays, "targets", "i", (size,)), len(schema.classes))
        _require(
            targets.values.max() == len(schema.classes) - 1 and targets.class_sizes.all(), "targets"
        )
    else:
        targets = Targets(_finite(arrays, "targets", (size,)))
    rows = _member(arrays, "rows", "i", (size,)) if arrays["rows"].size else np.arange(size)
    _require(rows[0] >= 0 and (np.diff(rows) > 0).all(), "rows")

    ends, text = _member(arrays, "id_ends", "i", (None,)).astype(np.int64), arrays["id_bytes"]
    every_id = pa.LargeStringArray.from_buffers(
        len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(text)
    )
    every_id.validate(full=True)
    each = len(every_id) // max(len(schema.ids), 1)
    _require(len(every_id) == each * len(schema.ids) and (not schema.ids or each > rows[-1]), "ids")
    ids = {name: every_id.slice(place * each, each) for place, name in enumerate(schema.ids)}
    return Dataset(schema, Points(numbers, codes), targets, rows, ids, max(each, int(rows[-1]) + 1))


def _model(arrays: dict[str, Array]) -> Model:
    header = json.loads(_member(arrays, "header", "u", (None,)).tobytes())
    settings = Settings(**{item.name: header["settings"][item.name] for item in fields(Settings)})
    schema = _schema(header["schema"])
    data = _dataset(arrays, schema)
    _require(
        settings.k <= len(data) and bool(schema.classes) == (settings.task != "regression"),
        "settings",
    )
    check_metric(schema, settings)

    width = len(schema.numeric)
    profile = Profile(*_finite(arrays, "profile", (len(fields(Profile)), width)))
    scales = _member(arrays, "scales", "f", (width,))
    mismatch = _finite(arrays, "mismatch", (len(schema.categories),))
    _require((scales > 0).all() and (mismatch >= 0).all(), "scales")
    knots = _finite(arrays, "knots", (width, None)) if settings.scale == "rank" else None
    _require(knots is None or (knots.shape[1] > 1 and (np.diff(knots) >= 0).all()), "knots")
    mixing = _finite(arrays, "mixing", (width, None)) if arrays["mixing"].size else None
    weights = (
        _finite(arrays, "weights", (len(schema.features),)) if arrays["weights"].size else None
    )
    emphasis = None if weights is None else Emphasis(weights, mixing)
    return Model(
        data, settings, profile, Space(profile.median, scales, mismatch, knots, mixing), emphasis
    )
