"""Read the training table's target column."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli import limits
from knncli.core.arrays import Floats, Ints
from knncli.core.predict.targets import Labels, Quantities, Targets
from knncli.errors import KnnError, counted, listed, quoted
from knncli.table.encode import read_row_weights
from knncli.table.infer.kinds import Column
from knncli.table.parse.durations import read_durations
from knncli.table.parse.levels import MISSING, respelled, twins
from knncli.table.parse.numbers import is_marker, is_missing

MOST_OBVIOUS_CLASSES = 20  # more different numbers than this may be a quantity


@dataclass(frozen=True)
class Labelled:
    rows: Ints  # that have a target
    targets: Targets
    classes: tuple[str, ...]


def read_targets(
    column: Column, task: str | None, row_weight: str | None, warnings: list[str]
) -> Labelled:
    name = quoted(column.name)
    if not column.is_plain:
        raise KnnError(f"The target {name} holds lists or raw bytes.")
    if task == "regression":
        quantities = column.numbers(" Regression needs a number target.")
        rows = np.flatnonzero(~np.isnan(quantities))
        labelled = Labelled(rows, Quantities(quantities[rows]), ())
    else:
        labelled = _classes(column, task, warnings)
    if not len(labelled.rows):
        raise KnnError(f"No row has a value in the target column {name}.")
    warn_of_unlabelled(sum(map(len, column.batches)) - len(labelled.rows), column.name, warnings)
    if row_weight is None:
        return labelled
    has_target = np.zeros(sum(map(len, column.batches)), bool)
    has_target[labelled.rows] = True
    by_batch = np.split(has_target, np.cumsum([len(batch) for batch in column.batches]))
    weights = [
        read_row_weights(batch, row_weight, own)
        for batch, own in zip(column.batches, by_batch, strict=False)
    ]
    return with_row_weights(labelled, np.concatenate(weights)[labelled.rows], warnings)


def with_row_weights(labelled: Labelled, weights: Floats, warnings: list[str]) -> Labelled:
    """A row that weighs nothing would take a neighbour's place and say nothing, so it goes."""
    if not len(kept := np.flatnonzero(weights)):
        raise KnnError("Every row has a weight of 0.")
    if len(kept) < len(weights):
        warnings.append(f"Left out {counted(len(weights) - len(kept), 'row')} with a weight of 0.")
    # Only ratios matter, and sums of these cannot overflow.
    scaled = np.maximum(weights[kept] / weights.max(), 1e-100)
    targets, classes = replace(labelled.targets[kept], weights=scaled), labelled.classes
    if isinstance(targets, Labels):
        values, codes = respelled(pa.array(classes, pa.large_string()), targets.values)
        targets, classes = Labels(codes, len(values), weights=scaled), tuple(values.to_pylist())
    return Labelled(labelled.rows[kept], targets, classes)


def warn_of_unlabelled(rows: int, target: str, warnings: list[str]) -> None:
    if rows:
        warnings.append(f"Left out {counted(rows, 'row')} with no target in {quoted(target)}.")


def _classes(column: Column, task: str | None, warnings: list[str]) -> Labelled:
    name, (values, codes) = quoted(column.name), column.levels
    absent = is_missing(values) if column.number_share == 1 else is_marker(values, [MISSING])
    rows = np.flatnonzero(~absent[codes])
    if task is None and column.number_share > 0.5 and len(column.values) > MOST_OBVIOUS_CLASSES:
        numbers = read_durations(values, column.value_format)
        if (numbers[np.isfinite(numbers)] % 1).any() or len(rows) < 10 * len(column.values):
            raise KnnError(
                f"The target {name} looks like a quantity: it has {len(column.values):,} different "
                "numbers. Use --task regression, or --task classification if they are labels."
            )
    values, codes = respelled(values, codes[rows])
    if len(values) > limits.CLASSES:
        raise KnnError(
            f"The target {name} has {len(values):,} classes; the limit is {limits.CLASSES:,}. "
            "For a quantity, use --task regression."
        )
    classes = tuple(values.to_pylist())
    if markers := pc.filter(values, is_missing(values)).to_pylist():
        warnings.append(
            f"In {name}, {listed(markers)} is a class. If it means no target, use --na."
        )
    if alike := twins(classes):
        warnings.append(f"In {name}, the classes {listed(alike)} differ only in case or spelling.")
    if len(classes) == 1:
        warnings.append(f"{name} has only one class, so every prediction is {quoted(classes[0])}.")
    return Labelled(rows, Labels(codes, len(classes)), classes)
