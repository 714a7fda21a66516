"""Read a training table and save a model."""

from dataclasses import replace

from knncli.commands.shared.context import Context
from knncli.commands.shared.decisions import class_code, with_goal
from knncli.commands.shared.leaks import warn_of_leaks
from knncli.commands.shared.new_rows import read_new_rows
from knncli.commands.shared.training import (
    objective_of,
    open_model,
    planned_settings,
    save,
    tuned_model,
    warn_of_far_values,
)
from knncli.core.selection.tuning import Tuner
from knncli.errors import KnnError, UsageError, quoted
from knncli.files.model.file import load
from knncli.model import Model, usable
from knncli.options import Columns, Goal, Selection
from knncli.settings import Grid, Settings
from knncli.table.dataset import Dataset
from knncli.table.extend import extended_dataset
from knncli.table.infer.labels import warn_of_unlabelled
from knncli.table.names import folded

GRADED_K = 50


def fit(
    context: Context, columns: Columns, grid: Grid, selection: Selection, goal: Goal, path: str
) -> Model:
    settings = check_options(context, columns, grid, selection)
    with open_model(context, path) as output:
        model = fitted_model(
            context, context.dataset(columns, selection), settings, grid, selection, goal
        )
        save(model, output)
    return model


def check_options(
    context: Context, columns: Columns, grid: Grid, selection: Selection
) -> list[Settings]:
    settings = planned_settings(context, columns, grid)
    if len(settings) > 1 and not selection.tune:
        raise UsageError(
            "fit takes one value of each setting. To compare several, use cv or --tune."
        )
    if not selection.tune and (selection.select or selection.group or selection.time):
        raise UsageError(
            "--select, --group and --time steer tuning, so fit needs --tune with them."
        )
    return settings


def fitted_model(
    context: Context,
    data: Dataset,
    settings: list[Settings],
    grid: Grid,
    selection: Selection,
    goal: Goal,
) -> Model:
    warn_of_leaks(data, context.warnings)
    label = class_code(data.schema, goal.given[0], f"--{goal.figure}") if goal.given else None
    if selection.tune:
        data, _ = usable(data, settings)
        # A threshold needs rows to be ranked well, which accuracy hardly rewards.
        objective = objective_of(selection.select or ("roc_auc" if goal.given else None), data)
        tuner = Tuner(grid, settings[0].task, objective, selection.seed, label)
        model, unseen = tuned_model(context, data, tuner, selection)
    else:
        chosen = _graded(settings[0], grid, len(data)) if goal.given else settings[0]
        model, unseen = Model.fit(data, chosen), None
    if label is not None:
        model = with_goal(model, goal, label, unseen or model.unseen(label))
    warn_of_far_values(model, context.warnings)
    return model


def _graded(settings: Settings, grid: Grid, rows: int) -> Settings:
    """Five equal votes give only six probabilities, which are too few to set a threshold among."""
    k = settings.k if grid.k else max(min(GRADED_K, rows // 4), 1)
    return replace(settings, k=k, weights=settings.weights if grid.weights else "distance")


def refit(
    context: Context,
    earlier_path: str,
    columns: Columns,
    grid: Grid,
    selection: Selection,
    goal: Goal,
    path: str,
) -> Model:
    """New training rows, under an earlier model's columns, settings and learned metric."""
    own = Columns(columns.target, columns.task), Grid(), Selection(seed=selection.seed), Goal()
    if (columns, grid, selection, goal) != own:
        raise UsageError(
            "With --from, the model decides the columns and settings. Drop those options."
        )
    with open_model(context, path) as output:
        earlier = load(earlier_path)
        target, task = str(earlier.schema.target), earlier.settings.task
        if folded(columns.target or target) != folded(target) or columns.task not in (None, task):
            raise UsageError(f"{earlier_path} is for {task} of {quoted(target)}.")
        new = read_new_rows(context, earlier, for_training=True)
        if new.truth is None:
            raise KnnError(f"No row has a value in the target column {quoted(target)}.")
        warn_of_unlabelled(int((~new.truth.present).sum()), target, context.warnings)
        data = extended_dataset(earlier.data, new, context.warnings)
        context.warnings.extend(earlier.warnings(new.statistics))
        model = earlier.refitted(data)
        warn_of_far_values(model, context.warnings)
        save(model, output)
    return model
