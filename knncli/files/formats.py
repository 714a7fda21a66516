"""The one table of file formats: how each is recognised, read and written."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from knncli.files.csv.reader import Block, read_delimited
from knncli.files.parquet import RowGroups, read_parquet
from knncli.files.render import (
    CsvRenderer,
    JsonLinesRenderer,
    ParquetRenderer,
    Renderer,
    TsvRenderer,
)
from knncli.files.sources import OpenTable
from knncli.table.batch import Batch

Partition = Batch | RowGroups | Block


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    renderer: type[Renderer]
    read: Callable[[OpenTable], Iterator[Partition]] | None = None
    signature: bytes | None = None  # a pattern for the first bytes; text has none


FORMATS = {
    "csv": Format((".csv",), CsvRenderer, read_delimited),
    "tsv": Format((".tsv",), TsvRenderer, read_delimited),
    # PAR1 alone could begin a CSV header.
    "parquet": Format((".parquet", ".pq"), ParquetRenderer, read_parquet, rb"PAR1[^ -~\t\r\n]"),
    "jsonl": Format((".jsonl", ".ndjson"), JsonLinesRenderer),
}


def format_of_suffix(suffix: str) -> str | None:
    return next((name for name, one in FORMATS.items() if suffix.lower() in one.suffixes), None)


def format_of_content(stream: io.BufferedReader) -> str:
    """By the first bytes, since standard input has no name to go by."""
    signed = ((name, one.signature) for name, one in FORMATS.items() if one.signature)
    return next((name for name, pattern in signed if re.match(pattern, stream.peek(8))), "csv")
