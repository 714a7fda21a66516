"""Read a whole table by a model's schema, with its targets if it has them."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Array, Mask, Points, narrowest
from knncli.files.reader import read_batches
from knncli.model import Model
from knncli.table.batch import Batch
from knncli.table.convert import Converted, Truth, any_in_row, convert, read_truth, settle_spelling
from knncli.table.levels import level_texts
from knncli.table.names import Request
from knncli.table.schema import NUMBER
from knncli.table.text import as_text
from knncli.workflows.run import Run


@dataclass(frozen=True)
class NewRows:
    points: Points
    has_missing: Mask
    has_unseen: Mask
    unseen: dict[str, Counter[str]]  # by column: the rows with each value that training lacks
    truth: Truth | None
    ids: dict[str, pa.Array]


def read_new_rows(run: Run, model: Model, chosen_ids: tuple[str, ...] = ()) -> NewRows:
    run.progress("Reading", None)
    schema, target = model.schema, model.schema.target or ""
    id_names = chosen_ids or schema.ids
    numbers = set(schema.names(NUMBER)) - set(id_names)
    request = Request(schema.names() + chosen_ids, (*id_names, target), numbers=numbers)
    parts: dict[str, list[Array]] = defaultdict(list)
    ids: dict[str, list[pa.Array]] = defaultdict(list)
    unseen: dict[str, Counter[str]] = defaultdict(Counter)
    for batch in read_batches(run.sources, request, model.reading(run.reading)):
        settle_spelling(schema, batch)
        converted = convert(schema, batch)
        converted.refuse(converted.unreadable)
        truth = _truth(model, batch, unseen[target])
        _count_unseen(converted, unseen)
        arrays = {
            "numbers": narrowest(converted.points.numbers),
            "codes": converted.points.codes,
            "missing": any_in_row(converted.missing),
            "unseen": any_in_row(converted.unseen),
            "values": truth.values,
            "present": truth.present,
        }
        for name, values in arrays.items():
            parts[name].append(values)
        for name in id_names:
            cells = as_text(batch.column(name)) if batch.has(name) else pa.nulls(len(batch))
            ids[name].append(cells.cast(pa.large_string()))

    whole = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    joined = {name: pa.concat_arrays(cells) for name, cells in ids.items()}
    return NewRows(
        Points(whole["numbers"], whole["codes"]),
        whole["missing"],
        whole["unseen"],
        unseen,
        Truth(whole["values"], whole["present"], list(unseen[target]))
        if whole["present"].any()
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


def _count_unseen(converted: Converted, unseen: dict[str, Counter[str]]) -> None:
    for feature, codes in zip(converted.schema.categories, converted.points.codes.T, strict=True):
        if len(rows := np.flatnonzero(codes < 0)):
            texts, which = level_texts(
                converted.batch.column(feature.name).take(rows), converted.batch.spelling
            )
            unseen[feature.name].update(texts.take(which).to_pylist())
