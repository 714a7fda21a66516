"""The options that every command takes, and the steps that every command shares."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import typer

from knncli.options import Reading, option, switch
from knncli.parsers import whole_number
from knncli.report.messages import on_terminal, progress_bar, say

if TYPE_CHECKING:
    from knncli.commands.shared.context import Context
    from knncli.commands.shared.gates import Gate
    from knncli.report.page import Json
    from knncli.report.pages.terminal import Terminal

GATE_FAILED = 3


@dataclass(frozen=True)
class Common:
    heading = "Running"

    config: str | None = option(
        "A YAML file whose keys are long option names. Flags beat it.",
        "FILE",
        default=None,
        short="-c",
    )
    threads: int | None = option(
        "The most cores to use. Default: all, or a container's quota.",
        "N",
        whole_number(1),
        default=None,
    )
    quiet: bool = switch("Print no progress, notes or warnings.", short="-q")

    @contextmanager
    def running(
        self,
        data: Sequence[str] | None,
        reading: Reading,
        *models: str | None,
        show_progress: bool = True,
    ) -> Iterator[Context]:
        """No `data` means no tables, and an empty list means standard input."""
        from knncli.commands.shared.context import start_context

        with progress_bar(shown=show_progress and not self.quiet) as progress:
            context = start_context(data, reading, (*models, self.config), progress, self.threads)
            yield context
        if not self.quiet:
            for warning in context.warnings:
                say("Warning", warning)

    def note_written(self, what: str, path: str | None) -> None:
        if path and on_terminal() and not self.quiet:
            say("", f"Wrote {what} to {path}")


@dataclass(frozen=True)
class Reporting(Common):
    json: bool = switch("Print the report as one JSON object.")

    def report(
        self,
        context: Context,
        as_json: Callable[[], Json],
        show: Callable[[Terminal], None],
        gates: Sequence[Gate] | None = None,
    ) -> None:
        from knncli.report.page import print_json
        from knncli.report.pages.terminal import Terminal

        if self.json:
            print_json(as_json(), context.warnings, gates)
        else:
            show(page := Terminal())
            page.gates(gates or [])
        enforce(gates or [])


def enforce(gates: Sequence[Gate]) -> None:
    if failed := [gate for gate in gates if not gate.passed]:
        from knncli.report.page import gate_text

        for gate in failed:
            say("Gate failed", f"{gate_text(gate)}.")
        raise typer.Exit(GATE_FAILED)
