"""Write a table with its gaps filled from each row's neighbours."""

from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pyarrow as pa

from knncli.commands.shared.context import Context
from knncli.commands.shared.written import read_as_written
from knncli.core.arrays import Mask, row_spans
from knncli.core.predict.imputation import find_donors
from knncli.errors import KnnError, listed
from knncli.files.writer import open_table
from knncli.options import Columns, Reading, Selection, Writing
from knncli.table.dataset import Dataset
from knncli.table.parse.text import as_text, matching

FLAG = "imputed"


class _EveryRow(Reading):
    """So that the output's rows stay in step with the input's."""

    keeps_blank_rows = True


def impute(context: Context, columns: Columns, writing: Writing, flag: bool) -> int:
    """Gives the number of cells that were filled."""
    # A target is neither filled nor used, since either would leak it into the features.
    columns = replace(
        columns, target=None, ignore=(*columns.ignore, *filter(None, [columns.target]))
    )
    with open_table(writing, context.inputs) as writer, ExitStack() as stack:
        context = replace(context, reading=_EveryRow(**vars(context.reading))).rereadable(stack)
        data = context.dataset(columns, Selection())
        cells = read_as_written(context, data, None, has_types=writer.renderer.has_types)
        if flag and FLAG in cells:
            raise KnnError(f"The input already has a column '{FLAG}'. Rename it, or drop --flag.")
        is_gap, size = data.missing(), _without_blank_end(cells, data.missing())
        donors = find_donors(
            data.points, is_gap, _fillable(data, context.warnings), context.stage("Filling")
        )
        places = {data.schema.measured[place].name: place for place in donors}
        filled = {name: is_gap[:, places[name]] for name in cells if name in places}
        cells |= {name: cells[name].take(donors[place]) for name, place in places.items()}
        if sparse := [name for name, gaps in filled.items() if gaps[:size].mean() > 0.5]:
            context.warnings.append(
                f"Most of {listed(sparse)} was missing, so it is now mostly guesses. See --ignore."
            )
        if flag:
            marks = np.array(list(filled.values()), bool).reshape(-1, len(data)).T
            cells[FLAG] = writer.renderer.lists(marks, pa.array(list(filled), pa.large_string()))
        table = pa.table(cells)[:size]
        for span in row_spans(len(table), len(cells), 1 << 20):
            writer.write(writer.renderer.render(table[span]))
        writer.finish(context.warnings)
        writer.output.commit()
    return sum(int(gaps[:size].sum()) for gaps in filled.values())


def _fillable(data: Dataset, warnings: list[str]) -> Mask:
    """In a column with one value, such as a tick box, a gap is the other answer."""
    ticks = [
        one.name for one in data.schema.categories if len(one.levels) <= 2 and not one.levels[0]
    ]
    if ticks:
        warnings.append(
            f"Left the gaps in {listed(ticks)}, which has only one value to fill them with."
        )
    return np.array([one.name not in ticks for one in data.schema.measured])


def _without_blank_end(cells: dict[str, pa.Array], is_gap: Mask) -> int:
    """The rows above the empty ones that a spreadsheet leaves under a table."""
    first = int(np.flatnonzero(~is_gap.all(axis=1)).max(initial=0))
    is_filled = np.any(
        [matching(as_text(one[first:]), r"(?s).*\S.*") for one in cells.values()], axis=0
    )
    return first + int(np.flatnonzero(is_filled).max(initial=0)) + 1
