"""A run of rows from one table, and where they came from."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from knncli.core.arrays import Ints
from knncli.errors import quoted
from knncli.table.parse.text import as_text, is_text
from knncli.table.parse.value_format import ValueFormat
from knncli.table.request import Located


@dataclass(frozen=True, eq=False)
class Origin:
    """One file. All its batches share this object."""

    name: str
    unit: str  # what a batch's `positions` count: 'line' or 'row'
    located: Located
    is_part: bool = False  # of a folder
    sep: str | None = None  # for delimited text
    categorical: frozenset[str] = frozenset()  # columns that the file itself declares so
    index: frozenset[str] = frozenset()  # those that it declares to be a DataFrame's index


class JoinedFile(NamedTuple):
    name: str
    last_line: str
    final_position: int | None


@dataclass(frozen=True)
class Batch:
    cells: pa.Table | pd.DataFrame  # under the table's own column names
    origin: Origin
    positions: Ints
    value_format: ValueFormat
    last_line: str = ""  # as written, with any columns that were not read
    final_position: int | None = None  # of the file's last row, if this batch ends the file
    files: tuple[JoinedFile, ...] = ()  # if it is made of several whole ones
    file_of: Ints | None = None  # and then each row's place among them
    rows_before: int = 0  # in all the input, for a job that numbers its rows

    @classmethod
    def joined(cls, batches: list[Batch]) -> Batch:
        """Whole files that have the same columns and spellings, and that are still as parsed."""
        if len(batches) == 1:
            return batches[0]
        return replace(
            batches[0],
            cells=pa.concat_tables([one.cells for one in batches]).combine_chunks(),
            positions=np.concatenate([one.positions for one in batches]),
            files=tuple(one._file(0) for one in batches),
            file_of=np.arange(len(batches)).repeat([*map(len, batches)]),
        )

    @cached_property
    def frame(self) -> pd.DataFrame:
        """Floats become one NumPy block. The rest keep Arrow's types, so no integer is rounded."""
        if isinstance(self.cells, pd.DataFrame):
            return self.cells
        frame: pd.DataFrame = self.cells.to_pandas(
            ignore_metadata=True,
            use_threads=False,
            types_mapper=lambda kind: None if kind == pa.float64() else pd.ArrowDtype(kind),
        )
        return frame

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice | Ints) -> Batch:
        if isinstance(self.cells, pd.DataFrame):
            cells = self.cells.iloc[rows]
        else:
            cells = self.cells[rows] if isinstance(rows, slice) else self.cells.take(rows)
        file_of = None if self.file_of is None else self.file_of[rows]
        return replace(self, cells=cells, positions=self.positions[rows], file_of=file_of)

    @property
    def located(self) -> Located:
        return self.origin.located

    def has(self, name: str) -> bool:
        return name in self.located.names

    def column(self, name: str) -> pa.Array:
        return self.written(self.located.names[name])

    def written(self, own_name: str) -> pa.Array:
        cells = self.cells[own_name]
        if isinstance(cells, pd.Series):
            cells = pa.array(cells.array, from_pandas=True)
        elif cells.type == pa.float64():  # so that NaN is a null, as it is from pandas
            cells = pa.array(cells.to_numpy(), from_pandas=True)
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells

    @cached_property
    def text_columns(self) -> list[str]:
        if isinstance(self.cells, pd.DataFrame):
            kinds = self.cells.dtypes.items()
            return [
                str(name)
                for name, kind in kinds
                if kind != np.float64 and is_text(self.written(str(name)))
            ]
        return [
            one.name
            for one in self.cells.schema
            if not pa.types.is_primitive(one.type) and is_text(self.written(one.name))
        ]

    def only(self, names: list[str]) -> Batch:
        return replace(self, cells=self.frame[[self.located.names[name] for name in names]].copy())

    @property
    def file_spans(self) -> list[slice]:
        cuts = [] if self.file_of is None else (np.flatnonzero(np.diff(self.file_of)) + 1).tolist()
        return [slice(*ends) for ends in pairwise([0, *cuts, len(self)])]

    def by_file(self) -> list[Batch]:
        if not self.files:
            return [self]
        return [
            replace(self[rows], origin=replace(self.origin, name=self._file(rows.start).name))
            for rows in self.file_spans
        ]

    def _file(self, row: int) -> JoinedFile:
        if self.file_of is None:
            return JoinedFile(self.origin.name, self.last_line, self.final_position)
        return self.files[int(self.file_of[row])]

    def ends_file(self, row: int) -> bool:
        return bool(self.positions[row] == self._file(row).final_position)

    def line_of(self, row: int) -> str:
        """The last row of a file or of the batch as written, or else its text cells."""
        if line := self._file(row).last_line:
            return line
        cells = map(self[row : row + 1].written, self.text_columns)
        return ",".join(as_text(one)[0].as_py() for one in cells)

    def where(self, row: int, column: str | None = None) -> str:
        place = f"{self._file(row).name}, {self.origin.unit} {self.positions[row]}"
        return place if column is None else f"{place}, column {quoted(column)}"

    def footer_advice(self, row: int) -> str:
        """For a faulty row that may be a note under the table."""
        if not ((line := self._file(row).last_line) and self.ends_file(row)):
            return ""
        return f" If the last line, {quoted(line)}, is not data, use --skip-footer."
