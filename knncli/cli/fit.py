from dataclasses import dataclass

from knncli.cli.common import Reporting
from knncli.cli.declare import Data
from knncli.errors import UsageError
from knncli.options import Columns, Goal, Reading, Selection, option
from knncli.settings import Grid


@dataclass(frozen=True)
class Options:
    heading = "Model"

    output: str = option(
        "The model file, or - for standard output. Default: model.npz.",
        "FILE",
        default="model.npz",
        short="-o",
    )
    from_: str | None = option(
        "Keep this model's columns, settings and learned metric, with DATA as the training rows.",
        "MODEL",
        default=None,
    )


def fit(
    data: Data,
    own: Options,
    columns: Columns,
    grid: Grid,
    selection: Selection,
    goal: Goal,
    reading: Reading,
    common: Reporting,
) -> None:
    """Store a training table and its settings as a model.

    Example: `knncli fit train.csv -t species -o model.npz`
    """
    from knncli.commands.fit import fit, refit
    from knncli.files.atomic import is_stdout
    from knncli.report.model import model_json, show_fitted

    if (is_piped := is_stdout(own.output)) and common.json:
        raise UsageError("The model goes to standard output, so --json cannot. Use inspect.")
    with common.running(data, reading) as context:
        if own.from_:
            model = refit(context, own.from_, columns, grid, selection, goal, own.output)
        else:
            model = fit(context, columns, grid, selection, goal, own.output)
    if common.json or not (common.quiet or is_piped):
        common.report(
            context, lambda: model_json(model), lambda page: show_fitted(page, model, own.output)
        )
