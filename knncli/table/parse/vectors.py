"""Read cells that are lists of numbers, such as embeddings."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli import limits
from knncli.core.arrays import Array, Ints
from knncli.errors import counted

_LISTS = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)


def vector_sizes(cells: pa.Array) -> Ints:
    """0 for a cell that is no list of numbers."""
    kind = cells.type.value_type if any(test(cells.type) for test in _LISTS) else pa.null()
    if not (pa.types.is_floating(kind) or pa.types.is_integer(kind)):
        return np.zeros(len(cells), np.intp)
    sizes: Ints = pc.list_value_length(cells).fill_null(0).to_numpy()
    return sizes


def read_vectors(cells: pa.Array, size: int) -> Array:
    """(rows, size), with infinity in a row that is not `size` ordinary numbers."""
    fits = vector_sizes(cells) == size
    if not fits.any():
        return np.full((len(cells), size), np.inf, np.float32)
    values = (cells if fits.all() else cells.filter(fits)).flatten()
    if values.type != pa.float32():
        values = values.cast(pa.float64(), safe=False)
    vectors: Array = values.to_numpy(zero_copy_only=False).reshape(-1, size)
    if (
        fits.all()
        and -limits.NUMBER_SIZE
        <= float(vectors.min())
        <= float(vectors.max())
        <= limits.NUMBER_SIZE
    ):
        return vectors
    every = np.full((len(cells), size), np.inf)
    every[fits] = vectors
    every[~(np.abs(every) <= limits.NUMBER_SIZE).all(axis=1)] = np.inf
    return every


def vector_fault(cell: pa.Array, size: int) -> str:
    """Of one cell that could not be read."""
    if cell.null_count:
        return "the vector is missing"
    if (found := int(vector_sizes(cell)[0])) == size:
        return "the vector holds a gap, or a number that is not finite"
    if found:
        return f"the vector has {counted(found, 'number')}, not {size:,}"
    return f"the cell is not a list of {size:,} numbers, as Parquet and JSON Lines can hold"
