"""Find and open inputs: files, folders of Parquet parts and standard input."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, cast
from urllib.parse import unquote

import pyarrow as pa

from knncli.errors import KnnError, UsageError, did_you_mean

STDIN = "-"
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


@dataclass(frozen=True)
class Source:
    path: str
    partition: tuple[tuple[str, str], ...] = ()  # columns spelled as name=value folders
    recording: "_Recording | None" = None

    @property
    def name(self) -> str:
        return "standard input" if self.path == STDIN else self.path

    @property
    def is_file(self) -> bool:
        return self.path != STDIN and Path(self.path).is_file()

    def open(self) -> io.BufferedReader:
        if self.recording:
            return io.BufferedReader(_Playback(self.recording))
        return open(0 if self.path == STDIN else self.path, "rb", closefd=self.path != STDIN)

    def rereadable(self, stack: ExitStack) -> "Source":
        if self.is_file:
            return self
        with reading_errors(self.name):
            live = stack.enter_context(self.open())
            return replace(
                self, recording=_Recording(live, stack.enter_context(tempfile.TemporaryFile()))
            )


@dataclass(frozen=True)
class _Recording:
    """A pipe, and a nameless file with all that has been read from it."""

    live: io.BufferedReader
    copy: IO[bytes]


class _Playback(io.RawIOBase):
    def __init__(self, recording: _Recording) -> None:
        self._recording = recording
        recording.copy.seek(0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not (data := self._recording.copy.read(len(buffer))):
            data = self._recording.live.read(len(buffer))
            self._recording.copy.write(data)
        buffer[: len(data)] = data
        return len(data)


def find_sources(paths: Sequence[str]) -> list[Source]:
    if not paths and (sys.stdin is None or sys.stdin.isatty()):
        raise UsageError("Name a DATA file, or pipe a table to standard input.")
    if list(paths).count(STDIN) > 1:
        raise UsageError("Standard input ('-') can be read only once.")
    sources = []
    for path in paths or [STDIN]:
        if path != STDIN:
            require_path(path)
        sources += _parts(Path(path)) if path != STDIN and Path(path).is_dir() else [Source(path)]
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


def _parts(folder: Path) -> list[Source]:
    def in_number_order(path: Path) -> list[str]:
        return [
            piece.zfill(20) if piece.isdigit() else piece for piece in re.split(r"(\d+)", str(path))
        ]

    sources = []
    for path in sorted(folder.rglob("*"), key=in_number_order):
        steps = path.relative_to(folder).parts
        if path.is_file() and not any(step.startswith(("_", ".")) for step in steps):
            with reading_errors(str(path)), path.open("rb") as stream:
                if not (is_parquet(stream) or path.suffix.lower() == ".parquet"):
                    continue
            pairs = (unquote(step).split("=", 1) for step in steps[:-1] if "=" in step)
            partition = [
                (name, "" if value == "__HIVE_DEFAULT_PARTITION__" else value)
                for name, value in pairs
            ]
            sources.append(Source(str(path), tuple(partition)))
    if not sources:
        raise KnnError(f"The folder {folder} holds no Parquet files. For CSV, name the files.")
    return sources


def is_parquet(stream: io.BufferedReader) -> bool:
    return bool(re.match(rb"PAR1[^ -~\t\r\n]", stream.peek(8)))  # PAR1 could begin a CSV header


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(stream if stream.seekable() else io.BytesIO(stream.read()))
    members = [
        one for one in archive.infolist() if not (one.is_dir() or "__MACOSX" in one.filename)
    ]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise OSError("it is a spreadsheet or an archive, not one table. Save the table as CSV")
    return archive.open(members[0])


_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    rb"PK\x03\x04": _only_member,
}


def decompressed(stream: io.BufferedReader) -> IO[bytes]:
    """By the first bytes, since standard input has no name to go by."""
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, stream.peek(8)):
            return cast(IO[bytes], decompress(stream))
    return stream


@contextmanager
def reading_errors(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0].rstrip(".")
        cause = "it is truncated" if isinstance(error, EOFError) else reason
        raise KnnError(f"Cannot read {name}: {cause}.") from None
