"""Decide which of two columns is the latitude, for the haversine metric."""

import re
from dataclasses import replace

import numpy as np

from knncli.core.transforms.globe import AXES
from knncli.errors import KnnError, UsageError, listed, quoted
from knncli.table.dataset import Dataset
from knncli.table.encode import place_fault
from knncli.table.infer.column_names import words
from knncli.table.schema import NUMBER

_NAMES = {
    "latitude": r".*latitude.*|.*lat\d*|y",
    "longitude": r".*longitude.*|.*(lon|long|lng)\d*|x",
}


def is_named(name: str, axis: str) -> bool:
    return any(re.fullmatch(_NAMES[axis], word) for word in words(name))


def as_places(data: Dataset) -> Dataset:
    """By their names; or else the first in --features, or in the file, is the latitude."""
    schema = data.schema
    if any(one.axis for one in schema.features):
        return data
    if [(one.kind, one.is_duration) for one in schema.features] != [(NUMBER, False)] * 2:
        raise UsageError(
            "The haversine metric takes two number columns, latitude and longitude, and the "
            f"features are {listed(schema.names())}. Name the two in --features."
        )

    given = [name for name in data.chosen_features if name in schema.names()] or schema.names()
    names = sorted(given, key=lambda name: is_named(name, "longitude") - is_named(name, "latitude"))
    axes = dict(zip(names, AXES, strict=True))
    numbers = data.points.numbers[:, [schema.plain_numbers[name] for name in names]]
    for name, values in zip(names, numbers.T, strict=True):
        low, high = AXES[axes[name]]
        for row in np.flatnonzero(~((values >= low) & (values <= high)))[:1]:
            text = "" if np.isnan(values[row]) else f"{values[row]:g}"
            raise KnnError(
                f"Row {data.rows[row] + 1}, column {quoted(name)}: {place_fault(text, axes[name])}."
            )
    features = tuple(replace(one, axis=axes[one.name]) for one in schema.features)
    return replace(
        data,
        schema=replace(schema, features=features),
        points=data.points.with_numbers(numbers.copy()),
    )
