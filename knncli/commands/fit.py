"""Read a training table and save a model."""

from dataclasses import dataclass

from knncli.commands.shared.context import Context
from knncli.commands.shared.training import open_model, planned_settings, save
from knncli.core.search.searcher import require_rows
from knncli.core.selection.tuning import Tuned, tune
from knncli.errors import UsageError
from knncli.model import Model, usable
from knncli.options import Columns
from knncli.settings import Grid


@dataclass(frozen=True)
class Fitted:
    model: Model
    tuned: Tuned | None = None


def fit(
    context: Context, columns: Columns, grid: Grid, path: str, tuning_seed: int | None
) -> Fitted:
    """With a seed, tune whatever `grid` leaves open."""
    settings = planned_settings(context, columns, grid, path)
    if len(settings) > 1 and tuning_seed is None:
        raise UsageError(
            "fit takes one value of each setting. To compare several, use cv or --tune."
        )
    with open_model(context, path) as output:
        data, _ = context.dataset(columns)
        if tuning_seed is None:
            fitted = Fitted(Model.fit(data, settings[0]))
        else:
            require_rows(max(grid.k, default=1), len(data))
            data, _ = usable(data, settings)
            advance = context.stage("Tuning")
            tuned = tune(data.points, data.targets, grid, settings[0].task, tuning_seed, advance)
            fitted = Fitted(Model.fit(data, tuned.settings, tuned.pipeline), tuned)
        save(context, fitted.model, output)
    return fitted
