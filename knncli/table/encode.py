"""Encode a batch as numbers and codes, by a stored schema. Nothing here infers a kind."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Array, Floats, Ints, Mask, Points, any_in_row
from knncli.core.transforms.globe import AXES
from knncli.errors import KnnError, quoted
from knncli.table.batch import Batch
from knncli.table.parse.dates import date_fault, read_dates
from knncli.table.parse.durations import read_durations
from knncli.table.parse.levels import MISSING, UNSEEN, level_texts
from knncli.table.parse.numbers import (
    is_marker,
    is_missing,
    looks_numeric,
    number_fault,
    read_number_columns,
    read_numbers,
)
from knncli.table.parse.text import as_text
from knncli.table.parse.vectors import read_vectors, vector_fault
from knncli.table.schema import CATEGORY, DATE, NUMBER, Feature, Schema

NO_FEATURE = "every feature is missing"


@dataclass(frozen=True)
class Encoded:
    batch: Batch
    schema: Schema
    points: Points  # NaN where a number is missing, infinity where it cannot be read
    missing: Mask  # (rows, features), in the order of `Schema.measured`
    unseen_examples: dict[str, str]  # by column

    @property
    def unreadable(self) -> Mask:
        return any_in_row(np.isinf(self.points.numbers))

    @property
    def unseen(self) -> Mask:
        """(rows, category columns)"""
        return (self.points.codes < 0) & ~self.missing[:, len(self.schema.numeric) :]

    @cached_property
    def bad(self) -> Mask:
        return self.unreadable | ~any_in_row(~self.missing)

    def faults(self, rows: Ints) -> list[str]:
        """What is wrong with each of these bad rows."""
        reasons = np.full(len(rows), NO_FEATURE, object)
        unreadable = np.isinf(self.points.numbers[rows])
        for feature in self.schema.features:
            if (
                feature.kind != CATEGORY
                and (here := unreadable[:, self.schema.spans[feature.name].start]).any()
            ):
                cells = self.batch.column(feature.name).take(rows[here])
                reasons[here] = [
                    f"column {quoted(feature.name)}: {one}"
                    for one in self._cell_faults(feature, cells)
                ]
        return list(reasons)

    def _cell_faults(self, feature: Feature, cells: pa.Array) -> list[str]:
        if feature.size:
            return [vector_fault(cells[row : row + 1], feature.size) for row in range(len(cells))]
        texts = as_text(cells).to_pylist()
        faults = {
            text: place_fault(text, feature.axis)
            if feature.axis
            else cell_fault(self.batch, feature.name, feature.kind, text)
            for text in set(texts)
        }
        return [faults[text] for text in texts]

    def first_fault(self, rows: Mask) -> str | None:
        if not len(first := np.flatnonzero(rows)[:1]):
            return None
        row = int(first[0])
        fault, advice = self.faults(first)[0], self.batch.footer_advice(row)
        return f"{self.batch.where(row)}{':' if fault == NO_FEATURE else ','} {fault}.{advice}"

    def refuse(self, rows: Mask, advice: str = "") -> None:
        if fault := self.first_fault(rows):
            raise KnnError(fault + advice)


def place_fault(text: str, axis: str) -> str:
    if not text.strip():
        return f"the {axis} is missing"
    return f"{quoted(text)} is not a {axis}, in degrees from {AXES[axis][0]} to {AXES[axis][1]}"


def cell_fault(batch: Batch, name: str, kind: str, text: str) -> str:
    return (
        date_fault(text, next(iter(batch.value_format.date_formats.get(name, ())), None))
        if kind == DATE
        else number_fault(text)
    )


def refuse_unreadable(batch: Batch, name: str, kind: str, values: Array, advice: str = "") -> None:
    for row in np.flatnonzero(np.isinf(values))[:1].tolist():
        text = as_text(batch.column(name)[row : row + 1])[0].as_py()
        fault = cell_fault(batch, name, kind, text)
        raise KnnError(f"{batch.where(row, name)}: {fault}.{batch.footer_advice(row) or advice}")


def encode(schema: Schema, batch: Batch) -> Encoded:
    numbers = read_number_columns(batch, list(schema.plain_numbers))
    if len(schema.plain_numbers) < len(schema.numeric):
        is_plain = np.array([one.name in schema.plain_numbers for one in schema.numeric])
        plain, numbers = numbers, np.empty((len(batch), len(is_plain)))
        numbers[:, is_plain] = plain
        for feature in schema.features:
            if feature.kind == CATEGORY or feature.name in schema.plain_numbers:
                continue
            if feature.size:
                numbers[:, schema.spans[feature.name]] = read_vectors(
                    batch.column(feature.name), feature.size
                )
                continue
            column = schema.spans[feature.name].start
            read = read_durations if feature.is_duration else partial(read_dates, feature.name)
            numbers[:, column] = read(batch.column(feature.name), batch.value_format)
    for column, feature in enumerate(schema.numeric[:2]):
        if feature.axis:  # a place is never guessed
            values, (low, high) = numbers[:, column], AXES[feature.axis]
            values[~((values >= low) & (values <= high))] = np.inf

    codes = np.empty((len(batch), len(schema.categories)), np.int32)
    blank = np.empty(codes.shape, bool)
    examples = {}
    for column, feature in enumerate(schema.categories):
        texts, which = level_texts(batch.column(feature.name), batch.value_format)
        known, is_blank = (
            feature.known.codes(texts, batch.value_format),
            is_marker(texts, [MISSING]),
        )
        is_blank |= (known == 0) & (feature.levels[0] == MISSING)
        codes[:, column], blank[:, column] = known[which], is_blank[which]
        for first in np.flatnonzero((known == UNSEEN) & ~is_blank)[:1]:
            examples[feature.name] = texts[first].as_py()
    missing = np.hstack([np.isnan(numbers), blank]) if schema.categories else np.isnan(numbers)
    return Encoded(batch, schema, Points(numbers, codes), missing, examples)


@dataclass(frozen=True)
class Truth:
    """A batch's targets. A label that the model lacks has a code past the model's classes."""

    values: Array
    present: Mask
    new_labels: list[str]


def read_truth(schema: Schema, batch: Batch) -> Truth:
    assert schema.target is not None
    cells = batch.column(schema.target)
    if not schema.classes:
        quantities = read_durations(cells, batch.value_format)
        refuse_unreadable(batch, schema.target, NUMBER, quantities)
        return Truth(quantities, ~np.isnan(quantities), [])

    texts, which = level_texts(cells, batch.value_format)
    codes = schema.labels.codes(texts, batch.value_format)
    absent = is_marker(texts, [MISSING])
    if looks_numeric(schema.labels.array).all():
        absent = is_missing(texts)
    is_new = (codes == UNSEEN) & ~absent
    new_labels = texts.filter(pa.array(is_new)).dictionary_encode()
    codes[is_new] = len(schema.classes) + new_labels.indices.to_numpy()
    return Truth(codes[which], ~absent[which], new_labels.dictionary.to_pylist())


def read_row_weights(batch: Batch, name: str, has_target: Mask) -> Floats:
    """Only a row that has a target needs one."""
    weights = np.where(has_target, read_numbers(batch.column(name), batch.value_format), 0)
    refuse_unreadable(batch, name, NUMBER, weights)
    for row in np.flatnonzero(~(weights >= 0))[:1].tolist():
        raise KnnError(f"{batch.where(row, name)}: a row's weight must be a number from 0 up.")
    return weights
