"""Read a whole table's columns as they were written, to copy them to an output."""

import numpy as np
import pyarrow as pa

from knncli.commands.shared.context import Context
from knncli.files.reader import read_batches
from knncli.table.dataset import Dataset
from knncli.table.parse.text import as_text, is_text
from knncli.table.request import Request


def read_as_written(
    context: Context, data: Dataset, names: tuple[str, ...] | None, *, has_types: bool
) -> dict[str, pa.Array]:
    """Every column, without `names`. In a format that has types, a number feature is a number."""
    request = Request((*data.schema.names()[:1],)).keeping(names or (), keep_all=names is None)
    batches = list(read_batches(context.sources, request, context.reading))
    columns = {}
    for name, own in batches[0].located.kept.items():
        parts = [batch.written(batch.located.kept[name]) for batch in batches if len(batch)]
        if len({part.type for part in parts}) > 1:
            parts = [as_text(part).cast(pa.large_string()) for part in parts]
        columns[own] = pa.concat_arrays(parts)
        if has_types and is_text(columns[own]) and own in data.schema.plain_numbers:
            values = np.full(data.rows_read, np.nan)
            values[data.rows] = data.points.numbers[:, data.schema.plain_numbers[own]]
            columns[own] = pa.array(values, from_pandas=True)
    return columns
