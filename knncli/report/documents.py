"""Write a command's report to the files in --report."""

import io
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import PurePath
from typing import NamedTuple

from knncli.commands.shared.context import Context
from knncli.commands.shared.gates import Gate
from knncli.errors import UsageError, counted, missing_extra, quoted
from knncli.files.atomic import open_output
from knncli.report.page import Page
from knncli.report.pictures.canvas import Drawing, render


class Document(NamedTuple):
    command: str
    gates: Sequence[Gate]
    show: Callable[[Page], None]  # all but the gates
    draw: Drawing

    @property
    def title(self) -> str:
        failed = sum(not gate.passed for gate in self.gates)
        verdict = (
            f": {failed} of {counted(len(self.gates), 'gate')} failed"
            if failed
            else ": all gates passed"
        )
        return f"knncli {self.command}{verdict if self.gates else ''}"

    def fill(self, page: Page, warnings: list[str]) -> None:
        """The verdict comes first, since a file is read from its top."""
        page.gates(self.gates)
        if warnings:
            page.heading("Warnings")
            for warning in warnings:
                page.line(warning)
        page.heading("Results")
        self.show(page)


def _markdown(document: Document, warnings: list[str]) -> str:
    from knncli.report.pages.markdown import Markdown

    document.fill(page := Markdown(document.title), warnings)
    return page.text()


def _html(document: Document, warnings: list[str]) -> str:
    from knncli.report.pages.html import Html

    document.fill(page := Html(document.title), warnings)
    if find_spec("matplotlib"):
        render(document.draw, svg := io.BytesIO(), "svg")
        page.picture(svg.getvalue())
    else:
        page.line((str(missing_extra("Adding plots", "plot")), "dim"))
    return page.text()


def _junit(document: Document, warnings: list[str]) -> str:
    from knncli.report.pages.junit import junit
    from knncli.report.pages.terminal import Terminal

    document.fill(Terminal(details := io.StringIO()), warnings)
    return junit(document.command, document.gates, details.getvalue())


_WRITERS = {".md": _markdown, ".html": _html, ".xml": _junit}


@contextmanager
def open_reports(paths: Sequence[str], context: Context) -> Iterator[Callable[[Document], None]]:
    """Yields a function that writes them. A bad path is found first, and costs no work."""
    for path in paths:
        if PurePath(path).suffix.lower() not in _WRITERS:
            raise UsageError(
                f"A report's name must end in .md, .html or .xml, unlike {quoted(path)}."
            )
    with ExitStack() as stack:
        outputs = [
            stack.enter_context(open_output(path, context.inputs)) for path in dict.fromkeys(paths)
        ]

        def publish(document: Document) -> None:
            for output in outputs:
                text = _WRITERS[PurePath(output.path).suffix.lower()](document, context.warnings)
                with output.writing() as stream:
                    stream.write(text.encode())
                output.commit()

        yield publish
