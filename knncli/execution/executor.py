"""A job to run on each batch, and the executor that runs it in this process."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from knncli.core.arrays import spans
from knncli.core.threads import limit_threads, thread_count
from knncli.files.formats import Partition
from knncli.files.reader import batches_of
from knncli.files.sources import IsShared
from knncli.model import Model
from knncli.table.batch import Batch

Result = TypeVar("Result")
Pending = Callable[[], list[Result]]  # waits for a task, and returns or raises what it did


@dataclass(frozen=True)
class Job(Generic[Result]):
    score: Callable[[Model, Batch], Result]
    most_rows: int = 1 << 30  # per call

    def split(self, partition: Partition) -> list[Partition]:
        """Into tasks whose results are of a bounded size."""
        if isinstance(partition, Batch) and len(partition) > self.most_rows:
            return [partition[span] for span in spans(len(partition), self.most_rows)]
        return [partition]

    def run(self, model: Model, partition: Partition) -> list[Result]:
        parts = (part for batch in batches_of(partition) for part in self.split(batch))
        return [self.score(model, batch) for part in parts for batch in batches_of(part)]


class Executor(NamedTuple):
    submit: Callable[[Job[Any], Partition], Pending[Any]]
    window: int  # tasks that may wait their turn; 0 runs everything on the calling thread
    is_shared: IsShared | None = None  # if its workers may be able to read files themselves


@contextmanager
def locally(model: Model) -> Iterator[Executor]:
    if (threads := thread_count()) == 1:
        yield Executor(lambda job, partition: lambda: job.run(model, partition), window=0)
        return
    # Each search uses every thread. A second batch fills the gaps while the first is encoded.
    pool = ThreadPoolExecutor(2, initializer=limit_threads, initargs=(threads,))
    try:
        yield Executor(lambda job, part: pool.submit(job.run, model, part).result, window=1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
