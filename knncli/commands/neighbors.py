"""List the nearest rows of one table, or model, for each row of another."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from knncli.commands.shared.context import Context
from knncli.commands.shared.reference import Reference, open_reference
from knncli.core.arrays import Ints, spans
from knncli.core.search.searcher import Queries, require_rows
from knncli.errors import KnnError, counted, listed, quoted
from knncli.execution.executor import Job
from knncli.execution.local import Local
from knncli.execution.stream import stream
from knncli.files.reader import batches_of, read_partitions
from knncli.files.render import Rendered, Renderer
from knncli.files.writer import open_table
from knncli.model import Model
from knncli.options import Columns, Pairing, Writing
from knncli.settings import Distances
from knncli.table.batch import Batch
from knncli.table.monitoring import InputStatistics
from knncli.table.names import match_names
from knncli.table.parse.text import id_text
from knncli.table.totals import Totals

MOST_PAIRS = 1 << 18  # at once


def neighbors(
    context: Context, columns: Columns, distances: Distances, pairing: Pairing, writing: Writing
) -> int:
    """The first source is the reference. Gives the number of pairs."""
    with open_table(writing, context.inputs) as writer, ExitStack() as stack:
        own, queries = (
            replace(context, sources=context.sources[:1]).rereadable(stack),
            replace(context, sources=context.sources[1:]),
        )
        reference = open_reference(
            own, columns, distances, pairing, has_types=writer.renderer.has_types
        )
        if (rows := len(reference.model.data) - (not queries.sources)) < 1:
            raise KnnError("The table has only one row, so it has no neighbour.")
        if not distances.k:
            reference.k = min(reference.k, rows)
        require_rows(
            reference.k,
            rows,
            "the reference" if queries.sources else "the table, without the row itself,",
        )
        lister, pairs = _Lister(reference, pairing.radius, writer.renderer), 0
        results = (
            _of_queries(queries, lister, columns.id, stack)
            if queries.sources
            else _of_own_rows(lister, columns.id)
        )
        for rendered, count in results:
            writer.write(rendered)
            context.progress(f"Listed {counted(pairs := pairs + count, 'pair')}", None)
        writer.finish(context.warnings)
        writer.output.commit()
    return pairs


@dataclass(frozen=True)
class _Lister:
    reference: Reference
    radius: float | None
    renderer: Renderer

    def __call__(
        self, queries: Queries, positions: Ints, ids: dict[str, pa.Array]
    ) -> tuple[Rendered, int]:
        found, data = self.reference.nearest(queries), self.reference.model.data
        if self.radius is not None:
            found = found.only(np.flatnonzero(found.distance <= self.radius * (1 + 1e-12)))
        places = data.rows[found.row]
        columns = [
            ("row", pa.array(positions[found.query] + 1)),
            *((name, cells.take(found.query)) for name, cells in ids.items()),
            ("rank", pa.array(found.rank + 1)),
            ("neighbor_row", pa.array(places + 1)),
            *((f"neighbor_{name}", cells.take(places)) for name, cells in data.ids.items()),
            ("distance", pa.array(found.distance)),
            *(
                (f"neighbor_{name}", cells.take(found.row))
                for name, cells in self.reference.kept.items()
            ),
        ]
        if clashes := [
            name for name, count in Counter(name for name, _ in columns).items() if count > 1
        ]:
            raise KnnError(
                f"The output would have two columns named {listed(clashes)}. Rename the input's."
            )
        return self.renderer.render(pa.table(dict(columns))), len(found.row)

    def of_batch(self, model: Model, batch: Batch) -> tuple[tuple[Rendered, int], InputStatistics]:
        encoded, located = model.encode(batch), batch.located
        encoded.refuse(encoded.bad)
        features = {located.names[name] for name in model.schema.names()}
        cells = {name: batch.written(name) for name in located.used if name not in features}
        ids = (
            cells
            if self.renderer.has_types
            else {name: id_text(one) for name, one in cells.items()}
        )
        return self(
            encoded.points, batch.rows_before + np.arange(len(batch)), ids
        ), model.statistics(encoded)


def _of_own_rows(lister: _Lister, chosen_ids: tuple[str, ...]) -> Iterator[tuple[Rendered, int]]:
    data = lister.reference.model.data
    _require_ids(chosen_ids, list(data.ids))
    for span in spans(len(data), 4 * MOST_PAIRS // lister.reference.k):
        positions = data.rows[span]
        yield lister(
            np.arange(span.start, span.stop),
            positions,
            {name: cells.take(positions) for name, cells in data.ids.items()},
        )


def _of_queries(
    context: Context, lister: _Lister, chosen_ids: tuple[str, ...], stack: ExitStack
) -> Iterator[tuple[Rendered, int]]:
    model, statistics = lister.reference.model, InputStatistics()
    request = replace(
        model.schema.request(optional=chosen_ids or model.schema.ids), keep_ids=not chosen_ids
    )
    partitions = read_partitions(context.sources, request, context.reading, None)
    first = next(partitions)
    _require_ids(chosen_ids, [*model.data.ids, *first.origin.located.header])
    job = Job(
        lister.of_batch,
        Totals(request.summed, context.reading.skip_footer),
        max(MOST_PAIRS // lister.reference.k, 1),
    )

    def numbered() -> Iterator[Batch]:
        """Parsed here, since only that shows how many rows come before each."""
        before, used = 0, first.origin.located.names.keys()
        for batch in (
            one
            for part in chain([first], partitions)
            for task in job.tasks(part)
            for one in batches_of(task)
        ):
            if batch.located.names.keys() != used:
                raise KnnError(
                    f"{batch.origin.name} has other id columns than {first.origin.name}."
                )
            yield replace(batch, rows_before=before)
            before += len(batch)

    for result, counts in stack.enter_context(stream(Local(model), job, numbered())):
        statistics.add(counts)
        yield result
    if not statistics.rows:
        context.warnings.append("The input has no rows.")
    if model.settings.metric != "haversine":  # whose degrees were checked, and may be anywhere
        context.warnings.extend(model.warnings(statistics))


def _require_ids(chosen: tuple[str, ...], available: list[str]) -> None:
    for name in set(chosen) - set(match_names(chosen, available)):
        raise KnnError(f"--id names {quoted(name)}, which neither table has.")
