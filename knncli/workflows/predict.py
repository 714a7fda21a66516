"""Score a stream of rows, and write one output row for each."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from knncli.core.arrays import Mask
from knncli.core.predictor import Detail
from knncli.core.search.index import Results
from knncli.errors import KnnError, UsageError, counted, listed
from knncli.files.reader import read_pieces
from knncli.files.render import Rendered, Style
from knncli.files.writer import open_table
from knncli.model import Model
from knncli.options import Extras, Gates, Writing
from knncli.table.batch import Batch
from knncli.table.convert import convert
from knncli.table.feed import SIGNS, Feed
from knncli.table.levels import natural_order
from knncli.table.names import Located, Request, is_unnamed
from knncli.table.schema import NUMBER
from knncli.workflows.executor import Job
from knncli.workflows.gates import Gate, all_passed, check_names, judge
from knncli.workflows.run import Run
from knncli.workflows.stream import stream

MOST_OUTPUT_CELLS = 1 << 22  # per batch


@dataclass(frozen=True)
class Predicted:
    rows: int
    gates: list[Gate]


def predict(
    run: Run, model: Model, extras: Extras, writing: Writing, gates: Gates, scheduler: str | None
) -> Predicted:
    check_names(gates, ["rows", *SIGNS])
    if extras.proba and not model.classes:
        raise UsageError("--proba needs a classification model, and this one is for regression.")
    schema = model.schema
    request = Request(
        schema.names(),
        schema.ids,
        extras.keep,
        extras.keep_all,
        set(schema.names(NUMBER)) - set(schema.ids),
    )
    feed, first_fault = Feed(), None
    with open_table(writing, run.inputs) as writer:
        pieces = read_pieces(run.sources, request, model.reading(run.reading))
        first = next(pieces)
        scorer = _Scorer(extras, writer.style, *_copied_columns(model, first.located, run.warnings))
        made = _made_names(model, extras)
        if clashes := [
            name
            for name, count in Counter([*scorer.ids, *scorer.kept.values(), *made]).items()
            if count > 1
        ]:
            raise KnnError(
                f"The input's column {listed(clashes)} has the name of an output column. "
                "Rename it, or use --keep to copy only the others."
            )
        job = Job(scorer, max(MOST_OUTPUT_CELLS // len(made), 1))
        for rendered, seen, fault in stream(model, job, chain([first], pieces), scheduler):
            writer.write(rendered)
            feed.add(seen)
            first_fault = first_fault or fault
            run.progress(f"Scored {counted(feed.rows, 'row')}", None)

        if bad := feed.rows_with["errors"]:
            if bad == feed.rows:
                raise KnnError(f"Every row is bad. The first: {first_fault}")
            run.warnings.append(
                f"{counted(bad, 'row')} could not be scored. The first: {first_fault}"
            )
        if not feed.rows:
            run.warnings.append("The input has no rows.")
        run.warnings.extend(feed.warnings(model.data, model.profile))
        writer.finish(run.warnings)
        verdicts = judge(gates, feed.figures())
        if all_passed(verdicts):
            writer.output.commit()
    return Predicted(feed.rows, verdicts)


def _copied_columns(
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


def _made_names(model: Model, extras: Extras) -> list[str]:
    names = ["prediction"]
    if extras.proba:
        names += [f"proba_{model.classes[code]}" for code in natural_order(model.classes)]
    if extras.novelty:
        names.append("novelty")
    if extras.neighbors:
        names += [
            f"{part}_{i + 1}" for i in range(model.settings.k) for part in ("neighbor", "distance")
        ]
    return [*names, "error"] if extras.keep_going else names


@dataclass(frozen=True)
class _Scorer:
    extras: Extras
    style: Style
    ids: list[str]
    kept: dict[str, str]

    def __call__(self, model: Model, batch: Batch) -> tuple[Rendered, Feed, str | None]:
        """The output, what the batch shows about the feed, and its first fault."""
        converted = convert(model.schema, batch)
        bad, extras = converted.bad, self.extras
        if not extras.keep_going:
            converted.refuse(bad, " --keep-going scores the other rows.")
        wanted: dict[Detail, bool] = {
            "proba": extras.proba,
            "novelty": extras.novelty,
            "neighbours": extras.neighbors,
        }
        points = converted.points[np.flatnonzero(~bad)] if bad.any() else converted.points
        made = self._made(
            model, model.predictor.predict(points, [name for name in wanted if wanted[name]])
        )
        if bad.any():
            made = [_spread(column, ~bad) for column in made]
        if extras.keep_going:
            made.append(_spread(pa.array(converted.faults(np.flatnonzero(bad)), pa.string()), bad))

        copied = [
            batch.column(name) if batch.has(name) else pa.nulls(len(batch), pa.string())
            for name in self.ids
        ]
        copied += [batch.written(batch.located.kept[name]) for name in self.kept]
        table = pa.table(
            copied + made, names=[*self.ids, *self.kept.values(), *_made_names(model, extras)]
        )
        return (
            self.style.render(table),
            Feed.of(converted, model.profile),
            converted.first_fault(bad),
        )

    def _made(self, model: Model, results: Results) -> list[pa.Array]:
        """In the order of `_made_names`."""
        prediction = pa.array(results["prediction"])
        columns = [model.schema.labels.array.take(prediction) if model.classes else prediction]
        if self.extras.proba:
            columns += map(pa.array, results["proba"].T[natural_order(model.classes)])
        if self.extras.novelty:
            columns.append(pa.array(results["novelty"]))
        if self.extras.neighbors:
            for rows, distances in zip(
                results["neighbours"].T, results["distances"].T, strict=True
            ):
                columns += [model.data.row_names(rows), pa.array(distances)]
        return columns


def _spread(values: pa.Array, places: Mask) -> pa.Array:
    """`values` at the marked places, and nulls between them."""
    return values.take(pa.array(np.cumsum(places) - 1, mask=~places))
