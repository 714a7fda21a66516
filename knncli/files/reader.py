"""The one way in for tables."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import PurePath
from typing import cast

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
from knncli.table.totals import without_totals

pa.enable_signal_handlers(False)  # the program has its own


def read_partitions(
    sources: Sequence[Source], request: Request, reading: Reading, is_shared: IsShared | None
) -> Generator[Partition, None, None]:
    """Batches; or for a Parquet file that other machines share, row groups that are not read."""
    for source in sources:
        whole_file = partial(_unsettled, source, request, reading)
        settler = partial(settle, request=request, whole_file=whole_file)
        with closing(_read(source, request, reading, settler, is_shared)) as partitions:
            first = next(partitions)
            every: Iterable[Partition] = chain([first], partitions)
            if isinstance(first, Batch):
                batches = cast(Iterable[Batch], every)
                every = without_totals(batches, request.summed, reading.skip_footer)
            if request.keep_all:  # the first table decides what 'all' is
                request = replace(request, kept=first.origin.located.header, keep_all=False)
            del first
            yield from every


def read_batches(
    sources: Sequence[Source], request: Request, reading: Reading
) -> Generator[Batch, None, None]:
    return cast(Generator[Batch, None, None], read_partitions(sources, request, reading, None))


def batches_of(partition: Partition) -> Iterator[Batch]:
    return iter([partition]) if isinstance(partition, Batch) else partition.batches()


def _read(
    source: Source, request: Request, reading: Reading, settler: Settle, is_shared: IsShared | None
) -> Generator[Partition, None, None]:
    with reading_errors(source.name), source.open() as raw:
        stream = decompressed(raw)
        name = format_of_content(stream)
        if name != "parquet" and source.is_part:
            raise KnnError(
                f"{source.name} is not a Parquet file, or is damaged. Mend it or move it out "
                "of the folder, or name the parts."
            )
        if name != "parquet" and format_of_suffix(PurePath(source.path).suffix) == "parquet":
            raise KnnError(f"{source.name} is not a Parquet file, or is damaged.")
        is_on_disk = source.is_file and stream is raw
        read = FORMATS[name].read
        assert read is not None
        yield from read(OpenTable(source, stream, is_on_disk, request, reading, settler, is_shared))


def _unsettled(source: Source, request: Request, reading: Reading) -> Iterator[Batch]:
    """The file once more from its start, as written; nothing if it cannot be read twice."""
    if source.is_file or source.recording:
        as_written = replace(request, parsed=frozenset())
        for partition in _read(source, as_written, reading, lambda batch: batch, None):
            yield from batches_of(partition)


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
