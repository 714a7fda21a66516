from dataclasses import dataclass

from knncli.cli.common import Reporting
from knncli.cli.declare import Data
from knncli.options import Columns, Reading, option, seed_option, switch
from knncli.settings import Grid


@dataclass(frozen=True)
class Options:
    heading = "Model"

    output: str = option(
        "The model file. Default: model.npz.", "FILE", default="model.npz", short="-o"
    )
    tune: bool = switch("Choose the settings not given, and learn which columns matter.")
    seed: int = seed_option()


def fit(
    data: Data, own: Options, columns: Columns, grid: Grid, reading: Reading, common: Reporting
) -> None:
    """Store a training table and its settings as a model.

    Example: `knncli fit train.csv -t species -o model.npz`
    """
    from knncli.commands.fit import fit
    from knncli.report.model import model_json, show_model

    with common.running(data, reading) as context:
        fitted = fit(context, columns, grid, own.output, own.seed if own.tune else None)
    if common.json or not common.quiet:
        common.report(
            context,
            lambda: model_json(fitted.model, fitted.tuned),
            lambda: show_model(fitted.model, f"Saved {own.output}", fitted.tuned),
        )
