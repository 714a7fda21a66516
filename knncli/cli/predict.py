import sys

from knncli.cli.common import Common, enforce
from knncli.cli.declare import ModelPath, OptionalData
from knncli.errors import counted
from knncli.options import Cluster, Decisions, Extras, Gates, Reading, Writing
from knncli.report.messages import on_terminal, say


def predict(
    model: ModelPath,
    data: OptionalData,
    writing: Writing,
    extras: Extras,
    decisions: Decisions,
    gates: Gates,
    reading: Reading,
    cluster: Cluster,
    common: Common,
) -> None:
    """Score rows, and write one output row for each.

    Reads standard input without DATA, and writes CSV to standard output without -o.
    The gates are rows, missing, unseen, out_of_range and errors.

    Example: `cat new.csv | knncli predict model.npz --proba > scored.csv`
    """
    from knncli.commands.predict import predict
    from knncli.files.model.file import load

    rows_on_screen = not writing.output and sys.stdout.isatty()
    with common.running(data or [], reading, model, show_progress=not rows_on_screen) as context:
        result = predict(context, load(model), extras, decisions, writing, gates, cluster.scheduler)
    enforce(result.gates)
    if writing.output and on_terminal() and not common.quiet:
        say("", f"Wrote {counted(result.rows, 'row')} to {writing.output}")
