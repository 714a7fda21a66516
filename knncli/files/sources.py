"""Find and open inputs: files, folders of Parquet parts and standard input."""

import io
import lzma
import os
import stat
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import pyarrow as pa

from knncli.errors import KnnError, UsageError, did_you_mean
from knncli.files.folders import find_parts, partition_values
from knncli.options import Reading
from knncli.table.request import Request
from knncli.table.settle import Settle

STDIN = "-"
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)

# Whether other machines have this Parquet file, by its absolute path and its fingerprint.
IsShared = Callable[[str, bytes], bool]


class Stamp(NamedTuple):
    """What tells a regular file from one that has replaced or overwritten it."""

    inode: int
    size: int
    modified: int

    @classmethod
    def of(cls, file: str | int) -> Stamp | None:
        found = os.stat(file)  # noqa: PTH116 (it may be a descriptor)
        is_regular = stat.S_ISREG(found.st_mode)
        return cls(found.st_ino, found.st_size, found.st_mtime_ns) if is_regular else None


@dataclass(frozen=True)
class Source:
    path: str
    stamp: Stamp | None  # None for a pipe or a device
    is_part: bool = False  # of a folder
    partition: tuple[tuple[str, str], ...] = ()  # columns spelled as name=value folders
    recording: _Recording | None = None

    @classmethod
    def at(cls, path: str) -> Source:
        with reading_errors(path):
            return cls(path, Stamp.of(0 if path == STDIN else path))

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else self.path

    @property
    def is_file(self) -> bool:
        return self.path != STDIN and self.stamp is not None

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        if self.recording:
            yield io.BufferedReader(_Playback(self.recording))
            return
        is_stdin = self.path == STDIN
        file = 0 if is_stdin else self.path
        with open(file, "rb", closefd=not is_stdin) as stream, self._unchanged(stream.fileno()):
            yield stream

    @contextmanager
    def _unchanged(self, descriptor: int) -> Iterator[None]:
        """Require an open file to be the one that was found, before and after it is read."""

        def check() -> None:
            if Stamp.of(descriptor) != self.stamp:
                raise changed(self.name)

        check()
        try:
            yield
        except Exception:
            check()  # the change is the likelier cause
            raise
        check()

    def rereadable(self, stack: ExitStack) -> Source:
        if self.is_file or self.recording:
            return self
        with reading_errors(self.name):
            live = stack.enter_context(self.open())
            return replace(
                self, recording=_Recording(live, stack.enter_context(tempfile.TemporaryFile()))
            )


@dataclass(frozen=True)
class OpenTable:
    """What a format's reader is given. It yields at least one batch, even if there are no rows."""

    source: Source
    stream: io.BufferedReader  # decompressed
    is_on_disk: bool  # as it is, at the source's path
    request: Request
    reading: Reading
    settle: Settle
    is_shared: IsShared | None
    is_streamed: bool  # so that small, even batches matter more than their cost
    is_live: bool  # a pipe whose rows may come slowly


@dataclass(frozen=True)
class _Recording:
    """A pipe, and a nameless file with all that has been read from it."""

    live: io.BufferedReader
    copy: IO[bytes]


class _Playback(io.RawIOBase):
    def __init__(self, recording: _Recording) -> None:
        self._recording, self._position = recording, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._recording.copy.seek(self._position)
        if not (data := self._recording.copy.read(len(buffer))):
            data = self._recording.live.read(len(buffer))
            self._recording.copy.write(data)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def changed(name: str) -> KnnError:
    return KnnError(f"{name} changed while it was being read. Run the job again once it is whole.")


def find_sources(paths: Sequence[str]) -> list[Source]:
    if not paths and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("Name a DATA file, or pipe a table to standard input.")
    if list(paths).count(STDIN) > 1:
        raise UsageError("Standard input ('-') can be read only once.")
    sources = []
    for path in paths or [STDIN]:
        if path != STDIN:
            require_path(path)
        if path == STDIN or not (folder := Path(path)).is_dir():
            sources.append(Source.at(path))
            continue
        sources += [
            replace(Source.at(str(part)), is_part=True, partition=partition_values(part, folder))
            for part in find_parts(folder)
        ]
    return sources


def require_path(path: str) -> None:
    if Path(path).exists():
        return
    if "://" in path:
        raise KnnError(
            f"{path} is a URL, and only local paths are read. Download it, or pipe it in."
        )
    folder = Path(path).parent
    siblings = os.listdir(folder)[:5000] if os.access(folder, os.R_OK) and folder.is_dir() else []  # noqa: PTH208
    raise KnnError(f"{path} does not exist.{did_you_mean(Path(path).name, siblings)}")


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        cause = "it is truncated" if isinstance(error, EOFError) else reason
        raise KnnError(f"Cannot read {name}: {cause}.") from None
