"""The executor that runs a job on this machine's cores."""

import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain

from knncli.core.threads import limit_threads, thread_count
from knncli.execution.ahead import ahead
from knncli.execution.executor import Job, Outcome
from knncli.files.formats import Partition
from knncli.files.sources import IsShared
from knncli.model import Model
from knncli.table.batch import Batch

WARM_ROWS = 2000  # after which the search has settled on its index
SLOW_ROW = 1e-4  # seconds; a search this slow is in long NumPy calls, which threads share well


@dataclass
class Local:
    model: Model
    is_shared: IsShared | None = None

    def outcomes[Result](
        self, job: Job[Result], tasks: Iterator[Partition]
    ) -> Generator[Outcome[Result]]:
        """The first task or two run here, each on every thread. A small job has no others."""
        run, threads, rows, is_slow = partial(job.run, self.model), thread_count(), 0, True
        for count, task in enumerate(tasks):
            is_last = isinstance(task, Batch) and task.final_position is not None and count < 4
            # The first task also builds the index, so only a later one shows a slow search.
            is_timed = count > 1 or not is_slow
            if rows >= WARM_ROWS and is_timed and threads > 1 and not is_last:
                yield from self._spread(job, chain([task], tasks), is_slow=is_slow)
                return
            start, done = time.process_time(), run(task)
            if size := sum(one.rows for one in done):
                rows, is_slow = rows + size, time.process_time() - start > SLOW_ROW * size
            yield from done

    def _spread[Result](
        self, job: Job[Result], tasks: Iterator[Partition], *, is_slow: bool
    ) -> Generator[Outcome[Result]]:
        from knncli.execution.workers import CAN_FORK, forked

        run = partial(job.run, self.model)
        # Without processes, a second batch fills the gaps that the first one's threads leave.
        at_once, threads = 2, thread_count()
        with ExitStack() as stack:
            if CAN_FORK and not is_slow:
                at_once, threads = threads, 1
                run = partial(stack.enter_context(forked(run, at_once)))
            pool = ThreadPoolExecutor(at_once, initializer=limit_threads, initargs=(threads,))
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
            for future in ahead(
                (pool.submit(run, task) for task in tasks),
                2 * at_once if threads == 1 else 1,
                threads,
            ):
                yield from future.result()
