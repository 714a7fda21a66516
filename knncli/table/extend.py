"""Rows read by a model's schema, and the training set that they make."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from knncli import limits
from knncli.core.arrays import Array, Floats, Mask, Points
from knncli.core.predict.targets import Labels, Quantities
from knncli.errors import KnnError, quoted
from knncli.table.dataset import Dataset
from knncli.table.encode import Truth
from knncli.table.infer.labels import Labelled, with_row_weights
from knncli.table.monitoring import InputStatistics
from knncli.table.parse.levels import respelled


@dataclass(frozen=True)
class NewRows:
    """A level or label that the model lacks has a code past its own, in the order of `unseen`."""

    points: Points
    has_missing: Mask
    has_unseen: Mask
    unseen: dict[str, Counter[str]]  # by column: the rows with each value that training lacks
    truth: Truth | None
    ids: dict[str, pa.Array]
    statistics: InputStatistics
    weights: Floats  # 1 unless the rows were read for training, by a model that has a weight column


def extended_dataset(earlier: Dataset, new: NewRows, warnings: list[str]) -> Dataset:
    """The rows that have a target, with the levels and classes that they have."""
    assert new.truth is not None
    schema, rows = earlier.schema, np.flatnonzero(new.truth.present)

    def relisted(
        name: str, known: tuple[str, ...], codes: Array, limit: int
    ) -> tuple[tuple[str, ...], Array]:
        values, codes = respelled(pa.array([*known, *new.unseen[name]], pa.large_string()), codes)
        if len(values) > limit:
            raise KnnError(
                f"Column {quoted(name)} has {len(values):,} values; the limit is {limit:,}."
            )
        return tuple(values.to_pylist()), codes

    classes, values = schema.classes, new.truth.values[rows]
    labelled = Labelled(rows, Quantities(values), ())
    if classes:
        classes, values = relisted(str(schema.target), classes, values, limits.CLASSES)
        labelled = Labelled(rows, Labels(values, len(classes)), classes)
    if schema.row_weight:
        labelled = with_row_weights(labelled, new.weights[rows], warnings)

    points, features = new.points[labelled.rows], {one.name: one for one in schema.features}
    for one, codes in zip(schema.categories, points.codes.T, strict=True):
        levels, codes[:] = relisted(one.name, one.levels, codes, limits.LEVELS)
        features[one.name] = replace(one, levels=levels)
    schema = replace(schema, features=tuple(features.values()), classes=labelled.classes)
    ids = {name: new.ids[name].fill_null("") for name in earlier.ids if name in new.ids}
    return Dataset(schema, points, labelled.targets, labelled.rows, ids, len(new.points))
