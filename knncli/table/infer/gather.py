"""Hold a whole training table in memory: plain number columns parsed, the rest as written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Array, narrowest
from knncli.table.batch import Batch
from knncli.table.infer.kinds import has_id_name, is_counter
from knncli.table.infer.roles import Roles
from knncli.table.parse.dates import looks_dated
from knncli.table.parse.numbers import is_missing, looks_numeric, read_number_columns
from knncli.table.parse.text import as_text, distinct, is_plain
from knncli.table.request import Request

GLANCE = 64  # rows that rule out most text columns


@dataclass
class Gathered:
    numeric: dict[str, int]  # each plain number column's place in the blocks
    blocks: list[Array]
    batches: list[Batch]  # with every other column


def gather(
    first_batch: Callable[[Request], Batch],
    read: Callable[[Request], Iterator[Batch]],
    roles: Roles,
) -> Gathered:
    """Text costs several times the memory of numbers, so columns are parsed as they arrive.

    The few that then turn out to need their text are read again.
    """
    single = [name for name in (roles.target, roles.group) if name]
    needed = tuple(dict.fromkeys([*single, *roles.ids, *roles.bystanders, *roles.candidates]))
    not_numbers = {roles.group, *roles.ids, *roles.categorical}
    amounts = [
        name for name in (roles.target, *roles.candidates) if name and name not in not_numbers
    ]
    hopeful = _look_numeric(first_batch(Request(needed))[:GLANCE], amounts)
    numeric = [name for name in hopeful if name != roles.target and not has_id_name(name)]
    request = Request(
        needed, numbers=tuple(amounts), parsed=frozenset(numeric), summed=tuple(hopeful)
    )

    others = sorted(set(needed) - set(numeric))
    blocks, batches = [], []
    doubtful: set[str] = set()
    for batch in filter(len, read(request)):
        block = read_number_columns(batch, numeric)
        if (unreadable := np.isinf(block)).any():
            doubtful.update(numeric[place] for place in np.flatnonzero(unreadable.any(axis=0)))
        blocks.append(narrowest(block))
        batches.append(batch.only(others))
    if not batches:
        return Gathered({}, [], [])

    doubtful.update(numeric[place] for place in _not_measurements(blocks))
    if doubtful:
        again = replace(request, parsed=request.parsed - doubtful, summed=())
        batches = [batch.only([*others, *sorted(doubtful)]) for batch in filter(len, read(again))]
    places = {name: place for place, name in enumerate(numeric) if name not in doubtful}
    return Gathered(places, blocks, batches)


def _look_numeric(glance: Batch, names: list[str]) -> list[str]:
    """The columns whose first cells are all numbers or missing."""
    cells = {name: glance.column(name) for name in names}
    names = [name for name in names if is_plain(cells[name])]
    if not (names and len(glance)):
        return names
    texts, which = distinct(
        pa.concat_arrays([as_text(cells[name]).cast(pa.large_string()) for name in names])
    )
    fits = looks_numeric(texts) | is_missing(texts, glance.value_format.markers)
    if pattern := glance.value_format.date_format:  # plain digits may then be dates
        fits &= ~looks_dated(texts, pattern)
    return [
        names[place] for place in np.flatnonzero(fits[which].reshape(len(names), -1).all(axis=1))
    ]


def _not_measurements(blocks: list[Array]) -> list[int]:
    """The places of row counters, and of columns with gaps and at most one value."""
    rows = sum(map(len, blocks))
    low = np.fmin.reduce([_down_columns(np.fmin, block) for block in blocks])
    high = np.fmax.reduce([_down_columns(np.fmax, block) for block in blocks])
    suspects = np.flatnonzero(
        ~(low < high) | ((high == low + (rows - 1)) & (low >= 0) & (low <= 1))
    )
    columns = (np.concatenate([block[:, place] for block in blocks]) for place in suspects)
    return [
        int(place)
        for place, values in zip(suspects, columns, strict=True)
        if (is_counter(values) if low[place] < high[place] else np.isnan(values).any())
    ]


def _down_columns(extreme: np.ufunc, block: Array) -> Array:
    # NumPy is slow on short rows, so 64 of them are first laid side by side.
    whole = len(block) // 64 * 64
    if whole and block.size:
        folded = extreme.reduce(block[:whole].reshape(-1, 64 * block.shape[1]))
        block = np.vstack([folded.reshape(64, -1), block[whole:]])
    extremes: Array = extreme.reduce(block).astype(np.float64)
    return extremes
