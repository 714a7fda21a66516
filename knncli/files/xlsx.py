"""Read a sheet of an Excel workbook as the CSV that it would be saved as.

Titles, notes and totals around its table are then treated as they are in any text.
"""

import csv
import io
import warnings
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

import pandas as pd

from knncli import limits
from knncli.errors import KnnError, did_you_mean, listed, missing_extra, quoted
from knncli.files.csv.reader import Block, read_delimited
from knncli.files.sources import OpenTable
from knncli.table.batch import Batch


def read_workbook(opened: OpenTable) -> Iterator[Batch | Block]:
    if not find_spec("openpyxl"):
        raise missing_extra("Reading .xlsx", "excel")
    reading, mark = opened.reading, opened.reading.decimal_mark or "."
    text, sheets = _as_csv(opened.stream.read(), opened.source.name, reading.sheet, mark)
    reading = replace(reading, sep=",", encoding="utf-8", decimal=mark)
    stream: Any = io.BufferedReader(io.BytesIO(text))
    try:
        yield from read_delimited(replace(opened, stream=stream, reading=reading, is_live=False))
    except KnnError as error:
        if reading.sheet or len(sheets) == 1:
            raise
        raise KnnError(f"{error} Its sheets are {listed(sheets)}; --sheet chooses one.") from None


@lru_cache(1)  # a training table is opened several times, and a workbook is slow to read
def _as_csv(saved: bytes, name: str, sheet: str | None, mark: str) -> tuple[bytes, list[str]]:
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            pd.ExcelFile(io.BytesIO(saved), engine="openpyxl") as book,
        ):
            sheets = {one.title: one for one in book.book.worksheets}
            title = sheet or next(
                title for title, one in sheets.items() if one.sheet_state == "visible"
            )
            if title not in sheets:
                hint = did_you_mean(title, sheets) or f" It has {listed(sheets)}."
                raise KnnError(f"{name} has no sheet {quoted(title)}.{hint}")
            if (sheets[title].max_row or 0) * (sheets[title].max_column or 0) > limits.SHEET_CELLS:
                raise KnnError(
                    f"{name} spans over {limits.SHEET_CELLS:,} cells. "
                    "Clear any far ones, or save it as CSV."
                )
            cells = book.parse(title, header=None, dtype=object, na_filter=False)
    except KnnError, MemoryError:
        raise
    except Exception as error:  # damage can surface as nearly any exception
        raise KnnError(
            f"{name} is not an Excel workbook, or is damaged ({quoted(error)})."
        ) from None
    rows = ([_spelled(cell, mark) for cell in row] for row in cells.to_numpy().tolist())
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode(errors="replace"), list(sheets)


def _spelled(cell: object, mark: str) -> str:
    if isinstance(cell, float):  # pandas gives NaN for an error such as #DIV/0!
        return repr(cell).replace(".", mark) if cell == cell else "#N/A"
    if isinstance(cell, datetime):
        return cell.isoformat(" ").removesuffix(" 00:00:00")
    return str(pd.Timedelta(cell) if isinstance(cell, timedelta) else cell)
