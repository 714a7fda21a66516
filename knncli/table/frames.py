"""Take a caller's DataFrame as a batch."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from knncli.options import Columns, Reading, Selection
from knncli.table.batch import Batch, Origin
from knncli.table.dataset import Dataset
from knncli.table.infer.build import build_dataset
from knncli.table.infer.gather import gather
from knncli.table.infer.roles import Roles, named_columns
from knncli.table.names import header_names
from knncli.table.parse.vectors import vector_sizes
from knncli.table.request import Request
from knncli.table.settle import first_format, settle

NAME = "The DataFrame"


def frame_batch(frame: pd.DataFrame, request: Request, reading: Reading) -> Batch:
    header = header_names(map(str, frame.columns))
    located = request.locate(header, NAME)
    frame = frame.set_axis(header, axis=1)[located.used]
    kinds = frame.dtypes.items()
    as_written: dict[Any, Any] = {
        name: "string"
        for name, kind in kinds
        if isinstance(kind, pd.PeriodDtype)
        or (kind == np.dtype(object) and not _holds_vectors(frame[name]))
    }
    as_written |= {
        name: kind.subtype
        for name, kind in frame.dtypes.items()
        if isinstance(kind, pd.SparseDtype)
    }
    categorical = frozenset(
        str(name) for name, kind in frame.dtypes.items() if isinstance(kind, pd.CategoricalDtype)
    )
    batch = Batch(
        frame.astype(as_written) if as_written else frame,
        Origin(NAME, "row", located, categorical=categorical),
        np.arange(len(frame)) + 1,
        first_format(reading, request),
    )
    return settle(batch, request, whole_file=lambda: [batch])


def _holds_vectors(cells: pd.Series) -> bool:
    if not isinstance(next(iter(cells.dropna()), None), list | tuple | np.ndarray):
        return False
    with suppress(pa.ArrowException):
        return bool(vector_sizes(pa.array(cells, from_pandas=True)).any())
    return False


def frame_dataset(
    frame: pd.DataFrame,
    columns: Columns,
    selection: Selection,
    reading: Reading,
    warnings: list[str],
) -> Dataset:
    """As a training table is read from a file."""

    def read(request: Request) -> Batch:
        return frame_batch(frame, request, reading)

    whole = Request(named_columns(columns, selection), keep_all=True)
    roles = Roles.of(frame_batch(frame[:0], whole, reading).origin, columns, selection)
    table = gather(read, lambda request: iter([read(request)]), roles)
    return build_dataset(table, roles, columns.task, reading, warnings)
