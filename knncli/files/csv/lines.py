"""Read a byte stream as blocks of whole lines."""

import codecs
import io
import os
import select
import time

import numpy as np

from knncli import limits
from knncli.core.arrays import spans
from knncli.errors import KnnError

EMPTY_ROW = " \t\n,;|"  # all that one can be made of
PAUSE = 0.002  # seconds without input, after which the rows so far are answered
LONGEST_WAIT = 0.02


def _line_count(text: str) -> int:
    """No worker can share this pass, and on plain text NumPy makes it five times as quickly."""
    if not text.isascii():
        return text.count("\n")
    parts = (np.frombuffer(text[span].encode(), np.uint8) for span in spans(len(text), 1 << 17))
    return sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)


class Lines:
    def __init__(
        self,
        stream: io.BufferedReader,
        name: str,
        encoding: str,
        footer: int = 0,
        *,
        is_live: bool = False,
    ) -> None:
        self._stream, self.name, self._encoding = stream, name, encoding
        decoder = codecs.getincrementaldecoder(encoding)()
        self._decoder = io.IncrementalNewlineDecoder(decoder, translate=True)
        self._pending = ""
        self.footer, self._tail = footer, ""  # the lines to skip, and those that may be them
        self._at_end, self._is_live = False, is_live and os.name == "posix"
        self.has_paused = False  # whether the last read was cut short by a slow pipe
        self.next_line, self._are_waiting = 1, False

    @property
    def exhausted(self) -> bool:
        """Whether the last block has been taken."""
        return self._at_end and not self._pending

    def take(self, size: int) -> tuple[str, range]:
        """What was put back and about `size` bytes more, with their line numbers.

        Blank lines at the end are held back, because they are rows only if a row follows them.
        """
        while True:
            # Lines that were put back must not wait for a slow pipe's next.
            text = self._pending + (
                "" if self.has_paused and self._are_waiting else self._read(size)
            )
            self._are_waiting = False
            end = len(text) if self._at_end else text.rfind("\n") + 1
            end = self._end_of_content(text, end)
            block, self._pending = text[:end], "" if self._at_end else text[end:]
            if self._at_end and block and not block.endswith("\n"):
                block += "\n"
            numbers = range(self.next_line, self.next_line + _line_count(block))
            self.next_line = numbers.stop
            self.refuse_long_row(len(self._pending), self.next_line)
            if block or self._at_end:
                return block, numbers

    def skip(self, count: int) -> None:
        while self.next_line <= count and not self.exhausted:
            block, numbers = self.take(1 << 18)
            if numbers.stop > count:
                self.put_back(block.split("\n", count + 1 - numbers.start)[-1])

    def put_back(self, text: str, *, is_whole: bool = True) -> None:
        self._are_waiting = is_whole
        self._pending = text + self._pending
        self.next_line -= text.count("\n")

    def refuse_long_row(self, length: int, line: int) -> None:
        if length > limits.LINE_LENGTH:
            raise KnnError(
                f"{self.name}, line {line}: the row is longer than the limit of "
                f"{limits.LINE_LENGTH:,} characters. Is a quote left open?"
            )

    @staticmethod
    def _end_of_content(text: str, end: int) -> int:
        """Where the last line before `end` that is not blank stops."""
        tail = text[max(end - 256, 0) : end].rstrip(" \t\n")
        content = max(end - 256, 0) + len(tail) if tail else len(text[:end].rstrip(" \t\n"))
        return content and (text.find("\n", content, end) + 1 or end)

    def _read(self, size: int) -> str:
        if self._at_end:
            return ""
        if self._is_live:
            data = self._what_has_come(size)
        else:
            data = self._stream.read(size)
            self._at_end = len(data) < size
        try:
            text = self._decoder.decode(data, self._at_end)
        except UnicodeError as error:
            before = data[: getattr(error, "start", 0)].count(b"\n") + self._pending.count("\n")
            raise KnnError(
                f"{self.name}, line {self.next_line + before}: the text is not {self._encoding}. "
                "Name its encoding with --encoding, such as cp1252 or utf-16."
            ) from None
        if self.next_line == 1 and not (self._pending or self._tail):
            text = text.removeprefix("\ufeff")
        return self._without_footer(text) if self.footer else text

    def _what_has_come(self, size: int) -> bytes:
        """Waits for some bytes, and then only briefly for more."""
        parts, deadline = [], None
        while size > 0:
            parts.append(data := self._stream.read1(size))
            size, self._at_end = size - len(data), not data
            deadline = deadline or time.monotonic() + LONGEST_WAIT
            wait = min(deadline - time.monotonic(), PAUSE)
            self.has_paused = not select.select([self._stream], [], [], max(wait, 0))[0] or wait < 0
            if self._at_end or self.has_paused:
                break
        return b"".join(parts)

    def _without_footer(self, text: str) -> str:
        """Hold back the last lines so far. Empty rows under them do not count."""
        text = self._tail + text
        start = len(text.rstrip(EMPTY_ROW))
        for _ in range(self.footer):
            if (start := text.rfind("\n", 0, start)) < 0:
                break
        self._tail = text[start + 1 :]
        self.refuse_long_row(len(self._tail), self.next_line + text.count("\n", 0, start + 1))
        return text[: start + 1]
