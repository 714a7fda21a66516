"""Read JSON Lines: an object on each line, whose keys are the columns.

Arrow parses a block whose rows all have the types of its first few. Any other goes through the
`json` module, which allows mixed types and says on which line a fault lies.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from knncli.errors import KnnError, quoted
from knncli.files.csv.lines import Lines
from knncli.files.sources import OpenTable
from knncli.table.batch import Batch, Origin
from knncli.table.names import header_names
from knncli.table.settle import first_format

HEAD_BYTES = 1 << 20  # in which every column must appear
BLOCK_BYTES = 1 << 22
SAMPLE_ROWS = 100
Objects = dict[int, dict[str, Any]]  # by line


def read_json_lines(opened: OpenTable) -> Iterator[Batch]:
    name, request, reading = opened.source.name, opened.request, opened.reading
    lines = Lines(
        opened.stream, name, reading.encoding, reading.skip_footer, is_live=opened.is_live
    )
    lines.skip(reading.skip_rows)
    block, numbers = lines.take(HEAD_BYTES)
    if block.lstrip().startswith("["):
        raise KnnError(
            f"{name} is a JSON array. Put one whole object on each line, as jq -c '.[]' does."
        )
    objects: Objects | None = _objects(block.split("\n"), numbers.start, name)
    if not objects:
        raise KnnError(f"{name} is empty.")
    keys = list({key: None for one in objects.values() for key in one})
    origin = Origin(name, "line", request.locate(header_names(keys), name))
    own = dict(zip(origin.located.header, keys, strict=True))
    used = {column: own[column] for column in origin.located.used}
    value_format, floats = first_format(reading, request), origin.located.parsable(request)
    # A job that takes every column must not pass over one that first appears later.
    known = set(keys) if request.keep_all or request.is_whole else None
    while True:
        table, positions = None, np.arange(numbers.start, numbers.stop)
        if objects is None:
            table = _regular(block, len(numbers), used, floats, known)
        if table is None:
            objects = objects or _objects(block.split("\n"), numbers.start, name)
            _refuse_new_keys(objects, known, name)
            positions = np.array(list(objects), np.intp)
            table = pa.table(
                {
                    column: _column([one.get(key) for one in objects.values()])
                    for column, key in used.items()
                }
            )
        final = (int(positions[-1]) if len(positions) else 0) if lines.exhausted else None
        yield (batch := opened.settle(Batch(table, origin, positions, value_format, "", final)))
        if final is not None:
            return
        value_format, objects = batch.value_format, None
        block, numbers = lines.take(BLOCK_BYTES)


def _objects(lines: list[str], first_line: int, name: str) -> Objects:
    found = {}
    for number, line in enumerate(lines, first_line):
        if line.strip():
            try:
                found[number] = json.loads(line, object_pairs_hook=_without_repeats)
                if not isinstance(found[number], dict):
                    raise ValueError("it is not an object")
                if "\\ud" in line.lower():  # half of a surrogate pair is not text
                    json.dumps(found[number], ensure_ascii=False).encode()
            except (ValueError, RecursionError) as error:
                raise KnnError(
                    f"{name}, line {number}: {quoted(line)} is not one row of JSON Lines "
                    f"({getattr(error, 'msg', error)}). Put one whole object on each line."
                ) from None
    return found


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        raise ValueError("it repeats a key")
    return values


def _refuse_new_keys(objects: Objects, known: set[str] | None, name: str) -> None:
    for number, one in objects.items() if known else ():
        for key in one.keys() - (known or ()):
            raise KnnError(
                f"{name}, line {number}: the first rows have no {quoted(key)}. Give the first row "
                "every key, with null for a gap."
            )


def _column(values: list[Any]) -> pa.Array:
    """Text, if the values are of no one type."""
    with suppress(pa.ArrowException, OverflowError):
        if not {bool, float} <= set(map(type, values)):  # Arrow would make true 1.0
            cells = pa.array(values, from_pandas=True)
            return (
                cells.cast(pa.large_string()) if cells.type in (pa.null(), pa.string()) else cells
            )
    texts = [one if one is None or isinstance(one, str) else json.dumps(one) for one in values]
    return pa.array(texts, pa.large_string())


def _regular(
    block: str, count: int, used: dict[str, str], floats: set[str], known: set[str] | None
) -> pa.Table | None:
    with suppress(pa.ArrowException, KnnError):
        sample = _objects(block.split("\n", SAMPLE_ROWS)[:-1], 0, "").values()
        types = {
            key: _column([one.get(key) for one in sample]).type for key in known or used.values()
        }
        types |= {
            key: pa.float64()
            for column, key in used.items()
            if column in floats and types[key] == pa.int64()
        }
        options = pyarrow.json.ParseOptions(
            pa.schema(types), unexpected_field_behavior="error" if known else "ignore"
        )
        table = pyarrow.json.read_json(
            pa.BufferReader(block.encode()),
            pyarrow.json.ReadOptions(False, len(block) * 4 + 1),
            options,
        )
        # Arrow takes any spacing between objects, and `null` for one.
        if len(table) == count == block.count("}\n") and "}\n\n" not in block:
            return table.select(list(used.values())).rename_columns(list(used))
    return None
