"""The executor that runs a job on a Dask cluster."""

import ctypes
import io
import logging
import sys
import time
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import knncli
from knncli.core.threads import once, thread_count
from knncli.errors import KnnError, UsageError, missing_extra, quoted
from knncli.execution.ahead import ahead
from knncli.execution.executor import Executor, Job, Outcome
from knncli.files.formats import Partition
from knncli.files.model.file import read_model, write_model
from knncli.files.parquet import fingerprint_at
from knncli.files.sources import IsShared
from knncli.model import Model

CONNECT_SECONDS = 5
WORKERLESS_SECONDS = 30  # to wait for a first worker, or for the last one to be replaced


class Shipment:
    """A model that travels as bytes, and is opened once on each worker that receives it."""

    def __init__(self, saved: bytes, version: str) -> None:
        self._saved, self._version = saved, version

    def __reduce__(self) -> tuple[Any, ...]:
        return Shipment, (self._saved, self._version)

    def __sizeof__(self) -> int:
        return len(self._saved)

    @once
    def model(self) -> Model:
        _require_version({"that joined later": knncli.__version__}, self._version)
        _keep_freed_memory()
        return read_model(io.BytesIO(self._saved), "The shipped model")


def _keep_freed_memory() -> None:
    """Dask has glibc return memory at once, and faulting it in again is very slow."""
    trim_threshold, mmap_threshold = -1, -3
    with suppress(AttributeError, OSError, TypeError):  # other C libraries have no mallopt
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 30 << 20)
        mallopt(trim_threshold, 60 << 20)


def _run[Result](
    job: Job[Result], shipment: Shipment, partition: Partition
) -> list[Outcome[Result]]:
    return job.run(shipment.model, partition)


def _require_python(versions: dict[str, Any]) -> None:
    """Dask sends some functions as bytecode, which crashes any other version of Python."""
    wanted = "{}.{}".format(*sys.version_info)
    for worker, found in versions["workers"].items():
        if (version := ".".join(found["host"]["python"].split(".")[:2])) != wanted:
            raise KnnError(
                f"The worker {worker} runs Python {version}, and this is Python {wanted}. "
                "Use the same version on every machine."
            )


def _require_version(versions: dict[str, str], wanted: str) -> None:
    for worker, version in versions.items():
        if version != wanted:
            raise KnnError(
                f"The worker {worker} has knncli version {quoted(version)}, and this is {wanted}. "
                "Install the same version on every worker."
            )


@contextmanager
def on_cluster(model: Model, address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("--scheduler", "cluster") from None
    # Whatever matters among Dask's complaints comes back as an error.
    logging.disable()
    warnings.filterwarnings("ignore", module="distributed")
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"--scheduler {quoted(address)} is not an address: {error}.") from None
    except OSError:
        raise KnnError(f"No Dask scheduler answers at {address}.") from None
    try:
        yield _Session(client, address, model)
    finally:
        with suppress(Exception):
            client.close(timeout=2)


class _Session:
    def __init__(self, client: Any, address: str, model: Model) -> None:
        self._client, self._address = client, address
        self.is_shared: IsShared | None = self._is_shared

        def installed_version() -> str:  # local, so that it travels by value
            try:
                return str(__import__("knncli").__version__)
            except ImportError:
                return "none"

        with self._errors():
            self._await_a_worker()
            _require_python(client.get_versions(check=False))
            _require_version(client.run(installed_version), knncli.__version__)
            self._threads = sum(client.nthreads().values())
            saved = io.BytesIO()
            write_model(model, saved)
            # A task's result, unlike scattered data, is made again if its worker is lost.
            self._shipment = client.submit(
                Shipment, saved.getvalue(), knncli.__version__, pure=False
            )

    def _is_shared(self, path: str, fingerprint: bytes) -> bool:
        with self._errors():
            seen = self._client.run(fingerprint_at, path, on_error="ignore").values()
        return set(seen) == {fingerprint}

    def outcomes[Result](
        self, job: Job[Result], tasks: Iterator[Partition]
    ) -> Generator[Outcome[Result]]:
        def submit(task: Partition) -> Any:
            with self._errors():
                return self._client.submit(_run, job, self._shipment, task, pure=False)

        for future in ahead(map(submit, tasks), 2 * self._threads, thread_count()):
            yield from self._result(future)

    def _result(self, future: Any) -> Any:
        with self._errors():
            while True:
                with suppress(TimeoutError):
                    return future.result(timeout=2)
                self._await_a_worker()

    def _await_a_worker(self) -> None:
        deadline = time.monotonic() + WORKERLESS_SECONDS
        while not self._client.nthreads():
            if time.monotonic() > deadline:
                raise KnnError(
                    f"The cluster at {self._address} has had no worker for {WORKERLESS_SECONDS} s."
                )
            time.sleep(0.2)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except KnnError:
            raise
        except Exception as error:
            if self._client.status != "running":
                raise KnnError(f"The cluster at {self._address} lost its scheduler.") from None
            reason = str(error).partition("\n")[0][:200]
            raise KnnError(
                f"The cluster at {self._address} failed: {type(error).__name__}: {reason}"
            ) from None
