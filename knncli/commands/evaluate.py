"""Score a stream of labelled rows against their targets."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from knncli import limits
from knncli.commands.shared.context import Context
from knncli.commands.shared.gates import (
    Gate,
    check_names,
    dead_column_gates,
    judge,
    score_metrics,
    score_names,
)
from knncli.core.arrays import Floats, spread_sample
from knncli.core.predict.predictor import Detail, Prediction
from knncli.core.selection.scores import Scores, no_scores, score
from knncli.errors import KnnError, counted, listed, quoted
from knncli.execution.executor import Job
from knncli.execution.stream import open_executor, stream
from knncli.files.reader import read_partitions
from knncli.model import Model
from knncli.options import Gates
from knncli.table.batch import Batch
from knncli.table.encode import Truth, read_truth
from knncli.table.infer.labels import warn_of_unlabelled
from knncli.table.monitoring import InputStatistics

MOST_EXAMPLES = 5000
LEAKAGE_WARNING = 0.05


@dataclass
class Evaluation:
    model: Model
    scores: Scores
    baseline: Scores
    # Labels that the model lacks, and their codes.
    new_labels: dict[str, int] = field(default_factory=dict)
    # True and predicted quantities.
    examples: Floats = field(default_factory=lambda: np.empty((0, 2)))
    gates: list[Gate] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        return [*self.model.classes, *self.new_labels]

    def add(self, truth: Truth, found: Prediction) -> None:
        count, guess, values = len(self.model.classes), found.values, truth.values
        if truth.new_labels:
            codes = [
                self.new_labels.setdefault(label, count + len(self.new_labels))
                for label in truth.new_labels
            ]
            values = np.array([*range(count), *codes])[values]
        if len(self.new_labels) > limits.CLASSES:
            raise _unknown_labels(self, f"Over {limits.CLASSES:,} labels are unknown to the model")
        if not count:
            self._sample(np.column_stack([values, guess]))
        targets = self.model.as_targets(values)
        self.scores += score(targets, guess, found.proba[:, 1] if count == 2 else None)
        self.baseline += score(targets, self.model.data.targets.baseline)

    def _sample(self, pairs: Floats) -> None:
        """Keep old and new examples in proportion to the rows that they stand for."""
        new = round(MOST_EXAMPLES * len(pairs) / max(self.scores.rows + len(pairs), 1))
        parts = ((self.examples, MOST_EXAMPLES - new), (pairs, new))
        self.examples = np.vstack(
            [part[spread_sample(len(part), max(size, 1))] for part, size in parts]
        )


def evaluate(context: Context, model: Model, gates: Gates, scheduler: str | None) -> Evaluation:
    schema, count = model.schema, len(model.classes)
    assert schema.target is not None
    check_names(gates, [*score_names(model.data.targets, model.classes), "missing"])
    request, nothing = schema.request((schema.target,)), no_scores(model.data.targets)
    result, statistics = Evaluation(model, nothing, nothing), InputStatistics()
    rows = copies = unknown = 0
    with open_executor(model, scheduler) as executor:
        partitions = read_partitions(context.sources, request, context.reading, executor.is_shared)
        for part in stream(executor, Job(_score), partitions):
            result.add(part.truth, part.prediction)
            statistics.add(part.statistics)
            rows += part.rows_read
            copies += int(np.count_nonzero(part.prediction.nearest == 0))
            unknown += int(np.count_nonzero(part.truth.values >= count)) if count else 0
            context.progress(f"Scored {counted(rows, 'row')}", None)

    scored = result.scores.rows
    if unknown == scored > 0:
        raise _unknown_labels(result, "The model knows none of the labels")
    if unknown:
        context.warnings.append(
            f"Counted {counted(unknown, 'row')} as wrong, for a label that the model lacks: "
            f"{listed(result.new_labels)}."
        )
    if not rows:
        context.warnings.append("The input has no rows.")
    warn_of_unlabelled(rows - scored, schema.target, context.warnings)
    context.warnings.extend(model.warnings(statistics))
    if copies:
        _warn_of_leakage(
            copies, scored, model.predictor.searcher.duplicated_share, context.warnings
        )
    metrics = score_metrics(result.scores, result.labels)
    metrics["missing"] = statistics.metrics()["missing"]
    result.gates = judge(gates, metrics) + dead_column_gates(gates, model, statistics)
    return result


class _Scored(NamedTuple):
    """Of a batch's rows that have a target."""

    rows_read: int
    truth: Truth
    prediction: Prediction
    statistics: InputStatistics


def _score(model: Model, batch: Batch) -> _Scored:
    size, truth = len(batch), read_truth(model.schema, batch)
    if not truth.present.all():
        batch = batch[np.flatnonzero(truth.present)]
        truth = read_truth(model.schema, batch)
    encoded = model.encode(batch)
    encoded.refuse(encoded.bad)
    details: list[Detail] = ["nearest", "proba"] if len(model.classes) == 2 else ["nearest"]
    prediction = model.predictor.predict(encoded.points, details)
    return _Scored(size, truth, prediction, model.statistics(encoded))


def _unknown_labels(result: Evaluation, fault: str) -> KnnError:
    return KnnError(
        f"{fault} in {quoted(result.model.schema.target)}. The data has "
        f"{listed(result.new_labels, 4)}; "
        f"the model has {listed(result.model.classes, 4)}."
    )


def _warn_of_leakage(copies: int, rows: int, usual: float, warnings: list[str]) -> None:
    chance = 3 * (usual * (1 - usual) / rows) ** 0.5
    if copies > 1 and copies / rows - usual > max(LEAKAGE_WARNING, chance):
        warnings.append(
            f"Possible leakage: {copies / rows:.0%} of these rows copy a training row, against "
            f"{usual:.0%} within the training set. The scores may be too high."
        )
