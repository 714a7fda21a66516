"""Read a whole table's columns as they were written, to copy them to an output."""

import numpy as np
import pyarrow as pa

from knncli.commands.shared.context import Context
from knncli.core.arrays import Array
from knncli.files.reader import read_batches
from knncli.table.dataset import Dataset
from knncli.table.parse.text import as_text, is_text, matching
from knncli.table.request import Request


def read_as_written(
    context: Context, data: Dataset, names: tuple[str, ...] | None, *, has_types: bool
) -> dict[str, pa.Array]:
    """The named columns, or all. With `has_types`, a text file's number features are numbers."""
    request = Request((*data.schema.names()[:1],)).keeping(names or (), keep_all=names is None)
    batches = list(read_batches(context.sources, request, context.reading))
    columns = {}
    for name, own in batches[0].located.kept.items():
        parts = [batch.written(batch.located.kept[name]) for batch in batches if len(batch)]
        if len({part.type for part in parts}) > 1:
            parts = [as_text(part).cast(pa.large_string()) for part in parts]
        columns[own] = pa.concat_arrays(parts)
        if has_types and own in batches[0].origin.categorical:
            # It stays a categorical, or a later fit would take its codes for amounts.
            columns[own] = columns[own].dictionary_encode()
        elif has_types and batches[0].origin.sep and own in data.schema.plain_numbers:
            columns[own] = _as_numbers(
                columns[own], data.points.numbers[:, data.schema.plain_numbers[own]]
            )
    return columns


def _as_numbers(texts: pa.Array, values: Array) -> pa.Array:
    """Unless that would lose a leading zero, or the last digits of a long whole number."""
    if not is_text(texts) or matching(texts, r"\s*[+-]?(0\d+|\d{16,})\s*").any():
        return texts
    numbers = pa.array(values.astype(np.float64), from_pandas=True)
    is_whole = matching(texts, r"\s*[+-]?\d+\s*") | np.isnan(values)
    return numbers.cast(pa.int64()) if is_whole.all() else numbers
