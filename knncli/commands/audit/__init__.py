"""Find bad rows in a table or a new batch, and write the findings."""

from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from knncli.commands.audit import against as batch_audit
from knncli.commands.audit import table as table_audit
from knncli.commands.audit.baseline import Baseline, fingerprints
from knncli.commands.audit.findings import Findings
from knncli.commands.audit.output import findings_table
from knncli.commands.audit.rows import Rows
from knncli.commands.shared.context import Context
from knncli.commands.shared.gates import Gate, check_names, judge
from knncli.commands.shared.monitoring import watched_columns
from knncli.commands.shared.new_rows import read_new_rows
from knncli.errors import UsageError
from knncli.files.atomic import is_stdout
from knncli.files.model.file import load
from knncli.files.writer import open_table
from knncli.options import Auditing, Columns, Gates, Selection, Writing


@dataclass(frozen=True)
class Audit:
    findings: Findings
    options: Auditing
    gates: list[Gate]


def audit(
    context: Context, columns: Columns, options: Auditing, writing: Writing, gates: Gates
) -> Audit:
    metrics = batch_audit.METRICS if options.against else table_audit.METRICS
    check_names(gates, ["rows", *metrics])
    if writing.output and is_stdout(writing.output):
        raise UsageError("The report goes to standard output, so -o needs a file for the findings.")
    with open_table(writing, context.inputs) if writing.output else nullcontext() as writer:
        baseline = Baseline.read(options.baseline) if options.baseline else None

        def start(rows: Rows, training: Rows | None) -> Findings:
            prints = fingerprints(rows) if baseline or writer else None
            is_new = np.ones(len(rows), bool)
            if baseline and prints is not None:
                is_new = baseline.is_new(prints)
                _warn_if_unrelated(baseline, bool(is_new.all()), context.warnings)
                # Accepted rows come first, so that of two copies the new one is the duplicate.
                order = np.argsort(is_new, stable=True)
                rows, is_new, prints = rows[order], is_new[order], prints[order]
            return Findings(
                rows, rows if training is None else training, dict.fromkeys(metrics), is_new, prints
            )

        if options.against:
            model = load(options.against)
            batch_audit.refuse_other_columns(model, columns)
            watched = watched_columns(model, columns.ignore)
            new = read_new_rows(context, model, columns.id)
            findings = start(Rows.of_new(model.schema, new), Rows.of(model.data))
            batch_audit.compare(context, findings, model, new, watched)
        else:
            data = context.dataset(columns, Selection())
            findings = start(Rows.of(data), None)
            table_audit.examine(context, findings, data)
        if len(findings.rows):
            findings.checks["duplicate_ids"] = findings.rows.duplicate_ids(bool(columns.id))
        if writer:
            writer.write(
                writer.renderer.render(findings_table(findings, has_baseline=bool(baseline)))
            )
            writer.finish(context.warnings)
            writer.output.commit()
    return Audit(findings, options, judge(gates, {"rows": len(findings.rows)} | findings.metrics))


def _warn_if_unrelated(baseline: Baseline, all_new: bool, warnings: list[str]) -> None:
    if all_new and len(baseline.fingerprints):
        warnings.append(
            f"No row is in the baseline {baseline.path}. Was it written for this table, with the "
            "same columns and options?"
        )
