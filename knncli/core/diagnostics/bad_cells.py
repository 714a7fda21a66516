"""Values far outside the rest of their column: sentinels, typos and other units."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, run_starts
from knncli.core.diagnostics.check import RowCheck
from knncli.core.profile import present, sorted_columns

FEWEST_VALUES = 10
MOST_BAD = 0.06  # of a column; more is a second population
MOST_SENTINELS = 0.4
LEAST_JUMP = 3  # times as far from the median as the value before
LEAST_SENTINEL_JUMP = 1.5
UNLIKELY = 7  # a tail makes a jump this many times its usual one about once in a thousand columns
TAIL_STEPS = 7  # each leaves a quarter of the rows beyond it
_SENTINEL = re.compile(r"-?9{2,}[98]?(\.9+)?|-9|9\.9+e\+\d+|1e\+\d{2,}")


@dataclass(frozen=True)
class BadCells(RowCheck):
    """The arrays have an entry per bad cell, in order of row."""

    rows: Ints
    columns: Ints
    ranges: dict[int, tuple[float, float]]  # by column: that of its other values


def find_bad_cells(columns: Mapping[int, Array], size: int) -> BadCells:
    """Flags the last `size` values of each column. Any before them only show what is usual."""
    ranges, found = {}, [np.arange(0)]
    for place, values in columns.items():
        low, high = ranges[place] = usual_range(present(sorted_columns(values[:, None])[0]))
        own = values[len(values) - size :].astype(np.float64)
        found.append(np.flatnonzero((own < low) | (own > high)))
    rows, places = np.concatenate(found), np.repeat([0, *columns], [*map(len, found)])
    flags, order = np.bincount(rows, minlength=size) > 0, np.argsort(rows, stable=True)
    return BadCells("bad_cell", flags, rows[order], places[order], ranges)


def usual_range(ordered: Floats) -> tuple[float, float]:
    """The least and greatest of these sorted values that are not bad."""
    if len(ordered) < FEWEST_VALUES:
        return -np.inf, np.inf
    start, stop = _far_count(-ordered[::-1], -1), len(ordered) - _far_count(ordered, 1)
    if ordered[0] > 0:  # a value in too large a unit is near 0, and only its logarithm is far
        tiny = _far_count(-np.log(ordered[::-1]), 0)
        start = max(start, tiny * (tiny <= max(MOST_BAD / 2 * len(ordered), 1)))
    start = max(start, _negative_markers(ordered))
    rest = ordered[start:stop]
    rest = rest[(rest >= -_light_tail_end(-rest[::-1])) & (rest <= _light_tail_end(rest))]
    return float(rest[0]), float(rest[-1])


def _is_sentinel(value: float) -> bool:
    return bool(
        _SENTINEL.fullmatch(f"{value:.7g}" if value % 1 or abs(value) > 1e15 else f"{value:.0f}")
    )


def _far_count(ordered: Floats, sign: int) -> int:
    """How many of the highest values lie beyond a jump that the tail below does not explain.

    Times `sign`, they are the values as written. In a power-law tail, the j-th jump from the top,
    in logarithms, is about 1/j of the usual one (Rényi), which Hill's estimator gives.
    """
    size, median = len(ordered), ordered[len(ordered) // 2]
    first = np.flatnonzero(run_starts(ordered))
    values, beyond = ordered[first], size - first
    body = ordered[size * 3 // 4] - ordered[size // 4]
    reach = np.maximum(values - median, body / 2)
    # In a column that is mostly one value, the others on the far side give the scale.
    if not body:
        reach = np.maximum(reach, median - values[values <= median][-2:][0])
    with np.errstate(over="ignore"):
        jumps = np.flatnonzero(reach[1:] > LEAST_SENTINEL_JUMP * reach[:-1]) + 1
    for at in jumps[beyond[jumps] <= MOST_SENTINELS * size].tolist():
        kinds = len(values) - at
        if (
            kinds <= 2
            and all(_is_sentinel(sign * value) for value in values[at:])
            and (abs(values[at]) > 500 or reach[at] > LEAST_JUMP * reach[at - 1] > 0)
        ):
            return int(beyond[at])
        if reach[at - 1] and kinds <= at and beyond[at] <= max(MOST_BAD * size, 1):
            tail = np.log(reach[:at][reach[:at] > 0][-max(at // 20, 10) :])
            usual = float(np.mean(tail[1:] - tail[0])) if len(tail) > 1 else 0.0
            if np.log(reach[at]) - tail[-1] > max(
                np.log(LEAST_JUMP), UNLIKELY * usual / min(kinds, 3)
            ):
                return int(beyond[at])
    return 0


def _negative_markers(ordered: Floats) -> int:
    """How many values are a -1 or -999 in a column that is otherwise never negative."""
    count = int(np.searchsorted(ordered, 0))
    if not 0 < count <= MOST_SENTINELS * len(ordered) or ordered[0] != ordered[count - 1]:
        return 0
    lowest = np.unique(ordered[count:])[:3]
    is_apart = len(lowest) == 3 and lowest[0] + 1 > 5 * (lowest[2] - lowest[0])
    return count if _is_sentinel(ordered[0]) or (ordered[0] == -1 and is_apart) else 0


def _light_tail_end(ordered: Floats) -> float:
    """Where a light tail would have ended long since. It shows slips that leave no gap."""
    if len(ordered) < 200:
        return np.inf
    inner, middle, outer = ordered[(np.array([0.6, 0.9, 0.975]) * len(ordered)).astype(np.intp)]
    if middle == inner or outer - middle > 1.3 * (middle - inner):
        return np.inf
    growth = max((outer - middle) / (middle - inner), 1)
    step = max(outer - middle, (middle - inner) / 2)
    end = float(outer + step * (growth ** np.arange(1, TAIL_STEPS + 1)).sum())
    # Many values just beyond it are the column's own second hump.
    is_hump = ordered[-1 - len(ordered) // 300] > end and ordered[-1] - inner < 5 * (end - inner)
    return np.inf if is_hump else end
