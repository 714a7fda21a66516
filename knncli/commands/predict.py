"""Score a stream of rows, and write one output row for each."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from knncli.commands.shared.context import Context
from knncli.commands.shared.decisions import Bounds, decided
from knncli.commands.shared.gates import Gate, all_passed, check_names, dead_column_gates, judge
from knncli.commands.shared.monitoring import drift_warnings, fault_warnings, watched_columns
from knncli.core.arrays import Array, Floats, Mask, spread_sample
from knncli.core.diagnostics.drift import Drift, Histogram
from knncli.core.predict.conformal import Intervals, Sets
from knncli.core.predict.predictor import Detail, Prediction
from knncli.core.search.plan import FEWEST_INDEXED
from knncli.core.selection.scores import Metrics
from knncli.errors import KnnError, UsageError, counted, listed
from knncli.execution.executor import Job
from knncli.execution.stream import open_executor, stream
from knncli.files.reader import read_partitions
from knncli.files.render import Rendered, Renderer
from knncli.files.writer import open_table
from knncli.model import Model
from knncli.options import Decisions, Extras, Gates, Monitoring, Writing
from knncli.table.batch import Batch
from knncli.table.encode import Encoded
from knncli.table.monitoring import SIGNS, InputStatistics
from knncli.table.names import is_unnamed
from knncli.table.parse.levels import natural_order
from knncli.table.parse.text import id_text, is_text
from knncli.table.request import Located
from knncli.table.totals import Totals

MOST_OUTPUT_CELLS = 1 << 22  # per batch


@dataclass(frozen=True)
class Predicted:
    model: Model
    statistics: InputStatistics
    drift: Drift
    totals: Floats  # of the predictions: each class's count, or the quantities' sum
    gates: list[Gate]


def predict(
    context: Context,
    model: Model,
    extras: Extras,
    decisions: Decisions,
    writing: Writing,
    gates: Gates,
    monitoring: Monitoring,
    scheduler: str | None,
) -> Predicted:
    check_names(gates, ["rows", *SIGNS, "drift", "stuck"])
    watched = watched_columns(model, monitoring.ignore)[:-1]
    if extras.proba and not model.classes:
        raise UsageError("--proba needs a classification model, and this one is for regression.")
    model, bounds = decided(model, decisions, context.warnings)
    request = model.schema.request(optional=model.schema.ids).keeping(extras.keep, extras.keep_all)
    statistics, first_fault, warnings = InputStatistics(), None, context.warnings
    with open_table(writing, context.inputs) as writer, open_executor(model, scheduler) as executor:
        partitions = read_partitions(context.sources, request, context.reading, executor.is_shared)
        first = next(partitions)
        scorer = _Scorer(
            extras, bounds, writer.renderer, *_copied(model, first.origin.located, warnings)
        )
        names = [column.name for column in scorer.columns(model)]
        if clashes := [name for name, count in Counter(names).items() if count > 1]:
            raise KnnError(
                f"The input's column {listed(clashes)} has the name of an output column. "
                "Rename it, or use --keep to copy only the others."
            )
        made = len(names) - len(scorer.ids) - len(scorer.kept) + len(model.classes) * bool(bounds)
        job = Job(
            scorer,
            Totals(request.summed, context.reading.skip_footer),
            max(MOST_OUTPUT_CELLS // made, 1),
        )
        if (
            isinstance(first, Batch)
            and len(first) < FEWEST_INDEXED
            and context.sources[0].stamp is None
            and first.final_position is None
        ):
            # Rows are trickling in, and none of them should wait for the index to be built.
            model.predictor.predict(
                model.data.points[spread_sample(len(model.data), FEWEST_INDEXED)]
            )
        histogram, totals = None, np.zeros(max(len(model.classes), 1))
        with stream(executor, job, chain([first], partitions)) as results:
            for scored in results:
                histogram = histogram + scored.histogram if histogram else scored.histogram
                totals += scored.totals
                writer.write(scored.rendered)
                statistics.add(scored.statistics)
                first_fault = first_fault or scored.first_fault
                context.progress(f"Scored {counted(statistics.rows, 'row')}", None)

        if bad := statistics.rows_with["errors"]:
            if bad == statistics.rows:
                raise KnnError(f"Every row is bad. The first: {first_fault}")
            warnings.append(f"{counted(bad, 'row')} could not be scored. The first: {first_fault}")
        if not statistics.rows:
            warnings.append("The input has no rows.")
        warnings.extend(model.warnings(statistics))
        assert histogram is not None
        drift = model.reference.compare(histogram, watched)
        reported = {place for _, place in statistics.warnings_by_sign(model.data, model.profile)}
        warnings += fault_warnings(model, drift) + drift_warnings(drift, reported)
        writer.finish(warnings)
        verdicts = judge(gates, feed_metrics(statistics, drift)) + dead_column_gates(
            gates, model, statistics
        )
        if all_passed(verdicts):
            writer.output.commit()
    return Predicted(model, statistics, drift, totals, verdicts)


def feed_metrics(statistics: InputStatistics, drift: Drift) -> Metrics:
    return statistics.metrics() | {"drift": drift.worst, "stuck": len(drift.stuck)}


def _copied(
    model: Model, located: Located, warnings: list[str]
) -> tuple[list[str], dict[str, str]]:
    """The ids that the input has, and the heading of each kept column that is not one of them."""
    absent = [name for name in model.schema.ids if name not in located.names]
    if lacking := [name for name in absent if not is_unnamed(name)]:
        warnings.append(f"The input lacks the id column {listed(lacking)}, so the output does too.")
    ids = [name for name in model.schema.ids if name not in absent]
    taken = {located.names[name] for name in ids}
    kept = {own: name for name, own in located.kept.items() if own not in taken}
    return ids, {name: own for own, name in kept.items()}


class OutputColumn(NamedTuple):
    name: str
    values: Callable[[Encoded, Prediction], pa.Array]  # the prediction is of the good rows only


class _Scored(NamedTuple):
    rendered: Rendered
    statistics: InputStatistics
    histogram: Histogram
    totals: Array
    first_fault: str | None


@dataclass(frozen=True)
class _Scorer:
    extras: Extras
    bounds: Bounds | None
    renderer: Renderer
    ids: list[str]
    kept: dict[str, str]

    def __call__(self, model: Model, batch: Batch) -> _Scored:
        encoded, extras = model.encode(batch), self.extras
        bad = encoded.bad
        if not extras.keep_going:
            encoded.refuse(bad, " --keep-going scores the other rows.")
        wanted: dict[Detail, bool] = {
            "proba": extras.proba or isinstance(self.bounds, Sets),
            "spread": isinstance(self.bounds, Intervals),
            "novelty": extras.novelty,
            "neighbours": extras.neighbors,
        }
        points = encoded.points[np.flatnonzero(~bad)] if bad.any() else encoded.points
        found = model.predictor.predict(points, [name for name in wanted if wanted[name]])
        table = pa.table({one.name: one.values(encoded, found) for one in self.columns(model)})
        return _Scored(
            self.renderer.render(table),
            model.statistics(encoded),
            model.reference.count(points),
            np.bincount(found.values, minlength=len(model.classes))
            if model.classes
            else found.values.sum(keepdims=True),
            encoded.first_fault(bad),
        )

    def columns(self, model: Model) -> list[OutputColumn]:
        columns = [OutputColumn(name, partial(self._id_cells, name)) for name in self.ids]
        columns += [
            OutputColumn(own, partial(self._kept_cells, name)) for name, own in self.kept.items()
        ]
        columns += _predicted_columns(model, self.extras, self.bounds, self.renderer)
        return [*columns, OutputColumn("error", _faults)] if self.extras.keep_going else columns

    def _kept_cells(self, name: str, encoded: Encoded, _: Prediction) -> pa.Array:
        """As written; but in a format that has types, what the model reads as a number is one."""
        own, located = encoded.batch.located.kept[name], encoded.batch.located
        cells = encoded.batch.written(own)
        if not (self.renderer.has_types and is_text(cells)):
            return cells
        if (place := encoded.schema.plain_numbers.get(located.asked_as.get(own, ""))) is None:
            return cells
        values = encoded.points.numbers[:, place]
        return pa.array(values, mask=~np.isfinite(values))

    def _id_cells(self, name: str, encoded: Encoded, _: Prediction) -> pa.Array:
        if not encoded.batch.has(name):
            return pa.nulls(len(encoded.batch), pa.string())
        cells = encoded.batch.column(name)
        return cells if self.renderer.has_types else id_text(cells)


def _faults(encoded: Encoded, _: Prediction) -> pa.Array:
    return _spread(pa.array(encoded.faults(np.flatnonzero(encoded.bad)), pa.string()), encoded.bad)


def _predicted_columns(
    model: Model, extras: Extras, bounds: Bounds | None, renderer: Renderer
) -> list[OutputColumn]:
    def column(name: str, cells: Callable[[Prediction], pa.Array]) -> OutputColumn:
        return OutputColumn(name, lambda encoded, found: _spread(cells(found), ~encoded.bad))

    def prediction(found: Prediction) -> pa.Array:
        values = pa.array(found.values)
        return model.schema.labels.array.take(values) if model.classes else values

    def share(code: int) -> OutputColumn:
        return column(f"proba_{model.classes[code]}", lambda found: pa.array(found.proba[:, code]))

    def neighbour(i: int) -> list[OutputColumn]:
        return [
            column(f"neighbor_{i + 1}", lambda found: model.data.row_names(found.neighbours[:, i])),
            column(f"distance_{i + 1}", lambda found: pa.array(found.distances[:, i])),
        ]

    columns = [column("prediction", prediction)]
    if isinstance(bounds, Intervals):
        columns.append(
            column("lower", lambda found: pa.array(bounds.around(found.values, found.spread)[0]))
        )
        columns.append(
            column("upper", lambda found: pa.array(bounds.around(found.values, found.spread)[1]))
        )
    elif bounds:
        if not renderer.has_types and (
            unclear := [label for label in model.classes if ";" in label]
        ):
            raise UsageError(
                f"Candidates are joined by ';', which the label {listed(unclear)} holds. "
                "Write JSON Lines or Parquet, where they are a list."
            )
        columns.append(column("candidates", partial(_candidates, model, bounds, renderer)))
    if extras.proba:
        columns += map(share, natural_order(model.classes))
    if extras.novelty:
        columns.append(column("novelty", lambda found: pa.array(found.novelty)))
    if extras.neighbors:
        columns += chain.from_iterable(map(neighbour, range(model.settings.k)))
    return columns


def _candidates(model: Model, sets: Sets, renderer: Renderer, found: Prediction) -> pa.Array:
    order = np.array(natural_order(model.classes))
    is_candidate = sets.candidates(found.values, found.proba)[:, order]
    return renderer.lists(is_candidate, model.schema.labels.array.take(order))


def _spread(values: pa.Array, places: Mask) -> pa.Array:
    """`values` at the marked places, and nulls between them."""
    if len(values) == len(places):
        return values
    return values.take(pa.array(np.cumsum(places) - 1, mask=~places))
