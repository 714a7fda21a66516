"""The one way in for tables."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import PurePath

import pyarrow as pa

from knncli.errors import KnnError, listed
from knncli.files.compression import decompressed
from knncli.files.formats import FORMATS, Partition, format_of_content, format_of_suffix
from knncli.files.sources import IsShared, OpenTable, Source, reading_errors
from knncli.options import Columns, Reading, Selection
from knncli.table.batch import Batch
from knncli.table.dataset import Dataset
from knncli.table.infer.build import build_dataset
from knncli.table.infer.gather import gather
from knncli.table.infer.roles import Roles, named_columns
from knncli.table.names import match_names
from knncli.table.request import Request
from knncli.table.settle import Settle, settle
from knncli.table.totals import Totals

JOINED_CELLS = 1 << 17

pa.enable_signal_handlers(False)  # the program has its own


def read_partitions(
    sources: Sequence[Source],
    request: Request,
    reading: Reading,
    is_shared: IsShared | None,
    *,
    is_streamed: bool = True,
) -> Iterator[Partition]:
    """Some may be left for a worker to parse. The caller must check for a row of totals."""
    waiting: list[Batch] = []  # small files, whose batches would each cost more than their rows
    rows = 0

    def flushed() -> Iterator[Batch]:
        nonlocal waiting, rows
        if batches := waiting:
            waiting, rows = [], 0
            yield Batch.joined(batches)

    try:
        for source in sources:
            yield from () if source.is_file else flushed()
            whole_file = partial(_unsettled, source, request, reading)
            settler = partial(settle, request=request, whole_file=whole_file)
            with closing(
                _read(source, request, reading, settler, is_shared, is_streamed)
            ) as partitions:
                first = next(partitions)
                if request.keep_all:  # the first table decides what 'all' is
                    request = replace(request, kept=first.origin.located.header, keep_all=False)
                if request.keep_ids:
                    request = replace(
                        request, kept=tuple(first.origin.located.kept), keep_ids=False
                    )
                if isinstance(first, Batch) and first.final_position and len(sources) > 1:
                    if waiting and (
                        rows * len(first.located.names) > JOINED_CELLS
                        or not _are_alike(waiting[0], first)
                    ):
                        yield from flushed()
                    waiting.append(first)
                    rows += len(first)
                else:
                    yield from flushed()
                    yield first
                yield from partitions
    except KnnError:
        yield from flushed()  # an earlier row's fault comes first
        raise
    yield from flushed()


def _are_alike(first: Batch, second: Batch) -> bool:
    def form(batch: Batch) -> tuple[object, ...]:
        return batch.cells.schema, batch.value_format, vars(batch.origin) | {"name": ""}

    return form(first) == form(second)


def read_batches(sources: Sequence[Source], request: Request, reading: Reading) -> Iterator[Batch]:
    partitions = read_partitions(sources, request, reading, None, is_streamed=False)
    batches = (batch for partition in partitions for batch in batches_of(partition))
    return Totals(request.summed, reading.skip_footer).passed_on(batches)


def batches_of(partition: Partition) -> Iterator[Batch]:
    return iter([partition]) if isinstance(partition, Batch) else partition.batches()


def _read(
    source: Source,
    request: Request,
    reading: Reading,
    settler: Settle,
    is_shared: IsShared | None,
    is_streamed: bool,
) -> Generator[Partition]:
    with reading_errors(source.name), source.open() as raw:
        stream = decompressed(raw)
        name = format_of_content(stream, source.path)
        if name != "parquet" and source.is_part:
            raise KnnError(
                f"{source.name} is not a Parquet file, or is damaged. Mend it or move it out "
                "of the folder, or name the parts."
            )
        if name != "parquet" and format_of_suffix(PurePath(source.path).suffix) == "parquet":
            raise KnnError(f"{source.name} is not a Parquet file, or is damaged.")
        is_on_disk = source.is_file and stream is raw
        is_live = is_streamed and stream is raw and not (source.stamp or source.recording)
        yield from FORMATS[name].read(
            OpenTable(
                source,
                stream,
                is_on_disk,
                request,
                reading,
                settler,
                is_shared,
                is_streamed,
                is_live,
            )
        )


def _unsettled(source: Source, request: Request, reading: Reading) -> Iterator[Batch]:
    """The file once more from its start, as written; nothing if it cannot be read twice."""
    if source.is_file or source.recording:
        as_written = replace(request, parsed=frozenset())
        for partition in _read(source, as_written, reading, lambda batch: batch, None, False):
            yield from batches_of(partition)


def read_header(source: Source, needed: tuple[str, ...], reading: Reading) -> tuple[str, ...]:
    """The source must be rereadable."""
    return next(_unsettled(source, Request(needed), reading)).located.header


def read_dataset(
    sources: Sequence[Source],
    columns: Columns,
    selection: Selection,
    reading: Reading,
    warnings: list[str],
) -> Dataset:
    """A whole training table."""
    with ExitStack() as stack:
        sources = [source.rereadable(stack) for source in sources]

        def first_batch(request: Request) -> Batch:
            return next(_unsettled(sources[0], request, reading))

        origin = first_batch(Request(named_columns(columns, selection))).origin
        roles = Roles.of(origin, columns, selection)
        table = gather(first_batch, lambda request: read_batches(sources, request, reading), roles)
    if not table.batches:
        raise KnnError(f"{sources[0].name} has a header but no rows.")
    headers = {batch.located.header for batch in table.batches}
    extra = {
        name for one in headers for name in set(one) - set(match_names(roles.header, one).values())
    }
    if extra:
        warnings.append(f"Left out {listed(sorted(extra))}, which {sources[0].name} does not have.")
    return build_dataset(table, roles, columns.task, reading, warnings)
