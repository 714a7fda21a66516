"""What a Parquet file says of its columns beyond their stored types."""

import json
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa

from knncli.table.names import tidy

_PERIOD = "pandas.period"


@dataclass(frozen=True)
class PandasMetadata:
    categorical: frozenset[str]
    index: frozenset[str]
    counters: dict[str, range]  # a named index of evenly spaced numbers is stored as no column

    @classmethod
    def of(cls, schema: pa.Schema, rows: int) -> PandasMetadata:
        categorical = {one.name for one in schema if pa.types.is_dictionary(one.type)}
        index, counters = set(), {}
        with suppress(KeyError, TypeError, ValueError):  # no metadata, or another writer's
            saved = schema.pandas_metadata
            categorical |= {
                str(one["field_name"])
                for one in saved["columns"]
                if one["pandas_type"] == "categorical"
            }
            for level in saved["index_columns"]:
                if isinstance(level, str):
                    index.add(level)
                    continue
                numbers = range(level["start"], level["stop"], level["step"])
                # Tools that filter or split a file copy its metadata, which is then untrue.
                if level["name"] is not None and len(numbers) == rows:
                    counters[tidy(str(level["name"]))] = numbers
        return cls(
            frozenset(map(tidy, categorical)), frozenset([*map(tidy, index), *counters]), counters
        )


def with_categoricals_declared(schema: pa.Schema) -> pa.Schema:
    """Parquet itself keeps the type only for a categorical of text."""
    if not (own := [one for one in schema if pa.types.is_dictionary(one.type)]):
        return schema
    frame = pa.schema(own).empty_table().to_pandas()
    return schema.with_metadata(pa.Schema.from_pandas(frame, preserve_index=False).metadata)


def with_periods_as_text(table: pa.Table) -> list[pa.ChunkedArray]:
    """The columns. A pandas Period is stored as a count, and is spelled here as it is in CSV."""
    columns: list[pa.ChunkedArray] = table.columns
    for place, field in enumerate(table.schema):
        # Arrow shows the type in one of two ways, by whether pandas has registered it yet.
        notes = field.metadata or {}
        if getattr(field.type, "extension_name", None) == _PERIOD:
            frequency, counts = field.type.freq, columns[place].combine_chunks().storage
        elif notes.get(b"ARROW:extension:name") == _PERIOD.encode():
            frequency, counts = (
                json.loads(notes[b"ARROW:extension:metadata"])["freq"],
                columns[place],
            )
        else:
            continue
        periods = pd.PeriodIndex.from_ordinals(
            counts.fill_null(pd.NaT.value).to_numpy(), freq=frequency
        )
        columns[place] = pa.array(periods.astype("string").array, pa.large_string())
    return columns
