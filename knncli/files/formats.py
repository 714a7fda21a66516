"""The one table of file formats: how each is recognised, read and written."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePath

from knncli.files.csv.reader import Block, read_delimited
from knncli.files.jsonl import read_json_lines
from knncli.files.parquet import RowGroups, read_parquet
from knncli.files.render import (
    CsvRenderer,
    JsonLinesRenderer,
    ParquetRenderer,
    Renderer,
    TsvRenderer,
)
from knncli.files.sources import OpenTable
from knncli.files.xlsx import read_workbook
from knncli.table.batch import Batch

Partition = Batch | RowGroups | Block


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    renderer: type[Renderer] | None
    read: Callable[[OpenTable], Iterator[Partition]]
    signature: bytes | None = None  # a pattern for the first bytes; text has none


FORMATS = {
    "csv": Format((".csv",), CsvRenderer, read_delimited),
    "tsv": Format((".tsv",), TsvRenderer, read_delimited),
    # PAR1 alone could begin a CSV header.
    "parquet": Format((".parquet", ".pq"), ParquetRenderer, read_parquet, rb"PAR1[^ -~\t\r\n]"),
    "jsonl": Format(
        (".jsonl", ".ndjson"),
        JsonLinesRenderer,
        read_json_lines,
        rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*"',
    ),
    "xlsx": Format((".xlsx", ".xlsm"), None, read_workbook, rb"PK\x03\x04"),
}
WRITTEN = {name: one.renderer for name, one in FORMATS.items() if one.renderer}


def format_of_suffix(suffix: str) -> str | None:
    return next((name for name, one in FORMATS.items() if suffix.lower() in one.suffixes), None)


def format_of_content(stream: io.BufferedReader, path: str) -> str:
    """By the first bytes, since standard input has no name to go by."""
    unsigned = "jsonl" if format_of_suffix(PurePath(path).suffix) == "jsonl" else "csv"
    signed = ((name, one.signature) for name, one in FORMATS.items() if one.signature)
    return next((name for name, pattern in signed if re.match(pattern, stream.peek(8))), unsigned)
