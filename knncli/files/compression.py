"""Compressed input and output."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import IO, Any

import pyarrow as pa

from knncli import limits

COMPRESSORS: dict[str, Callable[[], Any]] = {
    ".gz": lambda: zlib.compressobj(3, wbits=31),
    ".bz2": bz2.BZ2Compressor,
    ".xz": lambda: lzma.LZMACompressor(preset=1),
}


class _JoinedStreams(io.RawIOBase):
    """`bz2.open` and `lzma.open` stop in silence at padding, or at a damaged later stream."""

    def __init__(self, stream: IO[bytes], decompressor: Callable[[], Any]) -> None:
        self._stream, self._new = stream, decompressor
        self._current = decompressor()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._current.eof:
                data = self._current.unused_data.lstrip(b"\0")
                while not data:
                    if not (data := self._stream.read(1 << 16)):
                        return 0
                    data = data.lstrip(b"\0")
                self._current = self._new()
            elif not self._current.needs_input:
                data = b""
            elif not (data := self._stream.read(1 << 16)):
                raise EOFError
            if text := self._current.decompress(data, len(buffer)):
                buffer[: len(text)] = text
                return len(text)


def _only_member(stream: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(whole := stream if stream.seekable() else io.BytesIO(stream.read()))
    if "xl/workbook.xml" in archive.namelist():  # a format of its own
        if sum(one.file_size for one in archive.infolist()) > limits.WORKBOOK_BYTES:
            raise OSError(f"unzipped, it is over the limit of {limits.WORKBOOK_BYTES:,} bytes")
        whole.seek(0)
        return whole
    members = [
        one
        for one in archive.infolist()
        if not (one.is_dir() or PurePosixPath(one.filename).name.startswith("."))
    ]
    if len(members) != 1 or members[0].flag_bits & 1:
        raise OSError("it is an archive, not one table. Save the table as CSV or .xlsx")
    try:
        return archive.open(members[0])
    except NotImplementedError:
        raise OSError("its zip method, such as Deflate64, is not supported. Unzip it") from None


_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh\d(1AY|\x17rE)": lambda stream: _JoinedStreams(stream, bz2.BZ2Decompressor),
    rb"\xfd7zXZ": lambda stream: _JoinedStreams(stream, lzma.LZMADecompressor),
    # A frame, or the skippable one with which pzstd begins.
    rb"\x28\xb5\x2f\xfd|[P-_]\*M\x18": lambda stream: pa.CompressedInputStream(stream, "zstd"),
    rb"PK\x03\x04": _only_member,
}


def decompressed(stream: io.BufferedReader) -> io.BufferedReader:
    """By the first bytes, since standard input has no name to go by."""
    for signature, decompress in _DECOMPRESSORS.items():
        if re.match(signature, stream.peek(8)):
            return io.BufferedReader(decompress(stream))
    return stream
