"""What the commands that save a model have in common."""

from knncli.commands.shared.context import Context
from knncli.errors import UsageError
from knncli.files.atomic import Output, is_stdout
from knncli.files.model.file import write_model
from knncli.model import Model
from knncli.options import Columns
from knncli.settings import Grid, Settings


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


def save(model: Model, output: Output) -> None:
    with output.writing() as stream:
        write_model(model, stream)
    output.commit()
