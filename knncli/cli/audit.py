from dataclasses import dataclass

from knncli.cli.common import Reporting
from knncli.cli.declare import Data
from knncli.options import Columns, Gates, Reading, Writing, option


@dataclass(frozen=True)
class Options:
    heading = "Model"

    against: str | None = option(
        "Compare DATA with this model's training rows.", "MODEL", default=None
    )


def audit(
    data: Data,
    own: Options,
    columns: Columns,
    writing: Writing,
    gates: Gates,
    reading: Reading,
    common: Reporting,
) -> None:
    """Find bad rows in a table, or compare a new batch with a model's training rows.

    The gates are rows, label_issues, duplicates, conflicts, outliers and missing.
    With --against they are rows, leakage, drift, novel, unseen and missing.

    Example: `knncli audit train.csv -t species --max label_issues=0.02 -o findings.csv`
    """
    from knncli.commands.audit import audit
    from knncli.report.audit import audit_json, show_audit

    with common.running(data, reading, own.against) as context:
        result = audit(context, columns, own.against, writing, gates)
    common.report(context, lambda: audit_json(result), lambda: show_audit(result), result.gates)
