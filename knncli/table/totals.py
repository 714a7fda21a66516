"""Refuse a last row that sums up the others, as under a spreadsheet."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from knncli.core.arrays import Floats
from knncli.errors import KnnError
from knncli.table.batch import Batch
from knncli.table.parse.numbers import number_columns

FEWEST_ROWS = 10  # above a row with no label; with fewer, a sum can match by chance
ROUNDING = 1e-3
_LABEL = re.compile(
    r"(^|[,;|\t])\W*(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal|合计|合計)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Run:
    """Of some rows of one file, by column. The first three leave out the last row."""

    sums: Floats
    counts: Floats
    largest: Floats
    last: Floats  # NaN where it has no number
    where: str
    is_labelled: bool

    def then(self, later: _Run) -> _Run:
        last = np.nan_to_num(self.last)
        return replace(
            later,
            sums=self.sums + last + later.sums,
            counts=self.counts + ~np.isnan(self.last) + later.counts,
            largest=np.maximum(np.maximum(self.largest, np.abs(last)), later.largest),
        )

    @np.errstate(all="ignore")
    def ends_in_totals(self) -> bool:
        filled = np.flatnonzero((np.abs(self.last) > 0) & (self.counts > 1))
        last, rest, rows, largest = (
            one[filled] for one in (self.last, self.sums, self.counts, self.largest)
        )
        is_sum = (np.abs(last - rest) <= ROUNDING * np.abs(rest)) & (np.abs(last) > largest)
        if self.is_labelled or not is_sum.any():
            return bool(is_sum.any())
        # The rest of such a row is averages and ratios, which look like any other value.
        stands_out = is_sum & (np.abs(last) > 2 * largest) & (rows >= FEWEST_ROWS)
        is_ordinary = np.abs(last) <= largest
        is_summary = is_sum | np.isclose(last, rest / rows, rtol=10 * ROUNDING, atol=0)
        return bool(stands_out.any() and (is_sum | is_ordinary).all() and is_summary.mean() >= 0.5)


Sums = list[tuple[_Run | None, bool]]  # for each file in a batch: its rows, and whether it ends


@dataclass(frozen=True)
class Totals:
    """Any process can take a batch's `sums`. They are then `checked` in order."""

    numbers: Sequence[str]
    skipped: int  # the --skip-footer that was given

    def sums(self, batch: Batch) -> Sums:
        if not len(batch):
            return [(None, batch.final_position is not None)]
        columns = number_columns(batch, [name for name in self.numbers if batch.has(name)])
        if not -1e300 < columns.min(initial=0) <= columns.max(initial=0) < 1e300:  # gaps, or words
            columns = np.where(np.abs(columns) < 1e300, columns, np.nan)
        return [
            (_run(batch, columns[:, rows], rows.stop - 1), batch.ends_file(rows.stop - 1))
            for rows in batch.file_spans
        ]

    def checked(self, so_far: _Run | None, sums: Sums) -> _Run | None:
        for run, is_end in sums:
            so_far = so_far.then(run) if so_far and run else so_far or run
            if is_end and so_far and so_far.ends_in_totals():
                raise KnnError(
                    f"{so_far.where}: this row holds the totals of the others. "
                    f"Use --skip-footer {self.skipped + 1} to leave it out."
                )
            so_far = None if is_end else so_far
        return so_far

    def passed_on(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        so_far = None
        for batch in batches:
            so_far = self.checked(so_far, self.sums(batch))
            yield batch


def _run(batch: Batch, columns: Floats, last_row: int) -> _Run:
    others = columns[:, :-1]
    sums, counts = others.sum(axis=1), np.full(len(others), float(others.shape[1]))
    for column in np.flatnonzero(np.isnan(sums)):
        values = others[column][~np.isnan(others[column])]
        sums[column], counts[column] = values.sum(), len(values)
    largest = np.maximum(
        np.fmax.reduce(others, axis=1, initial=0), -np.fmin.reduce(others, axis=1, initial=0)
    )
    last = columns[:, -1].copy()
    # Only a row that is the largest in some column can be a total, so few need their label read.
    is_labelled = bool((np.abs(last) > largest).any() and _LABEL.search(batch.line_of(last_row)))
    return _Run(sums, counts, largest, last, batch.where(last_row), is_labelled)
