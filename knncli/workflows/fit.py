"""Read a training table and save a model."""

from dataclasses import dataclass

from knncli.core.predictor import require_rows
from knncli.core.tuning import Tuned, tune
from knncli.errors import UsageError
from knncli.files.atomic import Output, is_stdout, open_output
from knncli.files.model_file import write_model
from knncli.model import Model, check_metric, profiled
from knncli.options import Columns
from knncli.settings import Grid, Settings
from knncli.table.dataset import Dataset
from knncli.workflows.run import Run, require_target


@dataclass(frozen=True)
class Fitted:
    model: Model
    tuned: Tuned | None = None


def fit(run: Run, columns: Columns, grid: Grid, path: str, tuning_seed: int | None) -> Fitted:
    """With a seed, tune whatever `grid` leaves open."""
    settings = planned_settings(run, columns, grid, path)
    if len(settings) > 1 and tuning_seed is None:
        raise UsageError(
            "fit takes one value of each setting. To compare several, use cv or --tune."
        )
    with open_output(path, run.inputs) as output:
        data, _ = run.dataset(columns)
        if tuning_seed is None:
            fitted = Fitted(Model.fit(data, settings[0]))
        else:
            fitted = _tuned(run, data, grid, settings, tuning_seed)
        save(fitted.model, output)
    return fitted


def planned_settings(
    run: Run, columns: Columns, grid: Grid, model_path: str | None
) -> list[Settings]:
    """Check the options that fit and cv share, before any data is read."""
    require_target(columns)
    if model_path and is_stdout(model_path):
        raise UsageError("The report goes to standard output, so -o needs a file for the model.")
    if grid.p is not None and "minkowski" not in grid.metric:
        run.warnings.append("-p has no effect, because the metric is not minkowski.")
    return grid.settings(columns.task or Settings.task)


def usable(data: Dataset, settings: list[Settings]) -> Dataset:
    """The columns that any of the settings would use, which must suit them all."""
    unscaled = any(one.scale == "none" for one in settings)
    data, _ = profiled(data, "none" if unscaled else settings[0].scale)
    for one in settings:
        check_metric(data.schema, one)
    return data


def save(model: Model, output: Output) -> None:
    with output.writing() as stream:
        write_model(model, stream)
    output.commit()


def _tuned(run: Run, data: Dataset, grid: Grid, given: list[Settings], seed: int) -> Fitted:
    require_rows(max(grid.k, default=1), len(data))
    data = usable(data, given)
    if grid.scale and "none" in grid.scale and len(set(grid.scale)) > 1:
        data, _ = profiled(data, "range")  # whichever wins must see the same columns
    tuned = tune(data.points, data.targets, grid, given[0].task, seed, run.stage("Tuning"))
    return Fitted(Model.fit(data, tuned.settings, tuned.emphasis), tuned)
