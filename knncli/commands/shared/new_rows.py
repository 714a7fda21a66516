"""Read a whole table by a model's schema, with its targets if it has them."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from knncli.commands.shared.context import Context
from knncli.core.arrays import Array, Mask, Points, any_in_row, narrowest
from knncli.files.reader import read_batches
from knncli.model import Model
from knncli.table.batch import Batch
from knncli.table.encode import Encoded, Truth, read_row_weights, read_truth
from knncli.table.extend import NewRows
from knncli.table.monitoring import InputStatistics
from knncli.table.parse.levels import level_texts
from knncli.table.parse.text import id_text


class _Part(NamedTuple):
    numbers: Array
    codes: Array
    has_missing: Mask
    has_unseen: Mask
    targets: Array
    has_target: Mask
    weights: Array


def read_new_rows(
    context: Context, model: Model, chosen_ids: tuple[str, ...] = (), *, for_training: bool = False
) -> NewRows:
    context.progress("Reading", None)
    target, id_names = model.schema.target or "", chosen_ids or model.schema.ids
    weight = model.schema.row_weight if for_training else None
    required = (target, *filter(None, [weight])) if for_training else chosen_ids
    request = model.schema.request(required, (*id_names, target))
    parts: list[_Part] = []
    statistics = InputStatistics()
    ids: dict[str, list[pa.Array]] = defaultdict(list)
    unseen: dict[str, Counter[str]] = defaultdict(Counter)
    for batch in read_batches(context.sources, request, context.reading):
        encoded = model.encode(batch)
        encoded.refuse(encoded.unreadable)
        truth = _truth(model, batch, unseen[target])
        statistics.add(model.statistics(encoded))
        numbers, codes = narrowest(encoded.points.numbers), _extended_codes(encoded, unseen)
        signs = any_in_row(encoded.missing), any_in_row(encoded.unseen)
        weights = read_row_weights(batch, weight, truth.present) if weight else np.ones(len(batch))
        parts.append(_Part(numbers, codes, *signs, truth.values, truth.present, weights))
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
        statistics,
        whole.weights,
    )


def _truth(model: Model, batch: Batch, new_labels: Counter[str]) -> Truth:
    if not batch.has(model.schema.target or ""):
        return Truth(np.zeros(len(batch), np.int32), np.zeros(len(batch), bool), [])
    truth, count = read_truth(model.schema, batch), len(model.classes)
    if truth.new_labels:
        is_new = truth.values >= count
        texts = pa.array(truth.new_labels).take(truth.values[is_new] - count)
        truth.values[is_new] = count + _tallied(texts, new_labels)
    return truth


def _extended_codes(encoded: Encoded, unseen: dict[str, Counter[str]]) -> Array:
    batch, extended = encoded.batch, encoded.points.codes.copy()
    for feature, codes in zip(encoded.schema.categories, extended.T, strict=True):
        if len(rows := np.flatnonzero(codes < 0)):
            texts, which = level_texts(batch.column(feature.name).take(rows), batch.value_format)
            codes[rows] = len(feature.levels) + _tallied(texts.take(which), unseen[feature.name])
    return extended


def _tallied(texts: pa.Array, counts: Counter[str]) -> Array:
    """Add the texts to the counts, and give each one's place among them."""
    counts.update(texts.to_pylist())
    places: Array = pc.index_in(texts, pa.array(list(counts), texts.type)).to_numpy()
    return places
