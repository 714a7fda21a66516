"""A report in Markdown, as for a pull request."""

import re
from collections.abc import Iterable, Sequence

from knncli.errors import printable
from knncli.report.page import Cell, Page, alignments, styled

_MARKUP = re.compile(r"[\\`*\[\]|~$!{}]|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d*)([-+=#.)])(?=[-=# ]|$)")
# A forge links mentions, issues, addresses and emoji despite escapes, but not across this gap.
_LINKS = re.compile(r"(?<=[@#!:])(?=[\w/+-])|(?<=www)(?=\.)", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class Markdown(Page):
    def __init__(self, title: str) -> None:
        self._blocks = [f"## {_inline(title)}"]

    def line(self, *parts: Cell) -> None:
        self._blocks.append(_BLOCK_START.sub(r"\1\\\2", "".join(map(_inline, parts)).strip()))

    def heading(self, title: str, note: str = "") -> None:
        self._blocks += [f"### {_inline(title)}", _inline(note[:1].upper() + note[1:])]

    def table(
        self, header: Sequence[str] | None, rows: Iterable[Sequence[Cell]], align: str
    ) -> None:
        cells = [[*map(_inline, row)] for row in rows]
        titles = [*map(_inline, header or [""] * len(cells[0]))]
        rule = ["---:" if is_right else "---" for is_right in alignments(align, len(titles))]
        self._blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (titles, rule, *cells)))

    def text(self) -> str:
        return "\n\n".join(filter(None, self._blocks)) + "\n"


def _inline(cell: Cell) -> str:
    text, style = styled(cell)
    pieces = (
        _MARKUP.sub(r"\\\g<0>", one).translate(_ENTITIES) for one in _LINKS.split(printable(text))
    )
    escaped = "&#8203;".join(pieces)
    return f"**{escaped}**" if "bold" in style and text and text == text.strip() else escaped
