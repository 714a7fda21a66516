"""An audit's findings as a table, with a row for each row that was read."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli.commands.audit import baseline
from knncli.commands.audit.findings import Findings
from knncli.core.arrays import Mask
from knncli.core.diagnostics.bad_cells import BadCells
from knncli.core.diagnostics.label_issues import LabelIssues
from knncli.core.diagnostics.outliers import Outliers
from knncli.core.diagnostics.repeats import Repeats


def findings_table(findings: Findings, *, has_baseline: bool) -> pa.Table:
    rows = findings.rows
    assert findings.fingerprints is not None
    made = {
        "label_score": pa.nulls(len(rows), pa.float64()),
        "outlier_score": pa.nulls(len(rows), pa.float64()),
        "suggested_label": pa.nulls(len(rows), pa.large_string()),
        "duplicate_of": _originals(findings),
        "issues": _issues(findings, findings.is_new),
        "column": _columns(findings),
        baseline.COLUMN: baseline.spelled(findings.fingerprints),
    }
    if has_baseline:
        made["accepted"] = _issues(findings, ~findings.is_new)
    if labels := findings.get(LabelIssues):
        made["label_score"] = pa.array(labels.scores, mask=np.isnan(labels.scores))
        suggested = pa.array(labels.suggested, mask=~labels.flags)
        classes = rows.schema.labels.array
        made["suggested_label"] = classes.take(suggested) if len(classes) else suggested
    if outliers := findings.get(Outliers):
        made["outlier_score"] = pa.array(outliers.scores)

    entry = np.full(rows.total, -1)
    entry[rows.positions] = np.arange(len(rows))
    made = {name: cells.take(pa.array(entry, mask=entry < 0)) for name, cells in made.items()}
    made["issues"] = made["issues"].fill_null("no_target")
    # An id whose name is taken is kept under another.
    ids = {
        f"input_{name}" if name in ("row", *made) else name: cells
        for name, cells in rows.ids.items()
    }
    return pa.table({"row": pa.array(np.arange(rows.total) + 1), **ids, **made})


def _issues(findings: Findings, listed: Mask) -> pa.Array:
    checks, combination = findings.row_checks, np.zeros(len(findings.rows), np.intp)
    for bit, check in enumerate(checks):
        combination |= (check.flags & listed).astype(np.intp) << bit
    spellings = [
        ";".join(check.issue for bit, check in enumerate(checks) if bits >> bit & 1)
        for bits in range(1 << len(checks))
    ]
    return pa.array(spellings).take(combination)


def _originals(findings: Findings) -> pa.Array:
    """Of a row that repeats others in several ways, by its first issue."""
    originals = np.zeros(len(findings.rows), np.intp)
    for check in reversed(findings.row_checks):
        if isinstance(check, Repeats):
            originals = np.where(check.flags, check.originals + 1, originals)
    return pa.array(originals, mask=originals == 0)


def _columns(findings: Findings) -> pa.Array:
    """Those of a row's bad cells, or else the one that most sets it apart."""
    size, names = (
        len(findings.rows),
        pa.array([one.name for one in findings.rows.features], pa.string()),
    )
    apart = np.full(size, -1)
    if (outliers := findings.get(Outliers)) and findings.apart:
        apart[outliers.flags] = findings.apart.columns[:, 0]
    cells = names.take(pa.array(apart, mask=apart < 0))
    if bad := findings.get(BadCells):
        lists = pa.LargeListArray.from_arrays(
            bad.rows.searchsorted(np.arange(size + 1)), names.take(bad.columns)
        )
        cells = pc.if_else(bad.flags, pc.binary_join(lists, ";"), cells)
    return cells
