import sys
from functools import partial

from knncli.cli.common import Common, enforce
from knncli.cli.declare import ModelPath, OptionalData
from knncli.errors import counted
from knncli.options import Cluster, Decisions, Extras, Gates, Monitoring, Reading, Reports, Writing


def predict(
    model: ModelPath,
    data: OptionalData,
    writing: Writing,
    extras: Extras,
    decisions: Decisions,
    reports: Reports,
    gates: Gates,
    monitoring: Monitoring,
    reading: Reading,
    cluster: Cluster,
    common: Common,
) -> None:
    """Score rows, and write one output row for each.

    Reads standard input without DATA, and writes CSV to standard output without -o.
    The gates are rows, missing, unseen, out_of_range, errors, drift and stuck.

    Example: `cat new.csv | knncli predict model.npz --proba > scored.csv`
    """
    from knncli.commands.predict import predict
    from knncli.files.model.file import load
    from knncli.report.documents import Document, open_reports
    from knncli.report.pictures.drift import draw_drift
    from knncli.report.predict import show_prediction

    rows_on_screen = not writing.output and sys.stdout.isatty()
    with (
        common.running(data or [], reading, model, show_progress=not rows_on_screen) as context,
        open_reports(reports.report, context) as publish,
    ):
        result = predict(
            context, load(model), extras, decisions, writing, gates, monitoring, cluster.scheduler
        )
        drawing = partial(draw_drift, drift=result.drift, schema=result.model.schema)
        publish(Document("predict", result.gates, partial(show_prediction, result=result), drawing))
    enforce(result.gates)
    common.note_written(counted(result.statistics.rows, "row"), writing.output)
