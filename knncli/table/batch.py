"""A run of rows from one table, and where they came from."""

from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from knncli.core.arrays import Ints
from knncli.errors import quoted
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


@dataclass(frozen=True)
class Batch:
    frame: pd.DataFrame  # under the table's own column names
    origin: Origin
    positions: Ints
    value_format: ValueFormat
    last_line: str = ""  # as written, with any columns that were not read
    final_position: int | None = None  # of the file's last row, if this batch ends the file

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice | Ints) -> "Batch":
        return replace(self, frame=self.frame.iloc[rows], positions=self.positions[rows])

    @property
    def located(self) -> Located:
        return self.origin.located

    def has(self, name: str) -> bool:
        return name in self.located.names

    def column(self, name: str) -> pa.Array:
        return self.written(self.located.names[name])

    def written(self, own_name: str) -> pa.Array:
        cells = pa.array(self.frame[own_name].array, from_pandas=True)
        if isinstance(cells, pa.ChunkedArray):
            cells = cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
        return cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells

    def only(self, names: list[str]) -> "Batch":
        return replace(self, frame=self.frame[[self.located.names[name] for name in names]].copy())

    def where(self, row: int, column: str | None = None) -> str:
        place = f"{self.origin.name}, {self.origin.unit} {self.positions[row]}"
        return place if column is None else f"{place}, column {quoted(column)}"

    def footer_advice(self, row: int) -> str:
        """For a faulty row that may be a note under the table."""
        if not self.last_line or self.positions[row] != self.final_position:
            return ""
        return f" If the last line, {quoted(self.last_line)}, is not data, use --skip-footer."


def frame_of(table: pa.Table) -> pd.DataFrame:
    """Floats become one NumPy block. The rest keep their Arrow types, so no integer is rounded."""
    frame: pd.DataFrame = table.to_pandas(
        ignore_metadata=True,
        use_threads=False,
        types_mapper=lambda kind: None if kind == pa.float64() else pd.ArrowDtype(kind),
    )
    return frame
