"""Run a job over every batch of the inputs, here or on a cluster, and keep the order."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

from knncli.errors import KnnError
from knncli.execution.executor import Executor, Job
from knncli.execution.local import Local
from knncli.files.formats import Partition
from knncli.model import Model


@contextmanager
def open_executor(model: Model, scheduler: str | None) -> Iterator[Executor]:
    if not scheduler:
        yield Local(model)
        return
    from knncli.execution.cluster import on_cluster

    with on_cluster(model, scheduler) as executor:
        yield executor


@contextmanager
def stream[Result](
    executor: Executor, job: Job[Result], partitions: Iterable[Partition]
) -> Iterator[Iterator[Result]]:
    """Yields the results. Leaving the block ends any workers."""

    def results() -> Iterator[Result]:
        so_far = None
        for outcome in outcomes:
            so_far = job.totals.checked(so_far, outcome.sums)
            if isinstance(outcome.result, KnnError):
                raise outcome.result
            yield outcome.result

    tasks = (task for partition in partitions for task in job.tasks(partition))
    with closing(executor.outcomes(job, tasks)) as outcomes:
        yield results()
