"""Find bad rows in a table or a new batch, and write the findings."""

from contextlib import nullcontext
from dataclasses import dataclass

from knncli.commands.audit import against as batch_audit
from knncli.commands.audit import table as table_audit
from knncli.commands.audit.findings import Findings
from knncli.commands.shared.context import Context
from knncli.commands.shared.gates import Gate, check_names, judge
from knncli.errors import UsageError
from knncli.files.atomic import is_stdout
from knncli.files.model.file import load
from knncli.files.writer import open_table
from knncli.options import Columns, Gates, Writing


@dataclass(frozen=True)
class Audit:
    findings: Findings
    against: str | None
    gates: list[Gate]


def audit(
    context: Context, columns: Columns, against: str | None, writing: Writing, gates: Gates
) -> Audit:
    check_names(gates, ["rows", *(batch_audit.METRICS if against else table_audit.METRICS)])
    if writing.output and is_stdout(writing.output):
        raise UsageError("The report goes to standard output, so -o needs a file for the findings.")
    with open_table(writing, context.inputs) if writing.output else nullcontext() as writer:
        if against:
            findings = batch_audit.compare(context, load(against), columns)
        else:
            findings = table_audit.examine(context, columns)
        if writer:
            writer.write(writer.renderer.render(findings.table()))
            writer.finish(context.warnings)
            writer.output.commit()
    return Audit(findings, against, judge(gates, {"rows": len(findings.rows)} | findings.metrics))
