"""Thresholds and coverage, as the options ask for them."""

from dataclasses import replace

import pyarrow as pa

from knncli.core.predict.conformal import Intervals, Sets, fewest_rows
from knncli.core.predict.threshold import Threshold, choose_threshold
from knncli.core.selection.unseen import Unseen
from knncli.errors import KnnError, UsageError, did_you_mean, listed, quoted
from knncli.model import Model
from knncli.options import Decisions, Goal
from knncli.table.names import tidy
from knncli.table.schema import Schema

Bounds = Intervals | Sets


def class_code(schema: Schema, label: str, flag: str) -> int:
    if not schema.classes:
        raise UsageError(f"{flag} needs a classification model, and this one is for regression.")
    if (
        code := int(
            schema.labels.codes(pa.array([tidy(label)], pa.large_string()), schema.value_format)[0]
        )
    ) < 0:
        hint = did_you_mean(label, schema.classes) or f" The classes are {listed(schema.classes)}."
        raise UsageError(f"{flag} names {quoted(label)}, which is not a class.{hint}")
    return code


def decided(model: Model, decisions: Decisions, warnings: list[str]) -> tuple[Model, Bounds | None]:
    """The model under any threshold that was given, and the bounds for any coverage."""
    if decisions.threshold:
        label, probability = decisions.threshold
        model = replace(
            model, threshold=Threshold(class_code(model.schema, label, "--threshold"), probability)
        )
    if (coverage := decisions.coverage) is None:
        return model, None
    if not model.classes:
        return model, Intervals.of(model.calibration, coverage)
    sets = Sets.of(model.calibration, len(model.classes), coverage)
    if len(sets.too_rare):
        names = listed(model.classes[code] for code in sets.too_rare)
        warnings.append(
            f"With under {fewest_rows(coverage):,} rows to calibrate on, these classes may be "
            f"covered less often than asked: {names}."
        )
    return model, sets


def with_goal(model: Model, goal: Goal, label: int, unseen: Unseen) -> Model:
    assert goal.given is not None
    figure, (name, wanted) = goal.figure, goal.given
    found = choose_threshold(label, unseen.focus, unseen.truth == label, figure, wanted)
    if not isinstance(found, Threshold):
        raise KnnError(
            f"No threshold gives {quoted(name)} a {figure} of {wanted:g} on unseen rows, short of "
            f"predicting it for every row. The most is {found:.3f}. Ask for less, or try a "
            "larger -k or --tune."
        )
    return replace(model, threshold=found)
