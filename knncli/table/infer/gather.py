"""Hold a whole training table in memory: plain number columns parsed, the rest as written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from knncli.core.arrays import Array, Mask, column_extremes, narrowest
from knncli.table.batch import Batch
from knncli.table.infer.column_names import has_code_name, has_id_name
from knncli.table.infer.kinds import FREE_TEXT, LONG_CODE, Column, is_counter
from knncli.table.infer.roles import Roles
from knncli.table.parse.dates import looks_dated
from knncli.table.parse.levels import level_texts
from knncli.table.parse.numbers import is_missing, looks_numeric, read_number_columns
from knncli.table.parse.text import as_text, distinct, is_plain, is_text, matching
from knncli.table.request import Request

GLANCE = 64  # rows that rule out most text columns


@dataclass
class Gathered:
    numeric: dict[str, int]  # each plain number column's place in the blocks
    blocks: list[Array]
    batches: list[Batch]  # with every other column
    left_out: dict[str, str]  # columns that were not kept, with the reason


def gather(
    first_batch: Callable[[Request], Batch],
    read: Callable[[Request], Iterator[Batch]],
    roles: Roles,
) -> Gathered:
    """Text costs several times the memory of numbers, so columns are parsed as they arrive.

    Free text is only counted. The few that then turn out to need their text are read again.
    """
    single = [name for name in (roles.target, roles.group, roles.time, roles.row_weight) if name]
    needed = tuple(dict.fromkeys([*single, *roles.ids, *roles.bystanders, *roles.candidates]))
    not_numbers = {roles.group, *roles.ids, *roles.categorical}
    amounts = [
        name
        for name in dict.fromkeys((roles.target, roles.time, roles.row_weight, *roles.candidates))
        if name and name not in not_numbers
    ]
    first = first_batch(Request(needed))
    glance = first[:GLANCE]
    hopeful, long_codes = _look_numeric(glance, amounts)
    as_written = {
        roles.target,
        roles.row_weight,
        roles.time,
        *roles.declared_categorical,
        *roles.index,
    }
    numeric = [
        name
        for name in hopeful
        if not (name in as_written or has_id_name(name) or has_code_name(name))
    ]
    long_codes = [name for name in long_codes if name in numeric]  # a leading zero may yet come
    request = Request(
        needed,
        numbers=tuple(amounts),
        parsed=frozenset(numeric) - set(long_codes),
        summed=tuple(hopeful),
        is_whole=not roles.features,
    )

    unforced = set(roles.candidates) - set(hopeful) - roles.forced - {*single, *roles.index}
    prose: dict[str, list[Array]] = {
        name: [] for name in unforced if Column(name, [first[:1000]]).is_prose
    }
    others = sorted(set(needed) - set(numeric) - set(prose))
    del first, glance
    blocks, batches = [], []
    doubtful: set[str] = set()
    for batch in filter(len, read(request)):
        block = read_number_columns(batch, numeric)
        if (unreadable := np.isinf(block)).any():
            doubtful.update(numeric[place] for place in np.flatnonzero(unreadable.any(axis=0)))
        doubtful.update(name for name in long_codes if _has_leading_zero(batch.column(name)))
        for name, hashes in prose.items():
            hashes.append(_value_hashes(batch, name))
        blocks.append(narrowest(block))
        batches.append(batch.only(others))
    if not batches:
        return Gathered({}, [], [], {})

    doubtful.update(numeric[place] for place in _not_measurements(blocks))
    half = sum(map(len, batches)) / 2
    doubtful.update(
        name for name, hashes in prose.items() if len(pd.unique(np.concatenate(hashes))) <= half
    )
    if doubtful:
        again = replace(request, parsed=request.parsed - doubtful, summed=())
        batches = [batch.only([*others, *sorted(doubtful)]) for batch in filter(len, read(again))]
    places = {name: place for place, name in enumerate(numeric) if name not in doubtful}
    return Gathered(places, blocks, batches, dict.fromkeys(set(prose) - doubtful, FREE_TEXT))


def _value_hashes(batch: Batch, name: str) -> Array:
    """Enough to count a column's different values, in far less room than its text."""
    texts, _ = level_texts(batch.column(name), batch.value_format)
    return pd.util.hash_array(texts.filter(~is_missing(texts)).to_numpy(False), categorize=False)


def _look_numeric(glance: Batch, names: list[str]) -> tuple[list[str], list[str]]:
    """The columns whose first cells are numbers, and those of them with four digits or more."""
    cells = {name: glance.column(name) for name in names}
    names = [name for name in names if is_plain(cells[name])]
    if not (names and len(glance)):
        return names, names
    texts, which = distinct(
        pa.concat_arrays([as_text(cells[name]).cast(pa.large_string()) for name in names])
    )
    is_gap = is_missing(texts, glance.value_format.markers)

    def wholly(fits: Mask) -> list[str]:
        by_column = (fits | is_gap)[which].reshape(len(names), -1)
        return [names[place] for place in np.flatnonzero(by_column.all(axis=1))]

    fits = looks_numeric(texts)
    if pattern := glance.value_format.date_format:  # plain digits may then be dates
        fits &= ~looks_dated(texts, pattern)
    return wholly(fits), wholly(fits & matching(texts, LONG_CODE))


def _has_leading_zero(cells: pa.Array) -> bool:
    return is_text(cells) and bool(matching(cells, r"\s*0\d{3,}\s*").any())


def _not_measurements(blocks: list[Array]) -> list[int]:
    """The places of row counters, and of columns with gaps and at most one value."""
    rows = sum(map(len, blocks))
    lows, highs = zip(*map(column_extremes, blocks), strict=True)
    low, high = np.fmin.reduce(lows), np.fmax.reduce(highs)
    suspects = np.flatnonzero(
        ~(low < high) | ((high == low + (rows - 1)) & (low >= 0) & (low <= 1))
    )
    columns = (np.concatenate([block[:, place] for block in blocks]) for place in suspects)
    return [
        int(place)
        for place, values in zip(suspects, columns, strict=True)
        if (is_counter(values) if low[place] < high[place] else np.isnan(values).any())
    ]
