"""Decide what a training column is, from its different values."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli import limits
from knncli.core.arrays import Array, Floats, Ints, Mask, narrowest
from knncli.errors import KnnError, quoted
from knncli.table.batch import Batch
from knncli.table.encode import refuse_unreadable
from knncli.table.infer.column_names import has_code_name, has_id_name
from knncli.table.parse.dates import (
    fitting_formats,
    is_dated,
    looks_dated,
    read_dates,
    refuse_ambiguous,
)
from knncli.table.parse.durations import look_like_durations, read_durations
from knncli.table.parse.levels import (
    MISSING,
    learn_levels,
    level_texts,
    respelled,
    with_one_spelling,
)
from knncli.table.parse.numbers import is_missing, looks_numeric, read_numbers
from knncli.table.parse.text import id_text, is_plain, matching
from knncli.table.parse.value_format import ValueFormat
from knncli.table.parse.vectors import read_vectors, vector_fault, vector_sizes
from knncli.table.schema import CATEGORY, DATE, NUMBER, VECTOR, Feature

FEWEST_ROWS = 20  # in a shorter table, only a name can mark an identifier
LONGEST_ID = 100  # characters
MOST_UNITS = 5  # in a column of amounts, such as g and kg
COUNTER = "identifier: a row counter"
FREE_TEXT = "identifier or free text: most values differ"
LONG_CODE = r"\d{4,}"
_CODE = rf"\S{{0,{LONGEST_ID}}}"
_WITH_UNIT = r"^(?P<amount>[+-]?\p{Sc}?[\d.,]+)(?P<unit> ?[\pL°][\pL/²³]{0,9})$"


def is_counter(values: Array) -> bool:
    """Every whole number from 0 or 1 up, once each, in any order: a shuffle changes nothing."""
    first = values.min()
    return bool(
        len(values) >= FEWEST_ROWS
        and first in (0, 1)
        and (np.sort(values) == np.arange(len(values)) + first).all()
    )


def _share(found: Mask) -> float:
    return float(found.mean()) if len(found) else 0.0


@dataclass(frozen=True, eq=False)
class Column:
    """A whole column of the training table, as it was written."""

    name: str
    batches: Sequence[Batch]

    @property
    def value_format(self) -> ValueFormat:
        """The last batch's, which is the most settled."""
        return self.batches[-1].value_format

    @property
    def is_plain(self) -> bool:
        return all(is_plain(batch.column(self.name)) for batch in self.batches)

    @cached_property
    def levels(self) -> tuple[pa.Array, Array]:
        """The sorted values, and each row's code."""
        parts = [level_texts(batch.column(self.name), batch.value_format) for batch in self.batches]
        return with_one_spelling(*learn_levels(parts))

    @cached_property
    def _is_present(self) -> Mask:
        return ~is_missing(self.levels[0])

    @cached_property
    def values(self) -> pa.Array:
        """The different values, without the spellings of a missing number."""
        return self.levels[0].filter(self._is_present)

    @cached_property
    def _filled_rows(self) -> int:
        return int(np.count_nonzero(self._is_present[self.levels[1]]))

    @cached_property
    def number_share(self) -> float:
        values = self.values
        # Many amounts, unlike '36 months' or '3rd'.
        if len(values) > FEWEST_ROWS and matching(values, r".*\d.*\D").any():
            units = pc.unique(
                pc.struct_field(pc.extract_regex(values, _WITH_UNIT), "unit").drop_null()
            )
            # 1.5K and 2 kg are amounts, but 12A and 12B are seats.
            if len(units) == 1 or (
                1 < len(units) <= MOST_UNITS and matching(values, ".*[ .].*").any()
            ):
                values = pc.replace_substring_regex(values, _WITH_UNIT, r"\1")
        return _share(looks_numeric(values) | self._are_durations)

    @cached_property
    def _are_durations(self) -> Mask:
        return look_like_durations(self.values)

    @cached_property
    def date_share(self) -> float:
        return _share(looks_dated(self.values, self.value_format.date_format))

    @property
    def files(self) -> list[Column]:
        batches = (one for batch in self.batches for one in batch.by_file())
        by_file = [list(same) for _, same in groupby(batches, lambda batch: batch.origin)]
        return [self] if len(by_file) == 1 else [Column(self.name, same) for same in by_file]

    @cached_property
    def is_unique(self) -> bool:
        """90% different. Files may each number their rows afresh, but a folder's parts do not."""
        is_split = any(batch.origin.is_part for batch in self.batches)
        different = sum(len(part.values) for part in ([self] if is_split else self.files))
        return different >= max(0.9 * self._filled_rows, 1)

    @cached_property
    def _is_fractional(self) -> bool:
        return self.number_share > 0.5 and bool(matching(self.values, r".*\d*[.,]\d*[1-9].*").any())

    @cached_property
    def holds_codes(self) -> bool:
        """Whether its numbers stand for things, as postcodes do."""
        if self.date_share > 0.5:
            return False
        if matching(self.values, LONG_CODE).all() and matching(self.values, "0.*").any():
            return True
        return has_code_name(self.name) and self.number_share > 0 and not self._is_fractional

    def identifier_reason(self) -> str | None:
        rows, different = len(self.levels[1]), len(self.values)
        if has_id_name(self.name) and self.is_unique and not self._is_fractional:
            return "identifier"
        if rows < FEWEST_ROWS or different <= rows / 2:
            return None
        if self.holds_codes:
            return "identifier: a code that hardly repeats" if self.is_unique else None
        # Numbers with a placeholder such as '-' are a feature to mend, not text to drop.
        words = np.count_nonzero(~looks_numeric(self.values))
        if max(self.number_share, self.date_share) < 0.9 and words > 2:
            return FREE_TEXT
        if different == rows and is_counter(read_numbers(self.values, self.value_format)):
            return COUNTER
        return None

    @property
    def can_name_rows(self) -> bool:
        """Prose and people's names are not copied to outputs unasked."""
        is_code = matching(self.levels[0], _CODE).all()
        return self.is_unique and (has_id_name(self.name) or bool(is_code))

    @property
    def is_prose(self) -> bool:
        """Whether these first rows are text that would be neither a feature nor an id."""
        is_named = has_id_name(self.name) or has_code_name(self.name)
        if is_named or not self.is_plain or self.identifier_reason() != FREE_TEXT:
            return False
        return (
            max(self.number_share, self.date_share) < 0.5
            and not matching(self.levels[0], _CODE).all()
        )

    def texts(self) -> pa.Array:
        parts = [id_text(batch.column(self.name)).cast(pa.large_string()) for batch in self.batches]
        return pa.concat_arrays(parts)

    def as_feature(self) -> tuple[Feature, Array]:
        """A column whose values are mostly numbers or dates must be wholly so."""
        values, codes = self.levels
        advice = f" If the column is a category, use --categorical {shlex.quote(self.name)}."
        is_tick_box = len(self.values) == 1 and self._filled_rows < len(codes)
        if (is_tick_box and self.number_share) or self.holds_codes:
            return self._category(*respelled(pc.if_else(self._is_present, values, MISSING), codes))
        if is_tick_box or max(self.date_share, self.number_share) <= 0.5:
            return self.as_category()
        if self.date_share > 0.5:
            return self.dates(advice)
        return Feature(self.name, NUMBER, is_duration=self.is_duration), self.numbers(advice)

    def vector_size(self, *, is_forced: bool) -> int:
        """The length of list of numbers that most of its rows have; 0 if it is no vector."""
        counts = np.bincount(
            np.concatenate([vector_sizes(batch.column(self.name)) for batch in self.batches])
        )
        size = int(np.append(0, counts[1:]).argmax())
        if size > limits.COLUMNS:
            raise KnnError(
                f"Column {quoted(self.name)} has {size:,} numbers a row; "
                f"the limit is {limits.COLUMNS:,}."
            )
        return size if is_forced or 2 * counts[size] > counts.sum() else 0

    def as_vector(self, size: int, rows: Ints) -> tuple[Feature, Array]:
        """Only these rows need have one."""
        parts, start = [], 0
        for batch in self.batches:
            own = rows[slice(*rows.searchsorted([start, start := start + len(batch)]))] - (
                start - len(batch)
            )
            vectors = read_vectors(cells := batch.column(self.name), size)
            parts.append(vectors if len(own) == len(batch) else vectors[own])
            for row in own[np.isinf(parts[-1][:, 0])][:1].tolist():
                raise KnnError(
                    f"{batch.where(row, self.name)}: {vector_fault(cells[row : row + 1], size)}. "
                    f"Mend the row, or use --ignore {shlex.quote(self.name)}."
                )
        return Feature(self.name, VECTOR, size=size), narrowest(np.concatenate(parts))

    def as_category(self) -> tuple[Feature, Array]:
        return self._category(*self.levels)

    def _category(self, values: pa.Array, codes: Array) -> tuple[Feature, Array]:
        if len(values) > limits.LEVELS:
            raise KnnError(
                f"Column {quoted(self.name)} has {len(values):,} categories; the limit is "
                f"{limits.LEVELS:,}. Leave it out with --ignore."
            )
        return Feature(self.name, CATEGORY, tuple(values.to_pylist())), codes

    @property
    def is_duration(self) -> bool:
        """Beside plain numbers, whose unit is unknown, '3 days' is a cell to mend."""
        return bool(self._are_durations.any() and not looks_numeric(self.values).any())

    def numbers(self, advice: str = "") -> Floats:
        def read(reader: Callable[[pa.Array, ValueFormat], Floats]) -> list[Floats]:
            return [reader(batch.column(self.name), batch.value_format) for batch in self.batches]

        parts = read(read_numbers)
        if any(np.isinf(part).any() for part in parts) and self.is_duration:
            parts = read(read_durations)
        return self._joined(parts, NUMBER, advice)

    def dates(self, advice: str) -> tuple[Feature, Array]:
        is_typed = all(is_dated(batch.column(self.name)) for batch in self.batches)
        dated = (
            self
            if is_typed
            else Column(
                self.name, [batch for part in self.files for batch in part._with_date_format()]
            )
        )
        parts = [
            read_dates(self.name, one.column(self.name), one.value_format) for one in dated.batches
        ]
        patterns = dated.batches[0].value_format.date_formats.get(self.name, ())
        feature = Feature(self.name, DATE, date_format=patterns[0] if len(patterns) == 1 else None)
        return feature, dated._joined(parts, DATE, advice)

    def _with_date_format(self) -> Sequence[Batch]:
        """The batches of one file."""
        if is_dated(self.batches[0].column(self.name)):
            return self.batches
        patterns = fitting_formats(self.levels[0], [self.value_format.date_format])
        refuse_ambiguous(self.levels[0], patterns, self.batches[0].origin.name, self.name)
        value_format = self.value_format.with_dates(self.name, patterns)
        return [replace(batch, value_format=value_format) for batch in self.batches]

    def _joined(self, parts: list[Floats], kind: str, advice: str) -> Floats:
        for batch, values in zip(self.batches, parts, strict=True):
            refuse_unreadable(batch, self.name, kind, values, advice)
        return np.concatenate(parts)
