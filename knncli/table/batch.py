"""A run of rows from one table, and where they came from."""

from dataclasses import dataclass, field, replace

import pandas as pd
import pyarrow as pa

from knncli.core.arrays import Ints
from knncli.errors import quoted
from knncli.options import Reading
from knncli.table.names import Located


@dataclass(eq=False)
class Spelling:
    """How one file spells its values. Each part is settled once, by the first rows to show it."""

    reading: Reading
    decimal: str | None
    point_may_group: bool = False
    date_formats: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, reading: Reading, sep: str = ",") -> "Spelling":
        implied = {".": ",", ",": "."}.get(reading.thousands or "")
        return cls(reading, reading.decimal or implied or ("." if sep == "," else None), sep == ";")


@dataclass(frozen=True)
class Batch:
    frame: pd.DataFrame  # under the table's own column names
    located: Located
    source: str
    unit: str  # what `positions` count: 'line' or 'row'
    positions: Ints
    spelling: Spelling

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice | Ints) -> "Batch":
        return replace(self, frame=self.frame.iloc[rows], positions=self.positions[rows])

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
        place = f"{self.source}, {self.unit} {self.positions[row]}"
        return place if column is None else f"{place}, column {quoted(column)}"


def frame_of(table: pa.Table) -> pd.DataFrame:
    """Floats become one NumPy block. The rest keep their Arrow types, so no integer is rounded."""
    frame: pd.DataFrame = table.to_pandas(
        ignore_metadata=True,
        use_threads=False,
        types_mapper=lambda kind: None if kind == pa.float64() else pd.ArrowDtype(kind),
    )
    return frame
