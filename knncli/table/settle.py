"""Work out how a file spells its numbers and dates, from the cells that can mean only one thing.

A reader passes each batch through `settle`, and starts the next from the format that comes back.
Where a batch has only cells that could be read two ways, the rest of the file is searched, so the
order of the rows changes nothing.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from knncli.errors import KnnError, quoted
from knncli.options import Reading
from knncli.table.batch import Batch
from knncli.table.parse.dates import best_formats, fitting_formats, is_dated, refuse_ambiguous
from knncli.table.parse.numbers import EITHER_WAY, shows_decimal
from knncli.table.parse.text import as_text, distinct, matching
from knncli.table.parse.value_format import ValueFormat
from knncli.table.request import Request

WholeFile = Callable[[], Iterable[Batch]]  # from its start; nothing if it cannot be read twice
Settle = Callable[[Batch], Batch]


def first_format(reading: Reading, request: Request, sep: str = ",") -> ValueFormat:
    """What the options and the model say, before any row is read."""
    stored = request.stored
    value_format = replace(
        stored,
        decimal=None,
        thousands=reading.thousands or stored.thousands,
        na=stored.na + reading.na,
        date_format=reading.date_format,
    )
    decimal = reading.decimal_mark or ("." if sep == "," and stored.decimal != "," else None)
    return value_format.with_decimal(decimal) if decimal else value_format


def is_settled(value_format: ValueFormat, request: Request) -> bool:
    """Whether no later row can change how the file is read."""
    dates = (value_format.date_formats.get(name, ()) for name in request.dates)
    return bool(value_format.decimal or not request.numbers) and all(len(one) == 1 for one in dates)


def settle(batch: Batch, request: Request, whole_file: WholeFile) -> Batch:
    value_format = batch.value_format
    if not value_format.decimal and (mark := _decimal_mark(batch, request, whole_file)):
        value_format = value_format.with_decimal(mark)
    for name, stored in request.dates.items():
        patterns = value_format.date_formats.get(name, ())
        if len(patterns) != 1 and not is_dated(batch.column(name)):
            patterns = _date_formats(batch, name, patterns, stored, whole_file)
            value_format = value_format.with_dates(name, patterns)
    return replace(batch, value_format=value_format)


def _number_texts(batch: Batch, request: Request) -> tuple[list[str], pa.Array]:
    """The number columns that came as text, and their cells end to end."""
    texts = set(batch.text_columns)
    names = [name for name in request.numbers if batch.located.names.get(name) in texts]
    parts = [as_text(batch.column(name)).cast(pa.large_string()) for name in names]
    return names, pa.concat_arrays(parts or [pa.array([], pa.large_string())])


def _shown_mark(cells: pa.Array) -> str | None:
    points, commas = (int(shows_decimal(cells, mark).sum()) for mark in ".,")
    return "," if commas > points else "." if points else None


def _decimal_mark(batch: Batch, request: Request, whole_file: WholeFile) -> str | None:
    names, cells = _number_texts(batch, request)
    if shown := _shown_mark(cells):
        return shown
    doubtful, markers = matching(cells, EITHER_WAY), batch.value_format.two_way_markers
    if not (doubtful.any() or markers):
        return None
    for other in whole_file():
        if shown := _shown_mark(_number_texts(other, request)[1]):
            return shown

    stored, sep = request.stored, batch.origin.sep
    pointed = np.flatnonzero(doubtful & matching(cells, r".*\..*"))
    if stored.decimal and not (len(pointed) and stored.decimal == "," and stored.thousands != "."):
        return stored.decimal
    if markers and sep not in (",", None):
        raise KnnError(
            f"{batch.origin.name} does not show whether --na {markers[0]} is one number or two "
            "markers. Give each marker its own --na."
        )
    if len(pointed) and sep == ";":  # where decimal commas, and so grouping points, are usual
        column, row = divmod(int(pointed[0]), len(batch))
        raise KnnError(
            f"{batch.where(row, names[column])}: in {quoted(cells[pointed[0]])}, the point may "
            "mark decimals or thousands. Use --decimal . or --thousands . to say which."
        )
    return "."


def _date_formats(
    batch: Batch, name: str, patterns: tuple[str, ...], stored: str | None, whole_file: WholeFile
) -> tuple[str, ...]:
    texts = distinct(batch.column(name))[0]
    if patterns:
        patterns = best_formats(texts, patterns)
    else:
        patterns = fitting_formats(texts, (batch.value_format.date_format, stored))
        for other in whole_file() if len(patterns) > 1 else ():
            if len(patterns := best_formats(distinct(other.column(name))[0], patterns)) == 1:
                break
    refuse_ambiguous(texts, patterns, batch.origin.name, name)
    return patterns
