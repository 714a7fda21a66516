"""Hold a whole training table in memory: plain number columns parsed, the rest as written."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, narrowest
from knncli.table.batch import Batch
from knncli.table.dates import looks_dated
from knncli.table.kinds import has_id_name, is_counter
from knncli.table.names import Request
from knncli.table.numbers import read_number_columns, settle_decimal
from knncli.table.roles import Roles
from knncli.table.text import distinct

Reader = Callable[[Request], Iterator[Batch]]  # may be called twice
GLANCE = 64  # rows that rule out most text columns


@dataclass
class Gathered:
    numeric: dict[str, int]  # each plain number column's place in the blocks
    blocks: list[Array]
    batches: list[Batch]  # with every other column


def gather(read: Reader, roles: Roles) -> Gathered:
    """Text costs several times the memory of numbers, so columns are parsed as they arrive.

    The few that then turn out to need their text are read again.
    """
    single = [name for name in (roles.target, roles.group) if name]
    needed = tuple(dict.fromkeys([*single, *roles.ids, *roles.bystanders, *roles.candidates]))
    as_written = {*single, *roles.ids, *roles.categorical}
    hopeful = [
        name for name in roles.candidates if name not in as_written and not has_id_name(name)
    ]
    request = Request(needed)
    numeric: list[str] | None = None
    blocks, batches = [], []
    doubtful: set[str] = set()
    for batch in read(request):
        if not len(batch):
            continue
        settle_decimal(batch, hopeful if numeric is None else numeric)
        if numeric is None:
            numeric = _plain_numbers(batch, hopeful)
            request.numbers.update(numeric)
            others = sorted(set(needed) - set(numeric))
        block = read_number_columns(batch, numeric)
        if (unreadable := np.isinf(block)).any():
            doubtful.update(numeric[place] for place in np.flatnonzero(unreadable.any(axis=0)))
            request.numbers.difference_update(doubtful)
        blocks.append(narrowest(block))
        batches.append(batch.only(others))
    if numeric is None:
        return Gathered({}, [], [])

    doubtful.update(numeric[place] for place in _not_measurements(blocks))
    if doubtful:
        again = [*others, *sorted(doubtful)]
        decimals = [batch.spelling.decimal for batch in batches]
        batches = [batch.only(again) for batch in read(Request(needed)) if len(batch)]
        for batch, decimal in zip(batches, decimals, strict=False):
            batch.spelling.decimal = decimal
    places = {name: place for place, name in enumerate(numeric) if name not in doubtful}
    return Gathered(places, blocks, batches)


def _plain_numbers(batch: Batch, names: list[str]) -> list[str]:
    glance = batch[:GLANCE]
    if pattern := batch.spelling.reading.date_format:  # plain digits may then be dates
        names = [
            name
            for name in names
            if not looks_dated(distinct(glance.column(name))[0], pattern).any()
        ]
    unreadable = np.isinf(read_number_columns(glance, names)).any(axis=0)
    return [names[place] for place in np.flatnonzero(~unreadable)]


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
