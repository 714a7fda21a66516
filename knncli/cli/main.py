"""The program: its commands, and the one place where errors become exit codes."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Annotated, cast

import typer

from knncli import __version__
from knncli.cli.classes import Command, Program
from knncli.cli.declare import argument_help, as_typer_command
from knncli.errors import KnnError, quoted
from knncli.report.messages import say

# Typer does not export the class of all its usage errors.
_BAD_USAGE = cast(type[typer.BadParameter], typer.BadParameter.__base__)

# Each is a function in the module of the same name.
COMMANDS = (
    "fit", "predict", "evaluate", "cv", "audit", "neighbors", "impute", "explain", "plot",
    "inspect",
)  # fmt: skip


def make_app(commands: Sequence[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        cls=Program,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback(invoke_without_command=True)(_program)
    for name in commands:
        command = getattr(import_module(f"knncli.cli.{name}"), name)
        app.command(cls=Command, epilog=argument_help(command))(as_typer_command(command))
    return app


def _program(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", metavar="")
    ] = False,
) -> None:
    """Exact, fast k-nearest neighbours for CSV, Parquet and other tables.

    Example: `knncli fit train.csv -t species && knncli predict model.npz new.csv`
    """
    if version:
        print(f"knncli {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(2)


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    named = [name for name in arguments[:1] if name in COMMANDS]  # the others need not be built
    program = typer.main.get_command(make_app(named or COMMANDS))
    if os.environ.get("_KNNCLI_COMPLETE"):  # a shell asks what may be typed next
        with suppress(SystemExit):
            program.main([], "knncli")
        sys.stdout.flush()
        return 0
    try:
        # Not `program.main`, which has its own ideas about broken pipes and truncated files.
        try:
            with program.make_context("knncli", list(arguments)) as context:
                program.invoke(context)
        finally:
            sys.stdout.flush()
    except typer.Exit as finished:
        return finished.exit_code
    except SystemExit as stopped:  # from rich on a broken pipe, and after --show-completion
        return 141 if stopped.code else 0
    except BrokenPipeError:
        return 141
    except KnnError as error:
        say("Error", str(error))
        return error.exit_code
    except _BAD_USAGE as error:
        say("Error", f"{error.format_message()} See --help.")
        return 2
    except UnicodeEncodeError as error:
        say("Error", f"{quoted(error.object)} is not valid text.")
        return 2
    except MemoryError:
        say("Error", "There is not enough memory for this job.")
        return 1
    except OSError as error:
        say("Error", f"{error.strerror or error}.")
        return 1
    return 0
