"""Parse a block of whole lines.

Arrow parses a block that has one regular row per line. It cannot say on which line a fault lies
and it forgives an open quote, so any other block goes through the `csv` module.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from knncli import limits
from knncli.core.arrays import Ints
from knncli.core.threads import thread_count
from knncli.errors import KnnError, counted, quoted
from knncli.files.csv.layout import Layout
from knncli.files.csv.lines import EMPTY_ROW, Lines
from knncli.files.csv.records import (
    filled_width,
    fitted,
    has_padded_quotes,
    is_well_quoted,
    records,
)
from knncli.parsers import BLANKS
from knncli.table.batch import Batch, Origin
from knncli.table.parse.numbers import MARKERS
from knncli.table.parse.value_format import ValueFormat

ESCAPED_QUOTE = '\\"'
LONGEST_FOOTER = 10  # lines


@dataclass(frozen=True)
class Parser:
    origin: Origin
    layout: Layout
    header_line: str  # skipped where it comes again, as in files joined by `cat`
    parsable: set[str]
    keeps_blank_rows: bool

    def batch(
        self, block: str, numbers: range, value_format: ValueFormat, source: Lines | None
    ) -> tuple[Batch, bool]:
        """Also says whether it was regular. An unfinished record goes back to the `source`."""
        table = self._regular(block, len(numbers), value_format)
        positions, is_regular = np.arange(numbers.start, numbers.stop), table is not None
        if table is None:
            table, positions = self._careful(block, numbers.start, source)
        last_line, final = "", None
        if len(positions):
            last_line = _line_from_end(block, numbers.stop - int(positions[-1]))
        if source and source.exhausted:
            final = int(positions[-1]) if len(positions) else 0
        return Batch(table, self.origin, positions, value_format, last_line, final), is_regular

    def _regular(self, block: str, line_count: int, value_format: ValueFormat) -> pa.Table | None:
        sep, header = self.layout.sep, self.layout.header
        if not block or sep == BLANKS or self._repeats_header(block):
            return None
        first, last = block[: block.find("\n")], _line_from_end(block, 1)
        has_quotes = '"' in block
        if has_quotes and (
            ESCAPED_QUOTE in block
            or has_padded_quotes(block, sep)
            or not is_well_quoted([last], sep, padded=False)
        ):
            return None
        surplus = len(next(records([first], sep, padded=False)).fields) - len(header)
        trailing = [
            f" {place}" for place in range(min(surplus, limits.COLUMNS))
        ]  # no tidy name is so

        data = block.encode()
        as_text = dict.fromkeys(
            (self.origin.located.used or header[:1]) + trailing, pa.large_string()
        )
        # Text that may yet show the decimal mark stays text.
        is_telling = value_format.decimal is None and ("," in block or "." in block)
        as_numbers = dict.fromkeys(() if is_telling else self.parsable, pa.float64())
        for types in [as_text | as_numbers, as_text] if as_numbers else [as_text]:
            with suppress(pa.ArrowInvalid):
                table = pyarrow.csv.read_csv(
                    pa.BufferReader(data),
                    pyarrow.csv.ReadOptions(
                        column_names=header + trailing,
                        block_size=max(len(data) // thread_count() + 1, 1 << 20),
                        use_threads=thread_count() > 1 and len(data) > 1 << 20,
                    ),
                    pyarrow.csv.ParseOptions(delimiter=sep, newlines_in_values=has_quotes),
                    pyarrow.csv.ConvertOptions(
                        check_utf8=False,
                        column_types=types,
                        include_columns=list(types),
                        null_values=list(MARKERS + value_format.markers),
                        decimal_point=value_format.decimal or ".",
                    ),
                )
                surplus_is_blank = all(pc.all(_blank(table[name])).as_py() for name in trailing)
                is_regular = (
                    len(table) == line_count and surplus_is_blank and not _has_blank_row(table)
                )
                return table.drop_columns(trailing) if is_regular else None
        return None

    def _repeats_header(self, block: str) -> bool:
        # A search for a letter is far quicker than for a line, and most blocks of numbers end here.
        letters = [char for char in self.header_line[:40] if char.isalpha()]
        return (
            bool(self.header_line)
            and all(char in block for char in letters)
            and f"{self.header_line}\n" in block
        )

    def _careful(self, block: str, first_line: int, source: Lines | None) -> tuple[pa.Table, Ints]:
        sep, width = self.layout.sep, len(self.layout.header)
        padded, has_escapes = has_padded_quotes(block, sep), ESCAPED_QUOTE in block
        lines = block.split("\n")  # a record that runs into the last, empty one is unfinished
        rows: list[list[str]] = []
        positions = []
        for start, stop, fields in records(lines, sep, padded=padded):
            where = first_line + start
            if start == len(lines) - 1:
                break
            if stop == len(lines) and source and not source.exhausted:
                unfinished = "\n".join(lines[start:])
                source.refuse_long_row(len(unfinished), where)
                source.put_back(unfinished, is_whole=False)
                break
            row = fields if len(fields) == width else fitted(fields, width, sep)
            if (
                has_escapes
                and ESCAPED_QUOTE in lines[start]
                and not (row and is_well_quoted(lines[start:stop], sep, padded=padded))
            ):
                raise KnnError(
                    f"{self.origin.name}, line {where}: a quote is escaped with a backslash, as in "
                    f"{ESCAPED_QUOTE}. Save the file with doubled quotes (in Spark, escape='\"')."
                )
            if stop > start + 1 and not is_well_quoted(lines[start:stop], sep, padded=padded):
                raise KnnError(
                    f"{self.origin.name}, line {where}: a quote opens here and is not closed."
                )
            if not filled_width(fields):
                if width > 1 and not (self.keeps_blank_rows and row):
                    continue
                row = [""] * width
            elif lines[start].removeprefix("\ufeff") == self.header_line:
                continue
            if row is None:
                fault = self._ragged(fields, lines[start:], source, is_second_row=len(rows) == 1)
                raise KnnError(f"{self.origin.name}, line {where}: {fault}")
            rows.append(row)
            positions.append(where)

        places = {name: place for place, name in enumerate(self.layout.header)}
        columns = {
            name: pa.array([row[places[name]] for row in rows], pa.large_string())
            for name in self.origin.located.used
        }
        return pa.table(columns), np.array(positions, np.intp)

    def _ragged(
        self, fields: list[str], rest: list[str], source: Lines | None, is_second_row: bool
    ) -> str:
        """`rest` is the block's lines from this one on."""
        sep, width = self.layout.sep, len(self.layout.header)
        has, wanted = counted(len(fields), "field"), counted(width, "column")
        fault = f"the row has {has}, but the table has {wanted}."
        if is_second_row and not self.layout.has_header:
            return fault + self.layout.advice
        if len(fields) > width == 1 and sep == ",":
            return f"{fault} For a decimal comma, use --decimal ','."
        advice = f"It is {quoted(rest[0])}. Mend the row or the header, or check --sep."
        under = "\n".join(rest[: LONGEST_FOOTER + 2]).rstrip(EMPTY_ROW).count("\n")
        if source and source.exhausted and under < LONGEST_FOOTER:
            advice += f" If it is not data, use --skip-footer {source.footer + under + 1}."
        return f"{fault} {advice}"


def _blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    if cells.type == pa.float64():
        return cells.is_null()
    return pc.or_(pc.equal(pc.binary_length(cells), 0), pc.utf8_is_space(cells))


def _has_blank_row(table: pa.Table) -> bool:
    blank = None
    for cells in table.itercolumns():
        blank = _blank(cells) if blank is None else pc.and_(blank, _blank(cells))
        if not pc.any(blank).as_py():
            return False
    return True


def _line_from_end(block: str, count: int) -> str:
    """1 is the last. The block is not split, which would copy it."""
    stop = len(block) - 1
    for _ in range(count - 1):
        stop = block.rfind("\n", 0, stop)
    return block[block.rfind("\n", 0, stop) + 1 : stop]
