"""Score a stream of labelled rows against their targets."""

from dataclasses import dataclass, field

import numpy as np

from knncli import limits
from knncli.core.arrays import Floats, spread_sample
from knncli.core.predictor import Detail
from knncli.core.scores import Scores, no_scores, score
from knncli.core.search.index import Results
from knncli.errors import KnnError, counted, listed, quoted
from knncli.files.reader import read_pieces
from knncli.model import Model
from knncli.options import Gates
from knncli.table.batch import Batch
from knncli.table.convert import Truth, convert, read_truth
from knncli.table.feed import Feed
from knncli.table.labels import warn_of_unlabelled
from knncli.table.names import Request
from knncli.table.schema import NUMBER
from knncli.workflows.executor import Job
from knncli.workflows.gates import Gate, check_names, judge, score_figures, score_names
from knncli.workflows.run import Run
from knncli.workflows.stream import stream

MOST_EXAMPLES = 5000
LEAKAGE_WARNING = 0.05


@dataclass
class Evaluation:
    model: Model
    scores: Scores
    baseline: Scores
    new_labels: dict[str, int] = field(
        default_factory=dict
    )  # that the model lacks, and their codes
    examples: Floats = field(
        default_factory=lambda: np.empty((0, 2))
    )  # true and predicted quantities
    gates: list[Gate] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        return [*self.model.classes, *self.new_labels]

    def add(self, truth: Truth, results: Results) -> None:
        count, guess, values = len(self.model.classes), results["prediction"], truth.values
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
        self.scores += score(count, values, guess, results["proba"][:, 1] if count == 2 else None)
        self.baseline += score(count, values, self.model.data.targets.baseline)

    def _sample(self, pairs: Floats) -> None:
        """Keep old and new examples in proportion to the rows that they stand for."""
        new = round(MOST_EXAMPLES * len(pairs) / max(self.scores.rows + len(pairs), 1))
        parts = ((self.examples, MOST_EXAMPLES - new), (pairs, new))
        self.examples = np.vstack(
            [part[spread_sample(len(part), max(size, 1))] for part, size in parts]
        )


def evaluate(run: Run, model: Model, gates: Gates, scheduler: str | None) -> Evaluation:
    schema, count = model.schema, len(model.classes)
    assert schema.target is not None
    check_names(gates, score_names(model.classes))
    numbers = {*schema.names(NUMBER), *([] if count else [schema.target])}
    request = Request((*schema.names(), schema.target), numbers=numbers)
    pieces = read_pieces(run.sources, request, model.reading(run.reading))

    result, feed = Evaluation(model, no_scores(count), no_scores(count)), Feed()
    rows = copies = unknown = 0
    for size, truth, results, seen in stream(model, Job(_score), pieces, scheduler):
        result.add(truth, results)
        feed.add(seen)
        rows += size
        copies += int(np.count_nonzero(results["nearest"] == 0))
        unknown += int(np.count_nonzero(truth.values >= count)) if count else 0
        run.progress(f"Scored {counted(rows, 'row')}", None)

    scored = result.scores.rows
    if unknown == scored > 0:
        raise _unknown_labels(result, "The model knows none of the labels")
    if unknown:
        run.warnings.append(
            f"Counted {counted(unknown, 'row')} as wrong, for a label that the model lacks: "
            f"{listed(result.new_labels)}."
        )
    if not rows:
        run.warnings.append("The input has no rows.")
    warn_of_unlabelled(rows - scored, schema.target, run.warnings)
    run.warnings.extend(feed.warnings(model.data, model.profile))
    if copies:
        _warn_of_leakage(copies, scored, model.predictor.copied_share, run.warnings)
    result.gates = judge(gates, score_figures(result.scores, result.labels))
    return result


def _score(model: Model, batch: Batch) -> tuple[int, Truth, Results, Feed]:
    size, truth = len(batch), read_truth(model.schema, batch)
    if not truth.present.all():
        batch = batch[np.flatnonzero(truth.present)]
        truth = read_truth(model.schema, batch)
    converted = convert(model.schema, batch)
    converted.refuse(converted.bad)
    details: list[Detail] = ["nearest", "proba"] if len(model.classes) == 2 else ["nearest"]
    return (
        size,
        truth,
        model.predictor.predict(converted.points, details),
        Feed.of(converted, model.profile),
    )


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
