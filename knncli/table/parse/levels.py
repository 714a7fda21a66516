"""Read cells as text from a fixed list: categories and labels."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli.core.arrays import Array, Ints
from knncli.table.parse.numbers import MARKERS, is_marker, is_missing, read_numbers
from knncli.table.parse.text import distinct, matching
from knncli.table.parse.value_format import ValueFormat

MISSING = ""  # the level of an empty cell
UNSEEN = -1
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_TRUTHS = {"false": Decimal(0), "true": Decimal(1)}  # as databases export them
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:\.\d+)?))?", re.ASCII)


def level_texts(cells: pa.Array, value_format: ValueFormat) -> tuple[pa.Array, Ints]:
    """As `distinct`, with the user's markers of a missing value made empty."""
    texts, which = distinct(cells)
    if markers := value_format.markers:
        as_number = np.isnan(read_numbers(texts, value_format)) & ~is_missing(texts)
        texts = pc.if_else(is_marker(texts, markers) | as_number, MISSING, texts)
    return texts, which


def _meaning(text: str, decimal: str | None = ".") -> Hashable:
    """What two spellings of one value have in common."""
    if text[:1].isalpha():  # as most are, which then need no pattern
        return text.casefold()
    pointed = text.replace(",", ".") if decimal == "," else text
    if clock := _CLOCK.fullmatch(text):
        return tuple(Decimal(part or 0) for part in clock.groups())
    return Decimal(pointed) if _NUMBER.fullmatch(pointed) else text.casefold()


class Levels:
    """The known values of a column, in code-point order. A value's code is its position."""

    def __init__(self, values: Sequence[str]) -> None:
        self.values = tuple(values)

    @cached_property
    def array(self) -> pa.Array:
        return pa.array(self.values, pa.large_string())

    @cached_property
    def _by_meaning(self) -> dict[Hashable, int]:
        codes: dict[Hashable, int] = {}
        for code, value in enumerate(self.values):
            meaning = _meaning(value)
            codes[meaning] = UNSEEN if meaning in codes else code
        if self.values[:1] == (MISSING,) and all(map(_NUMBER.fullmatch, self.values[1:])):
            codes |= dict.fromkeys(map(_meaning, MARKERS), 0)  # among numbers, NA is a gap
        for word, number in _TRUTHS.items():
            if (word in codes) != (number in codes):
                codes[word] = codes[number] = codes.get(word, codes.get(number, UNSEEN))
        return codes

    def codes(self, texts: pa.Array, value_format: ValueFormat) -> Array:
        """An unknown text is a known value if it equals just one, ignoring case or as a number."""
        codes: Array = pc.index_in(texts, self.array).fill_null(UNSEEN).to_numpy(False, True)
        unknown = np.flatnonzero(codes == UNSEEN)
        codes[unknown] = [
            self._by_meaning.get(_meaning(text, value_format.decimal), UNSEEN)
            for text in texts.take(unknown).to_pylist()
        ]
        return codes


def learn_levels(parts: Sequence[tuple[pa.Array, Ints]]) -> tuple[pa.Array, Array]:
    """The sorted values of a column that comes in `level_texts` parts, and each row's code."""
    values = pc.unique(pa.chunked_array([texts for texts, _ in parts], pa.large_string())).sort()
    every_code = pc.index_in(pa.concat_arrays([texts for texts, _ in parts]), values).to_numpy()
    by_part = np.split(every_code, np.cumsum([len(texts) for texts, _ in parts]))
    return values, np.concatenate(
        [codes[which] for codes, (_, which) in zip(by_part, parts, strict=False)]
    )


def respelled(values: pa.Array, codes: Array) -> tuple[pa.Array, Array]:
    """Sort `values` anew, merging equal ones and dropping those that no row has."""
    is_used = np.bincount(codes, minlength=len(values)) > 0
    return learn_levels([(values.filter(is_used), (np.cumsum(is_used) - 1)[codes])])


def with_one_spelling(values: pa.Array, codes: Array) -> tuple[pa.Array, Array]:
    """Merge 1.0 with 1 in a column of whole numbers, and TRUE with True in one of booleans."""
    is_gap = is_missing(values)
    if (matching(values, r"[+-]?\d+([.,]0+)?") | is_gap).all():
        bare = pc.replace_substring_regex(values, r"(\d)[.,]0+$", r"\1")
        return respelled(bare, codes) if len(pc.unique(bare)) < len(values) else (values, codes)
    if not (is_marker(values, ("true", "false")) | is_gap).all():
        return values, codes
    texts, counts = values.to_pylist(), np.bincount(codes, minlength=len(values))
    commonest = {texts[code].lower(): texts[code] for code in np.argsort(counts, kind="stable")}
    return respelled(pa.array([commonest[text.lower()] for text in texts], values.type), codes)


def twins(values: Iterable[str]) -> list[str]:
    """The first values that differ only in letter case, width or a full stop, if any do."""
    by_folded = defaultdict(list)
    for value in values:
        by_folded[
            unicodedata.normalize("NFKC", value).casefold().removesuffix(".") or value
        ].append(value)
    return next((alike for alike in by_folded.values() if len(alike) > 1), [])


def natural_order(labels: Sequence[str]) -> list[int]:
    """Positions in the order that people expect: 2 before 10."""
    keys = [
        (0, Decimal(label), "") if _NUMBER.fullmatch(label) else (1, Decimal(), label)
        for label in labels
    ]
    return sorted(range(len(labels)), key=keys.__getitem__)
