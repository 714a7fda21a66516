from functools import partial

from knncli.cli.common import Reporting
from knncli.cli.declare import Data
from knncli.options import Auditing, Columns, Gates, Reading, Reports, Writing


def audit(
    data: Data,
    own: Auditing,
    columns: Columns,
    writing: Writing,
    reports: Reports,
    gates: Gates,
    reading: Reading,
    common: Reporting,
) -> None:
    """Find bad rows in a table, or compare a new batch with a model's training rows.

    The gates are rows, bad_cells, label_issues, duplicates, near_duplicates, conflicts,
    duplicate_ids, outliers, missing and target_leaks. With --against they are rows, leakage,
    drift, novel, unseen, missing, bad_cells and duplicate_ids.

    Example: `knncli audit train.csv -t species --max label_issues=0.02 -o findings.csv`
    """
    from knncli.commands.audit import audit
    from knncli.report.audit import audit_json, show_audit
    from knncli.report.documents import Document, open_reports
    from knncli.report.pictures.findings import draw_findings

    with (
        common.running(data, reading, own.against, own.baseline) as context,
        open_reports(reports.report, context) as publish,
    ):
        result = audit(context, columns, own, writing, gates)
        show = partial(show_audit, result=result)
        publish(
            Document("audit", result.gates, show, partial(draw_findings, findings=result.findings))
        )
    common.report(context, lambda: audit_json(result), show, result.gates)
