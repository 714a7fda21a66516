"""Read a whole table by a model's schema, with its targets if it has them."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knncli.commands.shared.context import Context
from knncli.core.arrays import Array, Mask, Points, any_in_row, narrowest
from knncli.files.reader import read_batches
from knncli.model import Model
from knncli.table.batch import Batch
from knncli.table.encode import Encoded, Truth, read_truth
from knncli.table.parse.levels import level_texts
from knncli.table.parse.text import id_text


@dataclass(frozen=True)
class NewRows:
    points: Points
    has_missing: Mask
    has_unseen: Mask
    unseen: dict[str, Counter[str]]  # by column: the rows with each value that training lacks
    truth: Truth | None
    ids: dict[str, pa.Array]


class _Part(NamedTuple):
    numbers: Array
    codes: Array
    has_missing: Mask
    has_unseen: Mask
    targets: Array
    has_target: Mask


def read_new_rows(context: Context, model: Model, chosen_ids: tuple[str, ...] = ()) -> NewRows:
    context.progress("Reading", None)
    target, id_names = model.schema.target or "", chosen_ids or model.schema.ids
    request = model.schema.request(chosen_ids, (*id_names, target))
    parts: list[_Part] = []
    ids: dict[str, list[pa.Array]] = defaultdict(list)
    unseen: dict[str, Counter[str]] = defaultdict(Counter)
    for batch in read_batches(context.sources, request, context.reading):
        encoded = model.encode(batch)
        encoded.refuse(encoded.unreadable)
        truth = _truth(model, batch, unseen[target])
        _count_unseen(encoded, unseen)
        numbers, codes = narrowest(encoded.points.numbers), encoded.points.codes
        signs = any_in_row(encoded.missing), any_in_row(encoded.unseen)
        parts.append(_Part(numbers, codes, *signs, truth.values, truth.present))
        for name in id_names:
            cells = id_text(batch.column(name)) if batch.has(name) else pa.nulls(len(batch))
            ids[name].append(cells.cast(pa.large_string()))

    whole = _Part(*map(np.concatenate, zip(*parts, strict=True)))
    joined = {name: pa.concat_arrays(cells) for name, cells in ids.items()}
    return NewRows(
        Points(whole.numbers, whole.codes),
        whole.has_missing,
        whole.has_unseen,
        unseen,
        Truth(whole.targets, whole.has_target, list(unseen[target]))
        if whole.has_target.any()
        else None,
        {name: cells for name, cells in joined.items() if cells.null_count < len(cells)},
    )


def _truth(model: Model, batch: Batch, new_labels: Counter[str]) -> Truth:
    """With one code, just past the model's classes, for every label that it lacks."""
    if not batch.has(model.schema.target or ""):
        return Truth(np.zeros(len(batch), np.int32), np.zeros(len(batch), bool), [])
    truth, count = read_truth(model.schema, batch), len(model.classes)
    if not truth.new_labels:
        return truth
    sizes = np.bincount(truth.values[truth.values >= count] - count)
    new_labels.update(dict(zip(truth.new_labels, sizes.tolist(), strict=True)))
    return Truth(np.minimum(truth.values, count), truth.present, [])


def _count_unseen(encoded: Encoded, unseen: dict[str, Counter[str]]) -> None:
    for feature, codes in zip(encoded.schema.categories, encoded.points.codes.T, strict=True):
        if len(rows := np.flatnonzero(codes < 0)):
            texts, which = level_texts(
                encoded.batch.column(feature.name).take(rows), encoded.batch.value_format
            )
            unseen[feature.name].update(texts.take(which).to_pylist())
