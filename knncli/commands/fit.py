"""Read a training table and save a model."""

from knncli.commands.shared.context import Context
from knncli.commands.shared.new_rows import read_new_rows
from knncli.commands.shared.training import (
    objective_of,
    open_model,
    planned_settings,
    save,
    tuned_model,
)
from knncli.core.selection.tuning import Tuner
from knncli.errors import KnnError, UsageError, quoted
from knncli.files.model.file import load
from knncli.model import Model, usable
from knncli.options import Columns, Selection
from knncli.settings import Grid
from knncli.table.extend import extended_dataset
from knncli.table.infer.labels import warn_of_unlabelled
from knncli.table.names import folded


def fit(context: Context, columns: Columns, grid: Grid, selection: Selection, path: str) -> Model:
    settings = planned_settings(context, columns, grid)
    if len(settings) > 1 and not selection.tune:
        raise UsageError(
            "fit takes one value of each setting. To compare several, use cv or --tune."
        )
    if not selection.tune and (selection.select or selection.group or selection.time):
        raise UsageError(
            "--select, --group and --time steer tuning, so fit needs --tune with them."
        )
    with open_model(context, path) as output:
        data = context.dataset(columns, selection)
        if selection.tune:
            data, _ = usable(data, settings)
            tuner = Tuner(
                grid, settings[0].task, objective_of(selection.select, data), selection.seed
            )
            model = tuned_model(context, data, tuner, selection)
        else:
            model = Model.fit(data, settings[0])
        save(context, model, output)
    return model


def refit(
    context: Context,
    earlier_path: str,
    columns: Columns,
    grid: Grid,
    selection: Selection,
    path: str,
) -> Model:
    """New training rows, under an earlier model's columns, settings and learned metric."""
    own = Columns(columns.target, columns.task), Grid(), Selection(seed=selection.seed)
    if (columns, grid, selection) != own:
        raise UsageError(
            "With --from, the model decides the columns and settings. Drop those options."
        )
    with open_model(context, path) as output:
        earlier = load(earlier_path)
        target, task = str(earlier.schema.target), earlier.settings.task
        if folded(columns.target or target) != folded(target) or columns.task not in (None, task):
            raise UsageError(f"{earlier_path} is for {task} of {quoted(target)}.")
        new = read_new_rows(context, earlier, needs_target=True)
        if new.truth is None:
            raise KnnError(f"No row has a value in the target column {quoted(target)}.")
        data = extended_dataset(earlier.data, new)
        warn_of_unlabelled(data.rows_read - len(data), target, context.warnings)
        context.warnings.extend(earlier.warnings(new.statistics))
        model = earlier.refitted(data)
        save(context, model, output)
    return model
