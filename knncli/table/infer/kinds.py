"""Decide what a training column is, from all of its cells."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli import limits
from knncli.core.arrays import Array, Floats, Mask
from knncli.errors import KnnError, quoted
from knncli.table.batch import Batch
from knncli.table.encode import refuse_unreadable
from knncli.table.names import is_unnamed
from knncli.table.parse.dates import (
    fitting_formats,
    is_dated,
    looks_dated,
    read_dates,
    refuse_ambiguous,
)
from knncli.table.parse.levels import (
    MISSING,
    learn_levels,
    level_texts,
    respelled,
    with_one_spelling_of_booleans,
)
from knncli.table.parse.numbers import MARKERS, is_marker, looks_numeric, read_numbers
from knncli.table.parse.text import id_text, is_plain, matching
from knncli.table.parse.value_format import ValueFormat
from knncli.table.schema import CATEGORY, DATE, NUMBER, Feature

FEWEST_ROWS = 20  # in a shorter table, only a name can mark an identifier
LONGEST_ID = 100  # characters
_WITH_UNIT = r"^[+-]?[\d.,]+(?P<unit> ?[\pL°][\pL/²³]{0,9})$"
_ID_NAME = re.compile(
    r"(id|uuid|guid)[ _.-].*|.*id|idx|index|key|row([ _.]?(names?|no|num|number))?|#",
    re.IGNORECASE,
)
_WORD_ENDING_IN_ID = re.compile(
    r".*(acid|paid|valid|humid|liquid|solid|fluid|lipid|rapid|hybrid|[a-z]{3}oid)"
    r"|(.*[^a-z])?(aid|bid|grid|mid|kid|lid)",
    re.IGNORECASE,
)


def has_id_name(name: str) -> bool:
    return is_unnamed(name) or bool(
        _ID_NAME.fullmatch(name) and not _WORD_ENDING_IN_ID.fullmatch(name)
    )


def is_counter(values: Array) -> bool:
    """Every whole number from 0 or 1 up, once each, in any order: a shuffle changes nothing."""
    first = values.min()
    return bool(
        len(values) >= FEWEST_ROWS
        and first in (0, 1)
        and (np.sort(values) == np.arange(len(values)) + first).all()
    )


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
        return with_one_spelling_of_booleans(*learn_levels(parts))

    @cached_property
    def _counts(self) -> Array:
        """Rows per level, with none for the spellings of a missing number."""
        values, codes = self.levels
        return np.where(is_marker(values, MARKERS), 0, np.bincount(codes))

    def _share(self, levels: Mask) -> float:
        return float(self._counts[levels].sum() / max(self._counts.sum(), 1))

    @cached_property
    def number_share(self) -> float:
        values = self.levels[0]
        if self.different > FEWEST_ROWS:  # many amounts of one unit, unlike '36 months' or '3rd'
            units = pc.struct_field(pc.extract_regex(values, _WITH_UNIT), "unit").drop_null()
            if len(pc.unique(units)) == 1:
                values = pc.replace_substring(values, units[0].as_py(), "")
        return self._share(looks_numeric(values))

    @cached_property
    def date_share(self) -> float:
        given = self.value_format.date_format
        return self._share(looks_dated(self.levels[0], given))

    @property
    def different(self) -> int:
        return int(np.count_nonzero(self._counts))

    @property
    def files(self) -> list["Column"]:
        by_file = [list(same) for _, same in groupby(self.batches, lambda batch: batch.origin)]
        return [self] if len(by_file) == 1 else [Column(self.name, same) for same in by_file]

    @property
    def is_unique(self) -> bool:
        """90% different within each file, since each may number its rows afresh."""
        different = sum(part.different for part in self.files)
        return different >= max(0.9 * self._counts.sum(), 1)

    def identifier_reason(self) -> str | None:
        rows = len(self.levels[1])
        if has_id_name(self.name) and self.is_unique:
            return "identifier"
        if rows < FEWEST_ROWS or self.different <= rows / 2:
            return None
        # Numbers with a placeholder such as '-' are a feature to mend, not text to drop.
        words = np.count_nonzero(self._counts[~looks_numeric(self.levels[0])])
        if max(self.number_share, self.date_share) < 0.9 and words > 2:
            return "identifier or free text: most values differ"
        if self.different == rows and is_counter(read_numbers(self.levels[0], self.value_format)):
            return "identifier: a row counter"
        return None

    @property
    def can_name_rows(self) -> bool:
        """Prose and people's names are not copied to outputs unasked."""
        is_code = matching(self.levels[0], rf"\S{{0,{LONGEST_ID}}}").all()
        return self.is_unique and (has_id_name(self.name) or bool(is_code))

    def texts(self) -> pa.Array:
        parts = [id_text(batch.column(self.name)).cast(pa.large_string()) for batch in self.batches]
        return pa.concat_arrays(parts)

    def as_feature(self) -> tuple[Feature, Array]:
        """A column that is mostly numbers or dates must be wholly so."""
        values, codes = self.levels
        advice = f" If the column is a category, use --categorical {shlex.quote(self.name)}."
        if self.different == 1 and self._counts.sum() < len(codes):
            if self.number_share:
                values = pc.if_else(self._counts > 0, values, MISSING)
            return self._category(*respelled(values, codes))
        if self.date_share > 0.5:
            return self._dates(advice)
        if self.number_share > 0.5:
            return Feature(self.name, NUMBER), self.numbers(advice)
        return self.as_category()

    def as_category(self) -> tuple[Feature, Array]:
        return self._category(*self.levels)

    def _category(self, values: pa.Array, codes: Array) -> tuple[Feature, Array]:
        if len(values) > limits.LEVELS:
            raise KnnError(
                f"Column {quoted(self.name)} has {len(values):,} categories; the limit is "
                f"{limits.LEVELS:,}. Leave it out with --ignore."
            )
        return Feature(self.name, CATEGORY, tuple(values.to_pylist())), codes

    def numbers(self, advice: str = "") -> Floats:
        parts = [
            read_numbers(batch.column(self.name), batch.value_format) for batch in self.batches
        ]
        return self._joined(parts, NUMBER, advice)

    def _dates(self, advice: str) -> tuple[Feature, Array]:
        dated = Column(
            self.name, [batch for part in self.files for batch in part._with_date_format()]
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
