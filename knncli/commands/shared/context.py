"""What every workflow is given."""

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

import pyarrow as pa

from knncli.core.threads import limit_threads, thread_count
from knncli.errors import UsageError
from knncli.files.reader import read_dataset
from knncli.files.sources import STDIN, Source, find_sources
from knncli.options import Columns, Reading, Selection
from knncli.table.dataset import Dataset

Progress = Callable[[str, float | None], None]  # what is being done, and the share that is done


@dataclass(frozen=True)
class Context:
    sources: list[Source]
    reading: Reading
    other_inputs: tuple[str | None, ...]  # the model and the config
    progress: Progress
    warnings: list[str] = field(default_factory=list)

    @property
    def inputs(self) -> list[str | None]:
        """The paths that no output may replace."""
        return [*(source.path for source in self.sources), *self.other_inputs]

    def dataset(self, columns: Columns, selection: Selection) -> Dataset:
        self.progress("Reading", None)
        return read_dataset(self.sources, columns, selection, self.reading, self.warnings)

    def rereadable(self, stack: ExitStack) -> Context:
        return replace(self, sources=[source.rereadable(stack) for source in self.sources])

    def stage(self, doing: str) -> Callable[[float], None]:
        """A function to call with each share of the work as it is done."""
        done, lock = 0.0, threading.Lock()

        def advance(share: float) -> None:
            nonlocal done
            with lock:
                done += share
                self.progress(doing, done)

        advance(0)
        return advance


def start_context(
    data: Sequence[str] | None,
    reading: Reading,
    other_inputs: tuple[str | None, ...],
    progress: Progress,
    threads: int | None,
) -> Context:
    if STDIN in other_inputs and data is not None and STDIN in (data or [STDIN]):
        raise UsageError(
            "The model and the data cannot both come from standard input. Name a DATA file."
        )
    limit_threads(threads)
    pa.set_cpu_count(thread_count())
    return Context([] if data is None else find_sources(data), reading, other_inputs, progress)
