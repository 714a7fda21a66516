"""Keep workers fed, in bounded memory."""

import queue
import threading
from collections.abc import Iterator
from contextlib import suppress

from knncli.core.threads import limit_threads


def ahead[Item](items: Iterator[Item], window: int, threads: int = 1) -> Iterator[Item]:
    """Draw `items` on another thread, a few ahead. An error arrives in its turn."""
    ready: queue.Queue[tuple[Item] | Exception | None] = queue.Queue(window)
    abandoned = threading.Event()

    def draw() -> None:
        limit_threads(threads)
        try:
            for item in items:
                ready.put((item,))
                if abandoned.is_set():
                    return
            ready.put(None)
        except Exception as error:
            ready.put(error)

    threading.Thread(target=draw, daemon=True).start()
    try:
        while drawn := ready.get():
            if isinstance(drawn, Exception):
                raise drawn
            yield drawn[0]
    finally:
        abandoned.set()
        with suppress(queue.Empty):
            ready.get_nowait()  # wakes the thread if it waits for room
