"""One way to spread NumPy work over the cores."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, cast

import numpy as np
from threadpoolctl import ThreadpoolController

from knncli.core.quota import cpu_quota

_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def thread_count() -> int:
    cores = os.process_cpu_count() or 1
    return min(_limit.get() or cpu_quota() or cores, cores)


def limit_threads(count: int | None) -> None:
    """Cap the threads that work started from the calling thread uses; None means the default."""
    _limit.set(count)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> list[Result]:
    """Apply `function` to every item, in order, on threads that each keep BLAS to one core."""
    jobs = list(items)
    workers = min(thread_count(), len(jobs))
    with single_threaded_blas():
        if workers <= 1:
            return [function(job) for job in jobs]
        # One thread inside a worker, so that nested calls do not multiply the threads.
        pool = ThreadPoolExecutor(workers, initializer=limit_threads, initargs=(1,))
        try:
            return list(pool.map(function, jobs))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def started[Result](work: Callable[[], Result]) -> Callable[[], Result]:
    """Begin one thread's work beside the caller's, if there is a core. The result waits for it."""
    if thread_count() == 1:
        return work
    pool = ThreadPoolExecutor(1, initializer=limit_threads, initargs=(1,))
    future = pool.submit(work)
    pool.shutdown(wait=False)
    return future.result


class once[Result]:  # noqa: N801 (a decorator)
    """A `cached_property` with a lock, so that threads which ask together share one result."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute, self._name = compute, compute.__name__

    def __get__(self, instance: object, owner: type | None = None) -> Result:
        if instance is None:
            return cast(Result, self)
        stored = vars(instance)
        with stored.setdefault("_once_lock", _Lock()).held:
            if self._name not in stored:
                stored[self._name] = self._compute(instance)
        value: Result = stored[self._name]
        return value


class _Lock:
    """Its owner can still be pickled: the copy gets a new lock."""

    def __init__(self) -> None:
        self.held = threading.RLock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Lock, ()


class _SharedBlasLimit:
    """The BLAS limit is process-wide, so only the last of several callers may lift it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._undo = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._undo.enter_context(_prepare_process().limit(limits=1, user_api="blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


@cache
def _prepare_process() -> ThreadpoolController:
    # Freeing one large block raises glibc's mmap threshold. Without that, every temporary
    # array above 128 kB is mapped and faulted in afresh.
    np.empty(30 << 20, np.uint8)
    return ThreadpoolController()


single_threaded_blas = _SharedBlasLimit()
