"""The one way in for tables."""

import shutil
import tempfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from knncli.errors import KnnError, listed
from knncli.files.delimited import read_delimited
from knncli.files.parquet import RowGroups, read_parquet
from knncli.files.sources import Source, decompressed, is_parquet, reading_errors
from knncli.options import Columns, Reading
from knncli.table.batch import Batch
from knncli.table.dataset import Dataset, build_dataset
from knncli.table.gather import gather
from knncli.table.kinds import Column
from knncli.table.names import Request, match_names
from knncli.table.roles import Roles, named_columns

Piece = Batch | RowGroups

pa.enable_signal_handlers(False)  # the program has its own


def read_pieces(sources: Sequence[Source], request: Request, reading: Reading) -> Iterator[Piece]:
    """Text comes as batches. A Parquet file comes as row groups that are not yet read."""
    for source in sources:
        for piece in _pieces(source, request, reading):
            yield piece
            if request.keep_all:  # the first table decides what 'all' is
                request = replace(request, kept=piece.located.header, keep_all=False)


def batches_of(piece: Piece) -> Iterator[Batch]:
    return iter([piece]) if isinstance(piece, Batch) else piece.batches()


def read_batches(sources: Sequence[Source], request: Request, reading: Reading) -> Iterator[Batch]:
    for piece in read_pieces(sources, request, reading):
        yield from batches_of(piece)


def _pieces(source: Source, request: Request, reading: Reading) -> Generator[Piece, None, None]:
    with reading_errors(source.name), source.open() as stream:
        if not is_parquet(stream):
            if source.path.lower().endswith(".parquet"):
                raise KnnError(f"{source.name} is not a Parquet file, or is damaged.")
            yield from read_delimited(decompressed(stream), source.name, request, reading)
        elif source.is_file:
            yield from read_parquet(source, str(Path(source.path).absolute()), request, reading)
        else:
            with tempfile.TemporaryFile() as copy:  # Parquet is read from its end
                shutil.copyfileobj(stream, copy)
                for piece in read_parquet(source, copy, request, reading):
                    yield from piece.batches()


def read_dataset(
    sources: Sequence[Source],
    columns: Columns,
    reading: Reading,
    warnings: list[str],
    group: str | None = None,
) -> tuple[Dataset, Column | None]:
    """A whole training table, and the column that groups its rows."""
    with ExitStack() as stack:
        sources = [source.rereadable(stack) for source in sources]
        with closing(
            _pieces(sources[0], Request(named_columns(columns, group)), reading)
        ) as pieces:
            roles = Roles.of(next(pieces).located.header, columns, group)
        table = gather(lambda request: read_batches(sources, request, reading), roles)
    if not table.batches:
        raise KnnError(f"{sources[0].name} has a header but no rows.")
    headers = {batch.located.header for batch in table.batches}
    if extra := sorted(
        {
            name
            for one in headers
            for name in set(one) - set(match_names(roles.header, one).values())
        }
    ):
        warnings.append(f"Left out {listed(extra)}, which {sources[0].name} does not have.")
    dataset = build_dataset(table, roles, columns.task, warnings)
    return dataset, Column(roles.group, table.batches) if roles.group else None
