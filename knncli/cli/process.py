"""The process around the program. It loads nothing slow until signals are handled."""

import gc
import os
import signal
import sys
import threading
from typing import NoReturn

_STOPPING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


class _Stopped(BaseException):
    """A signal asked the program to end. Unwinding removes any half-written file."""


def main() -> NoReturn:
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        if not received:  # a second signal must not cut the clean-up short
            received.append(number)
            raise _Stopped

    def stop_again(lost: sys.UnraisableHookArgs) -> None:
        """Python drops an exception that is raised in a callback, as imports have."""
        if lost.exc_type is _Stopped:
            threading.Timer(0.01, os.kill, (os.getpid(), received.pop())).start()
        else:
            sys.__unraisablehook__(lost)

    try:
        sys.unraisablehook = stop_again
        for number in _STOPPING:
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, stop)
        _prepare()
        from knncli.cli.main import run

        exit_code = run(sys.argv[1:])
    except BaseException:  # an import can turn _Stopped into an error of its own
        if not received:
            raise
    # Every file is closed by now. A normal exit would wait for threads and unload pandas.
    os._exit(128 + received[0] if received else exit_code)


def _prepare() -> None:
    if sys.stdout is None:  # closed, as by >&-
        # Its number is held by a file that takes no writes, so rows sent there are an error.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 1)
        sys.stdout = open(os.devnull, "w")  # noqa: PTH123, SIM115
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    # The search brings its own threads, and BLAS's would only spin while modules load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.pop("MPLBACKEND", None)  # no display is used, and a notebook's may not be installed
