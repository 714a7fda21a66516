"""What the commands that save a model have in common."""

import os
import shlex
from contextlib import AbstractContextManager
from dataclasses import replace

from knncli.commands.shared.context import Context
from knncli.core.search.searcher import require_rows
from knncli.core.selection.scores import CLASS_METRICS, Objective, Tested, metric_names
from knncli.core.selection.tuning import Tuner
from knncli.core.selection.unseen import Unseen
from knncli.errors import UsageError, did_you_mean, listed, quoted
from knncli.files.atomic import Output, is_stdout, open_output
from knncli.files.model.file import write_model
from knncli.files.permissions import mode_as_private_as
from knncli.model import Model, Tuning
from knncli.options import Columns, Selection
from knncli.settings import Grid, Settings
from knncli.table.dataset import Dataset
from knncli.table.monitoring import far_value_warnings
from knncli.table.names import tidy

MUCH_WORSE = 0.2  # more error, as a share


def planned_settings(context: Context, columns: Columns, grid: Grid) -> list[Settings]:
    """Check the options, before any data is read."""
    if not columns.target:
        raise UsageError("Name the column to predict with -t/--target.")
    if grid.p is not None and "minkowski" not in grid.metric:
        context.warnings.append("-p has no effect, because the metric is not minkowski.")
    if grid.temperature is not None and "softmax" not in grid.weights:
        context.warnings.append("--temperature has no effect, because the weights are not softmax.")
    if grid.metric == ("haversine",) and set(grid.scale) - {"none"}:
        raise UsageError("The haversine metric gives kilometres, so it takes no --scale.")
    return grid.settings(columns.task or Settings.task)


def objective_of(select: str | None, data: Dataset) -> Objective:
    metrics = metric_names(data.targets)
    labels = {
        f"{name}:{label}": code
        for code, label in enumerate(data.schema.classes)
        for name in CLASS_METRICS
    }
    if (name := tidy(select or metrics[0])) not in metrics and name not in labels:
        by_class = f", or a class's figure such as {quoted(next(iter(labels)))}" if labels else ""
        raise UsageError(
            f"--select must be one of {listed(metrics, 10)}{by_class}, not {quoted(name)}."
            + did_you_mean(name, [*metrics, *labels])
        )
    return Objective(name, labels.get(name))


def tuned_model(
    context: Context, data: Dataset, tuner: Tuner, selection: Selection
) -> tuple[Model, Unseen]:
    require_rows(max(tuner.grid.k, default=1), len(data))
    tuned = tuner.tune(data.problem, context.stage("Tuning"))
    model, time = Model.fit(data, tuned.settings, tuned.pipeline), data.time
    if tuned.latest and tuned.date_column is not None:
        time = data.schema.numeric[tuned.date_column].name
        if _is_much_worse(tuned.latest, tuned.tested, tuner.objective):
            context.warnings.append(
                f"The model is much worse on the latest rows by {quoted(time)} than on random "
                "ones. If it is to predict the future, expect that score, and tune with "
                f"--time {shlex.quote(time)}."
            )
    shares = data.schema.by_feature(tuned.importance)
    return replace(
        model,
        tuning=Tuning(tuner.objective.name, tuned.tested, selection.group, time, tuned.latest),
        tested_importance={name: shares[name] for name in model.schema.names()},
        held_out=tuned.unseen.calibration,
    ), tuned.unseen


def _is_much_worse(latest: Tested, usual: Tested, objective: Objective) -> bool:
    later, earlier = (objective.shortfall_of(one.metrics) for one in (latest, usual))
    is_share = "accuracy" in usual.metrics
    chance = 2 * (later * (abs(1 - later) if is_share else later / 2) / latest.rows) ** 0.5
    return bool(later - earlier > max(MUCH_WORSE * earlier, chance))


def open_model(context: Context, path: str) -> AbstractContextManager[Output]:
    """A model holds its training rows, so a new file is as private as theirs."""
    if is_stdout(path) and os.isatty(1):
        raise UsageError("A model is not text. Write it to a file with -o, or to a pipe.")
    sources = [source.path for source in context.sources]
    return open_output(path, context.inputs, mode_as_private_as(sources, path))


def warn_of_far_values(model: Model, warnings: list[str]) -> None:
    if model.settings.scale == "trimmed":
        warnings.extend(far_value_warnings(model.data, model.profile))


def save(model: Model, output: Output) -> None:
    with output.writing() as stream:
        write_model(model, stream)
    output.commit()
