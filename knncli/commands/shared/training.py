"""What the commands that save a model have in common."""

from contextlib import AbstractContextManager

from knncli.commands.shared.context import Context
from knncli.errors import UsageError
from knncli.files.atomic import Output, is_stdout, open_output
from knncli.files.model.file import write_model
from knncli.files.permissions import mode_as_private_as
from knncli.model import Model
from knncli.options import Columns
from knncli.settings import Grid, Settings
from knncli.table.monitoring import far_value_warnings


def planned_settings(
    context: Context, columns: Columns, grid: Grid, model_path: str | None
) -> list[Settings]:
    """Check the options, before any data is read."""
    if not columns.target:
        raise UsageError("Name the column to predict with -t/--target.")
    if model_path and is_stdout(model_path):
        raise UsageError("The report goes to standard output, so -o needs a file for the model.")
    if grid.p is not None and "minkowski" not in grid.metric:
        context.warnings.append("-p has no effect, because the metric is not minkowski.")
    return grid.settings(columns.task or Settings.task)


def open_model(context: Context, path: str) -> AbstractContextManager[Output]:
    """A model holds its training rows, so a new file is as private as theirs."""
    sources = [source.path for source in context.sources]
    return open_output(path, context.inputs, mode_as_private_as(sources, path))


def save(context: Context, model: Model, output: Output) -> None:
    if model.settings.scale == "trimmed":
        context.warnings.extend(far_value_warnings(model.data, model.profile))
    with output.writing() as stream:
        write_model(model, stream)
    output.commit()
