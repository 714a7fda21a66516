"""What an audit found, row by row."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Array, Floats, Ints, Mask
from knncli.core.scores import Figures
from knncli.table.schema import Schema


@dataclass(frozen=True)
class Findings:
    """The arrays have one entry per audited row, which is every row that has a target."""

    schema: Schema
    metrics: Figures
    total: int  # rows read
    rows: Ints  # each audited row's position among them
    ids: dict[str, pa.Array]  # for all rows read
    flags: dict[str, Mask]  # by the issue's name
    outlier_score: Floats
    duplicate_of: Ints  # the copied row's number from 1, or 0
    labels: Array | None = None
    label_score: Floats | None = None  # NaN where a row has no target
    suggestion: Array | None = None
    drift: dict[str, tuple[float, float | None]] = field(
        default_factory=dict
    )  # gap, and its excess
    unseen: dict[str, list[str]] = field(default_factory=dict)  # each column's commonest

    def table(self) -> pa.Table:
        """One row per row read."""
        entry = np.full(self.total, -1)
        entry[self.rows] = np.arange(len(self.rows))
        audited = pa.array(entry, mask=entry < 0)
        suggested = pa.nulls(len(self.rows), pa.large_string())
        if self.suggestion is not None:
            suggested = pa.array(self.suggestion, mask=~self.flags["label"])
            suggested = (
                self.schema.labels.array.take(suggested) if self.schema.classes else suggested
            )
        scores = np.full(len(self.rows), np.nan) if self.label_score is None else self.label_score
        made = {
            "label_score": pa.array(scores, mask=np.isnan(scores)).take(audited),
            "outlier_score": pa.array(self.outlier_score).take(audited),
            "suggested_label": suggested.take(audited),
            "duplicate_of": pa.array(self.duplicate_of, mask=self.duplicate_of == 0).take(audited),
            "issues": self._issues().take(audited).fill_null("no_target"),
        }
        # An id whose name is taken is kept under another.
        ids = {
            f"input_{name}" if name in ("row", *made) else name: cells
            for name, cells in self.ids.items()
        }
        return pa.table({"row": pa.array(np.arange(self.total) + 1), **ids, **made})

    def _issues(self) -> pa.Array:
        names = list(self.flags)
        combination = sum(
            flags.astype(np.intp) << bit for bit, flags in enumerate(self.flags.values())
        )
        spellings = [
            ";".join(name for bit, name in enumerate(names) if bits >> bit & 1)
            for bits in range(1 << len(names))
        ]
        return pa.array(spellings).take(combination)
