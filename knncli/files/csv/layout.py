"""Find a text table's separator and header from its first lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from knncli import limits
from knncli.errors import KnnError, quoted
from knncli.files.csv.records import Record, filled_width, fitted, records
from knncli.options import Reading
from knncli.parsers import BLANKS
from knncli.table.names import folded, header_names
from knncli.table.request import Request

SAMPLE_ROWS = 30
# A comma is the likeliest of these to stand inside a field, so it loses a draw.
SEPARATORS = ("\t", ";", "|", ",", BLANKS)
COMMENT = "# "
_SAVED_NUMBER = r"\s*[+-]?([\d.]+([eE][+-]\d+)?|nan)\s*"
_LIBSVM = r"[+-]?[\d.,]+( +(qid|[1-9]\d*|0):[+-]?[\d.]+([eE][+-]?\d+)?){2,}\s*"


@dataclass(frozen=True)
class Layout:
    sep: str
    header: list[str]
    first_row: int  # lines above the first row of data
    advice: str  # for when a column is not found
    has_header: bool = True


def find_layout(lines: list[str], request: Request, reading: Reading, name: str) -> Layout:
    """The header is the first line that names the wanted columns and fits the rows below it."""
    _refuse_other_formats(lines, name)
    needed = set(map(folded, request.required))
    # With no separator in sight, there is one column.
    fallback = ";" if "," in (reading.decimal, reading.thousands) else ","
    best: tuple[tuple[float, ...], Layout] | None = None
    is_settled = False
    for sep in [reading.sep] if reading.sep else SEPARATORS:
        found = islice(records(lines, sep, padded=True), limits.TITLE_LINES + SAMPLE_ROWS)
        rows = [record for record in found if filled_width(record.fields)]
        for place, record in enumerate(rows[: 1 if reading.no_header else limits.TITLE_LINES + 1]):
            if len(record.fields) == 1 and sep not in (reading.sep, fallback):
                continue
            if len(record.fields) > limits.COLUMNS:
                raise KnnError(
                    f"{name} has {len(record.fields):,} columns; the limit is {limits.COLUMNS:,}."
                )
            hits = (
                0
                if reading.no_header
                else len(
                    needed.intersection(
                        map(folded, [*record.fields, record.fields[0].removeprefix(COMMENT)])
                    )
                )
            )
            if place and not hits and (needed or place > 10):
                continue
            below = [row.fields for row in rows[place + 1 : place + 1 + SAMPLE_ROWS]]
            names = record.fields if reading.no_header else _names(record, lines, below, needed)
            for fields in _headers(names, below, sep, reading):
                fits = [fitted(row, len(fields), sep) is not None for row in below]
                agreement = sum(fits) / len(fits) if fits else float(not place)
                is_table = agreement >= 0.5 and len(fields) > 1 and sep != BLANKS
                rank = (
                    hits,
                    agreement >= 0.5 and len(fields) > 1,
                    is_table,
                    -record.start,
                    agreement,
                )
                if best is None or rank > best[0]:
                    best = rank, _layout(sep, fields, record, lines[record.start], request, reading)
            if is_settled := bool(needed and best and best[0] == (len(needed), True, True, 0, 1)):
                break
        if is_settled:
            break  # no other line or separator can do better
    if best is None:
        raise KnnError(f"{name} is empty.")
    if "\0" in "".join(lines[: max(best[1].first_row, 1)]):
        raise KnnError(
            f"{name} is not a text table in {reading.encoding}. Try --encoding utf-16-le."
        )
    return best[1]


def _refuse_other_formats(lines: list[str], name: str) -> None:
    filled = [line for line in lines if line.strip() and not line.startswith(("%", "#"))]
    if filled and filled[0].lower().startswith("@relation"):
        raise KnnError(f"{name} is in the ARFF format, which is not read. Convert it to CSV.")
    if filled and all(re.fullmatch(_LIBSVM, line) for line in filled[:SAMPLE_ROWS]):
        raise KnnError(f"{name} is in the libsvm format, which is not read. Convert it to CSV.")


def _names(header: Record, lines: list[str], below: list[list[str]], needed: set[str]) -> list[str]:
    """The header's fields, allowing for what `numpy.savetxt` and R's `write.table` do to it."""
    fields, line = header.fields, lines[header.start]
    widths = {len(row) for row in below}
    if line.startswith(COMMENT) and fields[0] == "#" and widths <= {len(fields) - 1}:
        return fields[1:]
    if re.fullmatch(rf"{COMMENT}\S+", fields[0]) and folded(fields[0]) not in needed:
        bare = fields[0].removeprefix(COMMENT)
        if folded(bare) in needed or all(
            re.fullmatch(_SAVED_NUMBER, cell) for row in below for cell in row
        ):
            return [bare, *fields[1:]]
    has_row_names = (
        widths == {len(fields) + 1}
        and all(one.startswith('"') for one in lines[header.start : header.stop + 1])
        and len({row[0] for row in below}) == len(below)
        and any(row[-1].strip() for row in below)
    )
    return ["", *fields] if has_row_names else fields


def _headers(
    fields: list[str], below: list[list[str]], sep: str, reading: Reading
) -> Iterator[list[str]]:
    """The ways to read a line as the first of a table, likeliest first."""
    width = max(filled_width(row) for row in [fields, *below] if len(row) <= len(fields))
    if filled_width(fields) < width and not reading.no_header and width > filled_width(fields) + 1:
        width = filled_width(fields)  # a title that a spreadsheet padded with separators
    fields = fields[:width]
    squeezed = fields[:1] + [field for field in fields[1:] if field]
    if sep != "\t" or squeezed == fields:
        yield fields
    elif reading.no_header and any(fields[1::2]):
        yield from (fields, squeezed)
    else:
        yield from (squeezed, fields)


def _layout(
    sep: str, fields: list[str], record: Record, line: str, request: Request, reading: Reading
) -> Layout:
    if reading.no_header:
        names = [f"c{place + 1}" for place in range(len(fields))]
        advice = (
            f" With --no-header, its columns are c1 to {names[-1]}. If its first line, "
            f"{quoted(line)}, is not data, use --skip-rows {reading.skip_rows + record.stop}."
        )
        if len(record.fields) == len(request.without_target):
            names = list(request.without_target)
        return Layout(sep, names, record.start, advice, has_header=False)
    numbers = sum(bool(re.fullmatch(r"\s*[+-]?\d*[.,]?\d+\s*", field)) for field in fields)
    by_position = (
        all(re.fullmatch(r"c\d+", name) for name in request.required) and "c1" not in fields
    )
    advice = " If it has no header line, use --no-header: the columns are then c1, c2, ..."
    return Layout(
        sep,
        header_names(fields),
        record.stop,
        advice if by_position or numbers > len(fields) / 2 else "",
    )
