"""A job to run on each batch, and what runs it."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from knncli.core.arrays import spans
from knncli.errors import KnnError
from knncli.files.formats import Partition
from knncli.files.parquet import RowGroups
from knncli.files.reader import batches_of
from knncli.files.sources import IsShared
from knncli.model import Model
from knncli.table.batch import Batch
from knncli.table.totals import Sums, Totals


class Outcome[Result](NamedTuple):
    """Of one batch. An error waits until the sums are checked, since totals may have caused it."""

    rows: int
    sums: Sums
    result: Result | KnnError


@dataclass(frozen=True)
class Job[Result]:
    score: Callable[[Model, Batch], Result]
    totals: Totals
    most_rows: int = 1 << 30  # per call

    def tasks(self, partition: Partition) -> Iterator[Partition]:
        """Whose results are of a bounded size."""
        if isinstance(partition, RowGroups) or len(partition) <= self.most_rows:
            return iter([partition])
        return self._batches(partition)

    def _batches(self, partition: Partition) -> Iterator[Batch]:
        for batch in batches_of(partition):
            is_short = len(batch) <= self.most_rows
            yield from (
                [batch] if is_short else (batch[span] for span in spans(len(batch), self.most_rows))
            )

    def run(self, model: Model, partition: Partition) -> list[Outcome[Result]]:
        def outcome(batch: Batch) -> Outcome[Result]:
            sums = self.totals.sums(batch)
            try:
                return Outcome(len(batch), sums, self.score(model, batch))
            except KnnError as error:
                return Outcome(len(batch), sums, error)

        return [*map(outcome, self._batches(partition))]


class Executor(Protocol):
    is_shared: IsShared | None  # if its workers may be able to read files themselves

    def outcomes[Result](
        self, job: Job[Result], tasks: Iterator[Partition]
    ) -> Generator[Outcome[Result]]:
        """In order."""
