"""Refuse a last row that sums up the others, as under a spreadsheet."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from knncli.core.arrays import Floats
from knncli.errors import KnnError
from knncli.table.batch import Batch
from knncli.table.parse.numbers import number_columns
from knncli.table.parse.text import as_text, is_text

FEWEST_ROWS = 10  # above a row with no label; with fewer, a sum can match by chance
ROUNDING = 1e-3
_LABEL = re.compile(
    r"(^|[,;|\t])\W*(grand |sub-?)?(totals?|sum|summe|gesamt|totale|totaal|合计|合計)\b",
    re.IGNORECASE,
)


def without_totals(
    batches: Iterable[Batch], numbers: Sequence[str], skipped: int
) -> Iterator[Batch]:
    """Pass on one file's batches. `skipped` is the --skip-footer that was given."""
    sums: Floats | float = 0.0
    counts: Floats | float = 0.0
    recent: list[tuple[Batch, Floats]] = []
    for batch in batches:
        if len(batch):
            columns = number_columns(batch, [name for name in numbers if batch.has(name)])
            with np.errstate(all="ignore"):
                sums, counts = _added(columns, sums, counts)
            recent = [*recent[-1:], (batch, columns)]
        if batch.final_position is not None and recent:
            last = recent[-1][0][-1:]
            with np.errstate(all="ignore"):
                values = np.hstack([columns for _, columns in recent])
                found = _is_total(values, np.asarray(sums), np.asarray(counts), _is_labelled(last))
            if found:
                raise KnnError(
                    f"{last.where(0)}: this row holds the totals of the others. "
                    f"Use --skip-footer {skipped + 1} to leave it out."
                )
        yield batch


def _added(columns: Floats, sums: Floats | float, counts: Floats | float) -> tuple[Floats, Floats]:
    totals, present = columns.sum(axis=1), np.full(len(columns), float(columns.shape[1]))
    for column in np.flatnonzero(~(np.abs(totals) < 1e300)):  # it has gaps, or cells that are words
        values = columns[column][np.abs(columns[column]) < 1e300]
        totals[column], present[column] = values.sum(), len(values)
    return sums + totals, counts + present


def _is_labelled(row: Batch) -> bool:
    cells = () if row.last_line else map(row.written, row.frame.columns)
    line = row.last_line or ",".join(as_text(one)[0].as_py() for one in cells if is_text(one))
    return bool(_LABEL.search(line))


def _is_total(recent: Floats, sums: Floats, counts: Floats, is_labelled: bool) -> bool:
    """`recent` is (columns, rows), and ends with the row. The sums and counts include it."""
    filled = np.flatnonzero((np.abs(recent[:, -1]) < 1e300) & (recent[:, -1] != 0) & (counts > 2))
    last, others = recent[filled, -1], recent[filled, :-1]
    rest, rows = sums[filled] - last, counts[filled] - 1
    largest = np.fmax.reduce(np.where(np.abs(others) < 1e300, np.abs(others), 0), axis=1, initial=0)
    is_sum = np.isclose(last, rest, rtol=ROUNDING, atol=0) & (np.abs(last) > largest)
    if is_labelled:
        return bool(is_sum.any())
    # The rest of such a row is averages and ratios, which look like any other value.
    stands_out = is_sum & (np.abs(last) > 2 * largest) & (rows >= FEWEST_ROWS)
    is_ordinary = np.abs(last) <= largest
    is_summary = is_sum | np.isclose(last, rest / rows, rtol=10 * ROUNDING, atol=0)
    return bool(stands_out.any() and (is_sum | is_ordinary).all() and is_summary.mean() >= 0.5)
