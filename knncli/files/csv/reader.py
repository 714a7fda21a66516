"""Read a CSV file, or its like, in blocks."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from knncli import limits
from knncli.errors import KnnError
from knncli.files.csv.layout import SAMPLE_ROWS, Layout, find_layout
from knncli.files.csv.lines import Lines
from knncli.files.csv.parser import Parser
from knncli.files.sources import OpenTable
from knncli.options import Reading
from knncli.table.batch import Batch, Origin
from knncli.table.parse.value_format import ValueFormat
from knncli.table.request import Request
from knncli.table.settle import first_format, is_settled

HEAD_BYTES = 1 << 18
BLOCK_BYTES = 1 << 22
BYTES_PER_COLUMN = 1 << 14  # a wide table needs larger blocks, to repay the cost of each column


@dataclass(frozen=True)
class Block:
    """Whole records that are not parsed yet, and that any process can parse."""

    parser: Parser
    text: str
    numbers: range  # of its lines
    value_format: ValueFormat

    @property
    def origin(self) -> Origin:
        return self.parser.origin

    def __len__(self) -> int:
        return len(self.numbers)

    def batches(self) -> Iterator[Batch]:
        yield self.parser.batch(self.text, self.numbers, self.value_format, None)[0]


def read_delimited(opened: OpenTable) -> Iterator[Batch | Block]:
    name, request, reading = opened.source.name, opened.request, opened.reading
    lines = Lines(
        opened.stream, name, reading.encoding, reading.skip_footer, is_live=opened.is_live
    )
    layout, header_line = _read_header(lines, request, reading)
    origin = Origin(
        name, "line", request.locate(layout.header, name, layout.advice), sep=layout.sep
    )
    parser = Parser(
        origin, layout, header_line, origin.located.parsable(request), reading.keeps_blank_rows
    )
    value_format = first_format(reading, request, layout.sep)
    usual = BLOCK_BYTES // (2 if opened.is_streamed else 1)
    full_size = min(max(usual, BYTES_PER_COLUMN * len(layout.header)), 8 * BLOCK_BYTES)
    size, can_defer = max(full_size // 64, 1), False  # small at first, so that output starts early
    while True:
        block, numbers = lines.take(size)
        size = min(8 * size, full_size)
        # In a regular file, an even number of quotes means that the block ends with a record.
        if can_defer and not lines.exhausted and ('"' not in block or block.count('"') % 2 == 0):
            yield Block(parser, block, numbers, value_format)
            continue
        batch, is_regular = parser.batch(block, numbers, value_format, lines)
        is_last = lines.exhausted
        yield (batch := opened.settle(batch))
        if is_last:
            return
        value_format = batch.value_format
        can_defer = (
            opened.is_streamed
            and (is_regular or '"' not in block)
            and is_settled(value_format, request)
        )


def _read_header(lines: Lines, request: Request, reading: Reading) -> tuple[Layout, str]:
    lines.skip(reading.skip_rows)
    head, enough = "", limits.TITLE_LINES + SAMPLE_ROWS
    while head.count("\n") < enough and len(head) < limits.LINE_LENGTH // 4 and not lines.exhausted:
        head += lines.take(HEAD_BYTES)[0]
        if lines.has_paused and _has_a_row(head.split("\n", 4 * enough)[:-1], request, reading):
            break
    first_lines = head.split("\n", 4 * enough)[:-1]
    layout = find_layout(first_lines, request, reading, lines.name)
    lines.put_back(head.split("\n", layout.first_row)[-1])
    repeatable = len(layout.header) > 1 and not reading.no_header
    return layout, first_lines[layout.first_row - 1] if repeatable else ""


def _has_a_row(lines: list[str], request: Request, reading: Reading) -> bool:
    """Whether a slow pipe has sent the header that is wanted, and a row under it."""
    with suppress(KnnError):
        layout = find_layout(lines, request, reading, "")
        request.locate(layout.header, "")
        return len(lines) > layout.first_row
    return False
