"""Take a caller's DataFrame as a batch."""

import numpy as np
import pandas as pd

from knncli.options import Reading
from knncli.table.batch import Batch, Origin
from knncli.table.names import header_names
from knncli.table.request import Request
from knncli.table.settle import first_format, settle

NAME = "The DataFrame"


def frame_batch(frame: pd.DataFrame, request: Request) -> Batch:
    header = header_names(map(str, frame.columns))
    located = request.locate(header, NAME)
    frame = frame.set_axis(header, axis=1)[located.used]
    as_written = {
        name: "string"
        for name, kind in frame.dtypes.items()
        if kind == np.dtype(object) or isinstance(kind, pd.PeriodDtype)
    }
    batch = Batch(
        frame.astype(as_written) if as_written else frame,
        Origin(NAME, "row", located),
        np.arange(len(frame)) + 1,
        first_format(Reading(), request),
    )
    return settle(batch, request, whole_file=lambda: [batch])
