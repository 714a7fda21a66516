"""The picture of an audit: the spread of the rows' scores, and any drift."""

from typing import TYPE_CHECKING

import numpy as np

from knncli.commands.audit.findings import Findings
from knncli.core.diagnostics.label_issues import LabelIssues
from knncli.core.diagnostics.outliers import Outliers
from knncli.report.pictures.drift import draw_column, drifted, panels_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw_findings(figure: Figure, findings: Findings) -> None:
    checks = {"label_score": findings.get(LabelIssues), "outlier_score": findings.get(Outliers)}
    drawn = {name: check for name, check in checks.items() if check}
    columns = drifted(findings.drift, findings.rows.schema) if findings.drift else []
    panels = panels_of(figure, len(drawn) + len(columns))
    for axes, (name, check) in zip(panels, drawn.items(), strict=False):
        scores = np.minimum(
            check.scores, 1 if name == "label_score" and findings.rows.schema.classes else 20
        )
        parts = [scores[flags & ~np.isnan(scores)] for flags in (~check.flags, check.flags)]
        axes.hist(
            parts,
            40,
            range=(0, max(np.nanmax(scores), 1)),
            stacked=True,
            log=True,
            color=["C0", "C3"],
            label=["passed", "flagged"],
        )
        axes.set(title=name, ylabel="rows")
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.tick_params(which="minor", labelleft=False)
        axes.legend()
    for axes, column in zip(panels[len(drawn) :], columns, strict=True):
        assert findings.drift is not None
        draw_column(axes, findings.drift, findings.rows.schema, column)
