"""A report as one web page, which loads nothing and runs nothing."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape

from knncli.errors import printable
from knncli.report.page import Cell, Page, alignments, styled

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 62rem; margin: auto; padding: 1rem }
h1 { font-size: 1.5rem } h2 { font-size: 1.1rem; margin: 1.8rem 0 .2rem }
p { margin: .3rem 0 } h1, p { overflow-wrap: anywhere }
.scroll { overflow-x: auto; margin: .5rem 0 }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .9rem .25rem 0; text-align: left; vertical-align: top }
tr { border-bottom: 1px solid #8884 }
td.long { min-width: 11rem; overflow-wrap: anywhere }
.right { text-align: right; white-space: nowrap }
th, .dim { color: light-dark(#5b6470, #a3adba); font-weight: normal }
.bold { font-weight: 600 } .cyan { color: light-dark(#1f6fb2, #6cb6ff); white-space: nowrap }
.green { color: light-dark(#1a7f37, #57d26f) } .red { color: light-dark(#c62828, #ff7b72) }
.bar { display: inline-block; height: .7em; background: currentColor }
img { width: 100%; min-width: 40rem; background: white; margin-top: 1rem }
@media (max-width: 34rem) {
  table { font-size: 13px } td.long { min-width: 7rem } th, td { padding-right: .5rem }
  .bar { zoom: .5 }
}
</style>
"""
BAR = "bar"


class Html(Page):
    def __init__(self, title: str) -> None:
        self._parts = [f"{_HEAD}<title>{_escaped(title)}</title>", f"<h1>{_escaped(title)}</h1>"]

    def line(self, *parts: Cell) -> None:
        if parts:
            self._parts.append(f"<p>{''.join(map(_inline, parts))}</p>")

    def heading(self, title: str, note: str = "") -> None:
        self._parts.append(f"<h2>{_escaped(title)}</h2>")
        if note:
            self.line((note[:1].upper() + note[1:], "dim"))

    def table(
        self, header: Sequence[str] | None, rows: Iterable[Sequence[Cell]], align: str
    ) -> None:
        def line(tag: str, row: Sequence[Cell]) -> str:
            cells = (
                f'<{tag} class="{"right" if is_right else "long" * (len(styled(cell)[0]) > 24)}">'
                f"{_inline(cell)}</{tag}>"
                for cell, is_right in zip(row, alignments(align, len(row)), strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        lines = [line("th", header) if header else "", *(line("td", row) for row in rows)]
        self._parts += ['<div class="scroll"><table>', *lines, "</table></div>"]

    def bar(self, share: float, width: int = 20) -> Cell:
        return f"{share * width / 3:.2f}", BAR

    def picture(self, svg: bytes) -> None:
        source = f"data:image/svg+xml;base64,{b64encode(svg).decode()}"
        self._parts.append(
            f'<div class="scroll"><img alt="Plots of these figures" src="{source}"></div>'
        )

    def text(self) -> str:
        return "\n".join([*filter(None, self._parts), "</html>\n"])


def _escaped(text: str) -> str:
    return escape(printable(text))


def _inline(cell: Cell) -> str:
    text, style = styled(cell)
    if style == BAR:
        return f'<span class="bar cyan" style="width: {float(text)}em"></span>'
    return f'<span class="{style}">{_escaped(text)}</span>' if style else _escaped(text)
