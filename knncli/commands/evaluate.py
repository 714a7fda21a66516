"""Score a stream of labelled rows against their targets."""

from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from knncli import limits
from knncli.commands.shared.context import Context
from knncli.commands.shared.decisions import Bounds, decided
from knncli.commands.shared.gates import (
    Gate,
    check_names,
    dead_column_gates,
    judge,
    score_metrics,
    score_names,
)
from knncli.commands.shared.overlap import Overlap
from knncli.commands.shared.training import objective_of
from knncli.core.arrays import Array, Floats, merged_sample
from knncli.core.predict.conformal import Intervals, Sets
from knncli.core.predict.predictor import Prediction
from knncli.core.predict.vote import Shares
from knncli.core.selection.comparison import PARTS, Gain, paired_gain
from knncli.core.selection.scores import (
    Metrics,
    Objective,
    Scores,
    baseline_score,
    no_scores,
    ratio,
    score,
)
from knncli.errors import KnnError, UsageError, counted, listed, quoted
from knncli.execution.executor import Job
from knncli.execution.stream import open_executor, stream
from knncli.files.model.file import load
from knncli.files.reader import read_partitions
from knncli.model import Model
from knncli.options import Comparing, Decisions, Gates
from knncli.table.batch import Batch
from knncli.table.encode import Truth, read_truth
from knncli.table.infer.labels import warn_of_unlabelled
from knncli.table.monitoring import InputStatistics
from knncli.table.names import folded
from knncli.table.totals import Totals

MOST_EXAMPLES = 5000
MOST_PROBABILITIES = 1 << 22  # per batch


class _Scored(NamedTuple):
    """Of a batch's rows that have a target."""

    rows_read: int
    truth: Truth
    values: Array
    shares: Shares | None
    overlap: Overlap
    covered: int
    size: float  # of the intervals or sets, summed
    statistics: InputStatistics


@dataclass
class Evaluation:
    model: Model
    objective: Objective
    bounds: Bounds | None
    parts: list[Scores]  # of rows dealt in turn; only a comparison needs more than one
    baseline: Scores
    # Labels that the model lacks, and their codes.
    new_labels: dict[str, int] = field(default_factory=dict)
    # True and predicted quantities.
    examples: Floats = field(default_factory=lambda: np.empty((0, 2)))
    covered: int = 0
    size: float = 0.0
    statistics: InputStatistics = field(default_factory=InputStatistics)
    comparison: Comparison | None = None
    gates: list[Gate] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        return [*self.model.classes, *self.new_labels]

    @cached_property
    def scores(self) -> Scores:
        return sum(self.parts[1:], self.parts[0])

    @property
    def metrics(self) -> Metrics:
        metrics, rows = self.objective.metrics(self.scores), self.scores.rows
        if self.bounds:
            size = ratio(self.size, rows)
            metrics |= {"coverage": ratio(self.covered, rows), _size_name(self.model): size}
        return metrics | (self.comparison.gain._asdict() if self.comparison else {})

    def add(self, batch: _Scored) -> None:
        count, values, before = len(self.model.classes), batch.truth.values, self.baseline.rows
        if new_labels := batch.truth.new_labels:
            codes = [
                self.new_labels.setdefault(one, count + len(self.new_labels)) for one in new_labels
            ]
            values = np.array([*range(count), *codes])[values]
        if len(self.new_labels) > limits.CLASSES:
            raise _unknown_labels(self, f"Over {limits.CLASSES:,} labels are unknown to the model")
        if not count:
            pairs = np.column_stack([values, batch.values])
            self.examples = merged_sample(self.examples, before, pairs, len(pairs), MOST_EXAMPLES)
        truth, step = self.model.as_targets(values), len(self.parts)
        for first in range(min(step, len(truth))):
            shares = batch.shares and batch.shares.every(first, step)
            self.parts[(before + first) % step] += score(
                truth[first::step], batch.values[first::step], shares
            )
        self.baseline += baseline_score(truth, self.model.data.targets)
        self.covered, self.size = self.covered + batch.covered, self.size + batch.size
        self.statistics.add(batch.statistics)


@dataclass(frozen=True)
class Comparison:
    path: str
    other: Evaluation
    gain: Gain


def evaluate(
    context: Context,
    model: Model,
    decisions: Decisions,
    comparing: Comparing,
    gates: Gates,
    scheduler: str | None,
) -> Evaluation:
    names = [*score_names(model.data.targets, model.classes), "missing"]
    names += ["coverage", _size_name(model)] if decisions.coverage else []
    check_names(gates, [*names, *(Gain._fields if comparing.versus else ())])
    other = load(comparing.versus) if comparing.versus else None
    if other and _subject(other) != _subject(model):
        raise UsageError(
            f"One model is for {_subject(model)}, and the other for {_subject(other)}."
        )
    model, bounds = decided(model, decisions, context.warnings)
    optimised = model.tuning.select if model.tuning and not other else None
    result = _empty(model, comparing.select or optimised, bounds, PARTS if other else 1)

    with ExitStack() as stack:
        if other:  # each model reads the rows in its own way
            context = context.rereadable(stack)
        _fill(result, context, scheduler)
        if other and comparing.versus:
            rival, quiet = (
                _empty(other, comparing.select, None, PARTS),
                replace(context, warnings=[]),
            )
            _fill(rival, quiet, scheduler)
            if rival.scores.rows != result.scores.rows:
                raise KnnError("The models' --na markers leave them different rows to compare.")
            own = [
                f"{comparing.versus}: {one}"
                for one in quiet.warnings
                if one not in context.warnings
            ]
            context.warnings.extend(own)
            gain = paired_gain([(one.parts, one.objective) for one in (result, rival)])
            result.comparison = Comparison(comparing.versus, rival, gain)

    metrics = score_metrics(result.scores, result.labels) | result.metrics
    metrics["missing"] = result.statistics.metrics()["missing"]
    result.gates = judge(gates, metrics) + dead_column_gates(gates, model, result.statistics)
    return result


def _subject(model: Model) -> str:
    return f"{model.settings.task} of {quoted(folded(str(model.schema.target)))}"


def _size_name(model: Model) -> str:
    return "set_size" if model.classes else "width"


def _empty(model: Model, select: str | None, bounds: Bounds | None, parts: int) -> Evaluation:
    nothing = no_scores(model.data.targets)
    return Evaluation(model, objective_of(select, model.data), bounds, [nothing] * parts, nothing)


def _fill(result: Evaluation, context: Context, scheduler: str | None) -> None:
    model, warnings = result.model, context.warnings
    target, count = str(model.schema.target), len(model.classes)
    request = model.schema.request((target,))
    job = Job(
        partial(_score, result.bounds),
        Totals(request.summed, context.reading.skip_footer),
        MOST_PROBABILITIES // max(count, 1),
    )
    rows, unknown, overlap = 0, 0, None
    with open_executor(model, scheduler) as executor:
        partitions = read_partitions(context.sources, request, context.reading, executor.is_shared)
        with stream(executor, job, partitions) as results:
            for batch in results:
                result.add(batch)
                rows, overlap = (
                    rows + batch.rows_read,
                    overlap + batch.overlap if overlap else batch.overlap,
                )
                unknown += int(np.count_nonzero(batch.truth.values >= count)) if count else 0
                context.progress(f"Scored {counted(rows, 'row')}", None)

    scored = result.scores.rows
    if unknown == scored > 0:
        raise _unknown_labels(result, "The model knows none of the labels")
    if unknown:
        warnings.append(
            f"Counted {counted(unknown, 'row')} as wrong, for a label that the model lacks: "
            f"{listed(result.new_labels)}."
        )
    if not rows:
        warnings.append("The input has no rows.")
    warn_of_unlabelled(rows - scored, target, warnings)
    warnings.extend(model.warnings(result.statistics))
    warnings.extend(overlap.warnings(model) if overlap else ())


def _score(bounds: Bounds | None, model: Model, batch: Batch) -> _Scored:
    size, truth = len(batch), read_truth(model.schema, batch)
    if not truth.present.all():
        batch = batch[np.flatnonzero(truth.present)]
        truth = read_truth(model.schema, batch)
    encoded = model.encode(batch)
    encoded.refuse(encoded.bad)
    found = model.predictor.predict(
        encoded.points, ["nearest", "spread" if isinstance(bounds, Intervals) else "proba"]
    )
    shares = None
    if model.classes:
        shares = Shares.of(found.proba, (model.settings.smoothing or 0.0) / len(model.classes))
    overlap = Overlap.of(model, encoded.points, found)
    covered, total = _covered(bounds, found, truth.values) if bounds else (0, 0.0)
    return _Scored(
        size, truth, found.values, shares, overlap, covered, total, model.statistics(encoded)
    )


def _covered(bounds: Bounds, found: Prediction, truth: Array) -> tuple[int, float]:
    """The rows whose truth is within their bounds, and the bounds' total size."""
    if isinstance(bounds, Sets):
        candidates = bounds.candidates(found.values, found.proba)
        known = np.flatnonzero(truth < candidates.shape[1])
        return int(candidates[known, truth[known]].sum()), float(candidates.sum())
    lower, upper = bounds.around(found.values, found.spread)
    return int(np.count_nonzero((lower <= truth) & (truth <= upper))), float((upper - lower).sum())


def _unknown_labels(result: Evaluation, fault: str) -> KnnError:
    return KnnError(
        f"{fault} in {quoted(result.model.schema.target)}. The data has "
        f"{listed(result.new_labels, 4)}; "
        f"the model has {listed(result.model.classes, 4)}."
    )
