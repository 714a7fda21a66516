"""Worker processes, which share no lock as threads do.

They are forked once the model's index is built, so they share one copy of it and start at once.
That is safe only while no other thread is at work, so the caller forks between two tasks.
"""

import gc
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from queue import SimpleQueue
from typing import NoReturn, cast

from knncli.core.threads import limit_threads

CAN_FORK = sys.platform == "linux"


@contextmanager
def forked[Task, Result](
    run: Callable[[Task], Result], count: int
) -> Iterator[Callable[[Task], Result]]:
    """Yields `run` as done by an idle worker, for `count` threads to call at once."""
    idle: SimpleQueue[Connection] = SimpleQueue()
    workers: dict[int, Connection] = {}

    def remotely(task: Task) -> Result:
        connection = idle.get()
        try:
            connection.send(task)
            outcome = connection.recv()
        except OSError, EOFError:  # the worker is gone, so this thread takes its place
            return run(task)
        finally:
            idle.put(connection)
        if isinstance(outcome, Exception):
            raise outcome
        return cast(Result, outcome)

    try:
        for _ in range(count):
            ours, theirs = Pipe()
            # A worker keeps these blocked: it is the parent that answers a signal, and cleans up.
            earlier = signal.pthread_sigmask(
                signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
            )
            try:
                with suppress(OSError), warnings.catch_warnings(action="ignore"):  # of idle threads
                    if not (process := os.fork()):
                        _serve(run, theirs, [ours, *workers.values()])
                    workers[process] = ours
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, earlier)
            theirs.close()
            idle.put(ours)
        yield remotely
    finally:
        for process in workers:
            with suppress(OSError):
                os.kill(process, signal.SIGKILL)
                os.waitpid(process, 0)


def _serve[Task, Result](
    run: Callable[[Task], Result], connection: Connection, others: list[Connection]
) -> NoReturn:
    """Until the connection closes, as it does however the parent ends."""
    try:
        for other in others:
            other.close()
        gc.freeze()  # a collection would write to, and so copy, the parent's objects
        limit_threads(1)
        while True:
            task = connection.recv()
            try:
                connection.send(run(task))
            except Exception as error:
                connection.send(error)
    finally:
        os._exit(0)
