"""Recognise the rows of an earlier audit by their values, wherever they have moved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from knncli.commands.audit.rows import Rows
from knncli.core.arrays import Array, Mask, run_starts
from knncli.core.hashing import mixed, value_bits
from knncli.errors import KnnError, quoted
from knncli.files.reader import read_batches
from knncli.files.sources import find_sources
from knncli.options import Reading
from knncli.table.names import folded
from knncli.table.parse.numbers import read_numbers
from knncli.table.parse.text import as_text, matching
from knncli.table.parse.value_format import ValueFormat
from knncli.table.request import Request

COLUMN = "fingerprint"
PREFIX = "r"  # so that no spreadsheet takes one for a number


@dataclass(frozen=True)
class Baseline:
    path: str
    fingerprints: Array  # sorted

    @classmethod
    def read(cls, path: str) -> Baseline:
        digits = []
        for batch in read_batches(find_sources([path]), Request((), (COLUMN,)), Reading()):
            if not batch.has(COLUMN):
                raise KnnError(
                    f"{path} has no column {quoted(COLUMN)}. Write it anew with audit -o."
                )
            texts = as_text(batch.column(COLUMN))
            for row in np.flatnonzero(~matching(texts, f"({PREFIX}[0-9a-f]{{16}})?"))[:1].tolist():
                raise KnnError(
                    f"{batch.where(row, COLUMN)}: {quoted(texts[row])} is not a fingerprint."
                )
            digits.append("".join(texts.to_pylist()).replace(PREFIX, ""))
        return cls(
            path, np.sort(np.frombuffer(bytes.fromhex("".join(digits)), ">u8").astype(np.uint64))
        )

    def is_new(self, prints: Array) -> Mask:
        """Of equal rows, only as many are accepted as there were."""
        order, places = np.argsort(prints, stable=True), np.arange(len(prints))
        ordered, new = prints[order], np.empty(len(prints), bool)
        copy = places - np.maximum.accumulate(places * run_starts(ordered))
        known = self.fingerprints.searchsorted(ordered, "right") - self.fingerprints.searchsorted(
            ordered
        )
        new[order] = copy >= known
        return new


def fingerprints(rows: Rows) -> Array:
    """Of each row's features, target and ids. They survive another file format or column order."""
    total = np.zeros(len(rows), np.uint64)
    for column, (feature, values) in enumerate(zip(rows.features, rows.columns, strict=False)):
        if feature.levels:
            # A level that spells a number hashes as that number, since kinds depend on other rows.
            numbers = read_numbers(feature.known.array, ValueFormat("."))
            by_level = np.where(
                np.isinf(numbers), _text_hashes(feature.levels), _number_hashes(numbers)
            )
            hashes = np.append(by_level, np.uint64(0))[
                np.nan_to_num(values, nan=-1).astype(np.intp)
            ]
        else:
            hashes = _number_hashes(values)
        total += mixed(hashes * (_text_hashes([folded(rows.name_of(column))]) | 1))
    for texts in rows.lasting_ids.values():
        total += mixed(_text_hashes(texts.to_pylist()))
    return total


def spelled(prints: Array) -> pa.Array:
    digits = np.frombuffer(prints.astype(">u8").tobytes().hex().encode(), "S16")
    return pa.array(np.strings.add(PREFIX.encode(), digits), pa.binary()).cast(pa.string())


def _number_hashes(values: Array) -> Array:
    """0 for a gap. A fraction counts as a float32, since programs alter its last digits."""
    with np.errstate(over="ignore"):
        rounded = np.where(values == np.rint(values), values, values.astype(np.float32))
    return np.where(np.isnan(values), np.uint64(0), mixed(value_bits(rounded) + 1))


def _text_hashes(texts: Sequence[str]) -> Array:
    return pd.util.hash_array(np.array(texts, object), categorize=False)
