from dataclasses import dataclass

from knncli.cli.common import Reporting
from knncli.cli.declare import Data, ModelPath
from knncli.options import Reading, option
from knncli.parsers import whole_number


@dataclass(frozen=True)
class Options:
    heading = "Row"

    row: int = option(
        "The row of DATA to explain, from 1. Default: 1.", "N", whole_number(1), default=1
    )


def explain(
    model: ModelPath, data: Data, own: Options, reading: Reading, common: Reporting
) -> None:
    """Show why a row got its prediction.

    Example: `knncli explain model.npz new.csv --row 3`
    """
    from knncli.commands.explain import explain
    from knncli.files.model.file import load
    from knncli.report.explain import explanation_json, show_explanation

    with common.running(data, reading, model) as context:
        result = explain(context, load(model), own.row)
    common.report(context, lambda: explanation_json(result), lambda: show_explanation(result))
