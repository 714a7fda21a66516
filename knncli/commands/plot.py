"""Lay the training rows, new rows and decision regions out on a plane."""

from dataclasses import dataclass

import numpy as np

from knncli.commands.shared.context import Context
from knncli.commands.shared.new_rows import read_new_rows
from knncli.core.arrays import Array, Floats, Ints, spread_sample
from knncli.core.diagnostics.plane import Plane, Regions, column_plane, principal_plane, regions
from knncli.core.predict.targets import Labels
from knncli.core.selection.folds import stratified_sample
from knncli.errors import UsageError, did_you_mean, quoted
from knncli.model import Model
from knncli.table.names import match_names
from knncli.table.schema import VECTOR, Feature

MOST_TRAINING_ROWS = 5000
MOST_NEW_ROWS = 500


@dataclass(frozen=True)
class Scene:
    model: Model
    columns: list[Feature] | None  # None for principal components
    plane: Plane
    training: Floats  # (rows, 2)
    targets: Array
    new: Floats  # (rows, 2)
    predictions: Array
    wrong: Array | None
    new_total: int
    regions: Regions


def scene(context: Context, model: Model, names: tuple[str, ...]) -> Scene:
    data, columns = model.data, _chosen(model, names)
    shown = _training_sample(model)
    points = data.points[shown]
    if columns:
        plane = column_plane(
            model.pipeline, [model.schema.measured.index(one) for one in columns], model.profile
        )
    else:
        plane = principal_plane(model.predictor, points)

    rows = read_new_rows(context, model) if context.sources else None
    total = len(rows.points) if rows else 0
    picked = spread_sample(total, MOST_NEW_ROWS)
    new = rows.points[picked] if rows else points[:0]
    predictions = model.predictor.predict(new).values
    wrong = None
    if rows and rows.truth and model.classes:
        wrong = rows.truth.present[picked] & (rows.truth.values[picked] != predictions)
    training, placed = plane.locate(points), plane.locate(new)
    shading = regions(plane, training, data.targets[shown], placed, model.settings, model.threshold)
    return Scene(
        model,
        columns,
        plane,
        training,
        data.targets.values[shown],
        placed,
        predictions,
        wrong,
        total,
        shading,
    )


def _training_sample(model: Model) -> Ints:
    """In proportion to the classes, with at least one row of each of a legible number."""
    targets = model.data.targets
    rows = stratified_sample(targets, MOST_TRAINING_ROWS, 0)
    if isinstance(targets, Labels) and targets.class_count <= 100:
        rows = np.union1d(rows, np.unique(targets.values, return_index=True)[1])
    return rows


def _chosen(model: Model, names: tuple[str, ...]) -> list[Feature] | None:
    schema = model.schema
    if not names:
        return list(schema.features) if len(schema.features) == len(schema.numeric) == 2 else None
    if len(set(names)) != 2 or len(names) != 2:
        raise UsageError("--columns takes two different columns, such as --columns A,B.")
    found, by_name = match_names(names, schema.names()), {one.name: one for one in schema.features}
    for name in names:
        if name not in found:
            raise UsageError(
                f"The model has no feature {quoted(name)}.{did_you_mean(name, by_name)}"
            )
    if vectors := set(found.values()) & set(schema.names(VECTOR)):
        raise UsageError(
            f"{quoted(min(vectors))} is a vector, so it cannot be an axis. Drop --columns."
        )
    return [by_name[found[name]] for name in names]
