"""Run a job over every batch of the inputs, here or on a cluster, and keep the order."""

import queue
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress

from knncli.core.threads import limit_threads, thread_count
from knncli.files.parquet import RowGroups
from knncli.files.reader import Piece
from knncli.model import Model
from knncli.workflows.cluster import on_cluster
from knncli.workflows.executor import Job, Pending, Result, locally


def stream(
    model: Model, job: Job[Result], pieces: Iterable[Piece], scheduler: str | None
) -> Iterator[Result]:
    with on_cluster(model, job, scheduler) if scheduler else locally(model, job) as executor:

        def tasks() -> Iterator[Pending[Result]]:
            for piece in pieces:
                goes_whole = isinstance(piece, RowGroups) and executor.can_read(piece)
                yield from map(
                    executor.submit, [piece] if goes_whole else job.batches(model, piece)
                )

        for pending in _ahead(tasks(), executor.window) if executor.window else tasks():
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
