"""Run a job over every batch of the inputs, here or on a cluster, and keep the order."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, suppress

from knncli.core.threads import limit_threads, thread_count
from knncli.execution.cluster import on_cluster
from knncli.execution.executor import Executor, Job, Result, locally
from knncli.files.formats import Partition
from knncli.model import Model


def open_executor(model: Model, scheduler: str | None) -> AbstractContextManager[Executor]:
    return on_cluster(model, scheduler) if scheduler else locally(model)


def stream(
    executor: Executor, job: Job[Result], partitions: Iterable[Partition]
) -> Iterator[Result]:
    tasks = (executor.submit(job, part) for whole in partitions for part in job.split(whole))
    for pending in _ahead(tasks, executor.window) if executor.window else tasks:
        yield from pending()


def _ahead(items: Iterator[Result], window: int) -> Iterator[Result]:
    """Draw `items` on another thread, a few ahead. An error arrives in its turn."""
    ready: queue.Queue[tuple[Result] | Exception | None] = queue.Queue(window)
    abandoned = threading.Event()

    def draw(threads: int) -> None:
        limit_threads(threads)
        try:
            for item in items:
                ready.put((item,))
                if abandoned.is_set():
                    return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    threading.Thread(target=draw, args=(thread_count(),), daemon=True).start()
    try:
        while drawn := ready.get():
            if isinstance(drawn, Exception):
                raise drawn
            yield drawn[0]
    finally:
        abandoned.set()
        with suppress(queue.Empty):
            ready.get_nowait()  # wakes the thread if it waits for room
