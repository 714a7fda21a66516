"""Write a file whole or not at all."""

import os
import re
import secrets
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from knncli.errors import KnnError, UsageError

STDOUT = "-"


class Output:
    """An open destination. A file stays hidden under another name until it is committed."""

    def __init__(self, path: str, stream: IO[bytes], staged: tuple[Path, Path] | None) -> None:
        self.path, self.stream, self._staged = path, stream, staged

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        with _writing_errors(self.path):
            yield self.stream
            self.stream.flush()

    def commit(self) -> None:
        if self._staged:
            with _writing_errors(self.path):
                os.fsync(self.stream.fileno())
                self.stream.close()  # Windows renames and removes no open file
                self._staged[0].replace(self._staged[1])


@contextmanager
def open_output(path: str, inputs: Iterable[str | None], mode: int = 0o666) -> Iterator[Output]:
    """Call this before the work starts, so that an unwritable destination costs nothing.

    `mode` is for a new file. One that is replaced keeps its own.
    """
    descriptor = _descriptor(path)
    _refuse_inputs(path, path if descriptor is None else descriptor, inputs)
    staged: tuple[Path, Path] | None = None
    stream: IO[bytes] | None = None
    try:
        with _writing_errors(path):
            if descriptor is not None:
                stream = os.fdopen(os.dup(descriptor), "wb")
            elif path.endswith(os.sep) or (Path(path).exists() and not Path(path).is_file()):
                stream = open(path, "wb")  # noqa: PTH123, SIM115 (a pipe or a device; a folder fails)
            else:
                final = Path(os.path.realpath(path))
                staged = final.with_name(f".{final.name[:40]}.{secrets.token_hex(6)}.tmp"), final
                stream = _stage(*staged, mode)
        yield Output(path, stream, staged)
    finally:
        if stream:
            with suppress(OSError):
                # Closing the raw file drops what is buffered, which a stalled pipe would wait on.
                getattr(stream, "raw", stream).close()
        if staged:
            with suppress(OSError):
                staged[0].unlink()


def _stage(temporary: Path, final: Path, mode: int) -> IO[bytes]:
    """Create the file with the earlier one's permissions, so that it is never more open."""
    if not final.exists():
        return _create(temporary, mode)
    earlier = final.stat()
    if not os.access(final, os.W_OK):
        raise PermissionError("it is read-only")
    stream = _create(temporary, 0o600)
    for owner in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
        with suppress(OSError, AttributeError):
            os.chown(temporary, *owner)
    with suppress(OSError):  # some file systems have no modes
        temporary.chmod(stat.S_IMODE(earlier.st_mode))
    return stream


def _create(path: Path, mode: int) -> IO[bytes]:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def is_stdout(path: str) -> bool:
    return _descriptor(path) == 1


def _descriptor(path: str) -> int | None:
    """Reopening or replacing the file behind one of these would undo the shell's `>>`."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,6})", path):
        return int(numbered[1])
    return {STDOUT: 1, "/dev/stdout": 1, "/dev/stderr": 2}.get(path)


def _refuse_inputs(name: str, output: str | int, inputs: Iterable[str | None]) -> None:
    for given in filter(None, inputs):
        with suppress(OSError):
            written, read = os.stat(output), os.stat(0 if given == "-" else given)  # noqa: PTH116
            if stat.S_ISREG(read.st_mode) and os.path.samestat(written, read):
                raise UsageError(
                    f"The output {_shown(name)} is also an input. Write to another file."
                )


def _shown(path: str) -> str:
    return "(standard output)" if path == STDOUT else path


@contextmanager
def _writing_errors(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError) and is_stdout(path):
            raise
        reason = (
            "its folder does not exist" if isinstance(error, FileNotFoundError) else error.strerror
        )
        raise KnnError(f"Cannot write {_shown(path)}: {reason or error}.") from None
