"""A job to run on each batch, and the executor that runs it in this process."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from knncli.core.arrays import spans
from knncli.core.threads import limit_threads, thread_count
from knncli.files.parquet import RowGroups
from knncli.files.reader import Piece, batches_of
from knncli.model import Model
from knncli.table.batch import Batch
from knncli.table.convert import settle_spelling

Result = TypeVar("Result")
Pending = Callable[[], list[Result]]  # waits for a task, and returns or raises what it did


@dataclass(frozen=True)
class Job(Generic[Result]):
    score: Callable[[Model, Batch], Result]
    most_rows: int = 1 << 30  # per call

    def batches(self, model: Model, piece: Piece) -> Iterator[Batch]:
        for batch in batches_of(piece):
            settle_spelling(model.schema, batch)
            if len(batch) <= self.most_rows:
                yield batch
            else:
                yield from (batch[span] for span in spans(len(batch), self.most_rows))

    def run(self, model: Model, piece: Piece) -> list[Result]:
        return [self.score(model, batch) for batch in self.batches(model, piece)]


class Executor(NamedTuple, Generic[Result]):
    submit: Callable[[Piece], Pending[Result]]
    window: int  # tasks that may wait their turn; 0 runs everything on the calling thread
    can_read: Callable[[RowGroups], bool] = lambda _: False


@contextmanager
def locally(model: Model, job: Job[Result]) -> Iterator[Executor[Result]]:
    if (threads := thread_count()) == 1:
        yield Executor(lambda piece: lambda: job.run(model, piece), window=0)
        return
    model.predictor  # noqa: B018 (built once, before two threads ask for it)
    # Each search uses every thread. A second batch fills the gaps while the first is converted.
    pool = ThreadPoolExecutor(2, initializer=limit_threads, initargs=(threads,))
    try:
        yield Executor(lambda piece: pool.submit(job.run, model, piece).result, window=1)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
