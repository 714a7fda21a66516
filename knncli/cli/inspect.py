from knncli.cli.common import Reporting
from knncli.cli.declare import ModelPath
from knncli.options import Reading


def inspect(model: ModelPath, common: Reporting) -> None:
    """Show a model's settings, columns and classes.

    Example: `knncli inspect model.npz --json`
    """
    from knncli.files.model.file import load
    from knncli.report.model import model_json, show_model

    with common.running(None, Reading(), model) as context:
        loaded = load(model)
    common.report(context, lambda: model_json(loaded), lambda page: show_model(page, loaded, model))
