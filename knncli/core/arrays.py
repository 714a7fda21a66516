"""Array types, and helpers for ragged lists stored as flat arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Elements per step of an element-wise loop: fits the L2 cache, yet hides the cost of a call.
CHUNK = 1 << 16
EINSUM_BUFFER = 8192  # elements


@dataclass(frozen=True)
class Points:
    """Rows as the core sees them."""

    numbers: Array  # (rows, number columns), any real dtype
    codes: Array  # (rows, category columns), int32; negative means unseen
    vectors: Ints | None = None  # for each number column: the vector that it is part of, or -1

    @classmethod
    def of_numbers(cls, numbers: Array) -> Points:
        return cls(numbers, np.empty((len(numbers), 0), np.int32))

    def with_numbers(self, numbers: Array) -> Points:
        return Points(numbers, self.codes)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: Ints | slice) -> Points:
        if isinstance(rows, slice):
            return Points(self.numbers[rows], self.codes[rows], self.vectors)
        return Points(self.numbers.take(rows, axis=0), self.codes.take(rows, axis=0), self.vectors)

    @property
    def width(self) -> int:
        return int(self.numbers.shape[1] + self.codes.shape[1])


def spans(total: int, step: int) -> Iterator[slice]:
    """Cut range(total) into slices of at most `step`."""
    step = max(step, 1)
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def row_spans(rows: int, width: int, elements: int = CHUNK) -> Iterator[slice]:
    """Cut a (rows, width) matrix into slices of about `elements` cells."""
    return spans(rows, elements // max(width, 1))


def offsets(sizes: Ints) -> Ints:
    """Where each of several consecutive runs begins."""
    return np.cumsum(sizes) - sizes


def ranges(starts: Ints, sizes: Ints) -> Ints:
    """Concatenate arange(start, start + size) for every pair."""
    return np.repeat(starts - offsets(sizes), sizes) + np.arange(sizes.sum())


def run_starts(ordered: Array) -> Mask:
    """Mark the elements that differ from the one before."""
    starts = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts


def group_order(keys: Ints, key_count: int) -> Ints:
    """A stable argsort of keys in range(key_count), several times faster than the general one."""
    if key_count <= 1 << 16:
        return np.argsort(keys.astype(np.uint16), kind="stable")  # a radix sort
    position_bits = len(keys).bit_length()
    packed = (keys.astype(np.intp) << position_bits) | np.arange(len(keys))
    packed.sort()
    return packed & ((1 << position_bits) - 1)


def sum_rows(subscripts: str, *matrices: Array) -> Floats:
    """An `einsum` over the columns, which rounds a row the same wherever it stands.

    BLAS does not, and neither does `einsum` itself on a lone row that is longer than its buffer.
    """
    total: Floats = np.einsum(subscripts, *(one[..., :EINSUM_BUFFER] for one in matrices))
    for start in range(EINSUM_BUFFER, matrices[0].shape[1], EINSUM_BUFFER):
        total += np.einsum(
            subscripts, *(one[..., start : start + EINSUM_BUFFER] for one in matrices)
        )
    return total


def row_maxima(sizes: Array) -> Array:
    # NumPy reduces short rows slowly, so a narrow matrix is reduced down its transpose.
    maxima: Array = sizes.T.copy().max(axis=0) if sizes.shape[1] < 32 else sizes.max(axis=1)
    return maxima


def column_extremes(numbers: Array) -> tuple[Floats, Floats]:
    """Each column's least and greatest value; NaN if it has none."""

    def down_columns(extreme: np.ufunc) -> Floats:
        # NumPy is slow on short rows, so 64 of them are first laid side by side.
        rest, whole = numbers, len(numbers) // 64 * 64
        if whole and numbers.size:
            folded = extreme.reduce(numbers[:whole].reshape(-1, 64 * numbers.shape[1]))
            rest = np.vstack([folded.reshape(64, -1), numbers[whole:]])
        extremes: Floats = extreme.reduce(rest).astype(np.float64)
        return extremes

    return down_columns(np.fmin), down_columns(np.fmax)


def any_in_row(cells: Mask) -> Mask:
    """`any(axis=1)` is slow on short rows. This is quick where cells are mostly alike."""
    if cells.shape[1] and cells.all():
        return np.ones(len(cells), bool)
    rows = np.zeros(len(cells), bool)
    rows[np.flatnonzero(cells) // max(cells.shape[1], 1)] = True
    return rows


def narrowest(numbers: Array) -> Array:
    """The same values in the smallest type that holds them exactly."""
    for dtype in (np.uint8, np.int16, np.float32):
        if np.dtype(dtype).itemsize >= numbers.itemsize:
            break
        with np.errstate(all="ignore"):
            # The first rows rule out most types before the whole matrix is converted.
            for part in (numbers[:16], numbers):
                narrow = part.astype(dtype)
                if not ((narrow == part).all() or np.array_equal(narrow, part, equal_nan=True)):
                    break
            else:
                return narrow
    return numbers


def spread_sample(total: int, size: int) -> Ints:
    """Up to `size` sorted positions from all over range(total), the same on every run."""
    if total <= size:
        return np.arange(total)
    stride = total // size
    # The jitter keeps a periodic table from showing only one phase.
    return np.arange(size) * total // size + np.random.default_rng(0).integers(stride, size=size)


def merged_sample(
    first: Array, first_rows: int, second: Array, second_rows: int, most: int
) -> Array:
    """Up to `most` rows of two samples, in proportion to the rows that they stand for."""
    share = round(most * second_rows / max(first_rows + second_rows, 1))
    parts = ((first, most - share), (second, share))
    return np.concatenate([part[spread_sample(len(part), max(size, 1))] for part, size in parts])
