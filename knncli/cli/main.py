"""The program: its commands, and the one place where errors and signals become exit codes."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import Annotated, NoReturn

import typer

from knncli import __version__
from knncli.cli import audit, cv, evaluate, explain, fit, inspect, plot, predict
from knncli.cli.declare import as_typer_command
from knncli.errors import KnnError
from knncli.report.messages import say

app = typer.Typer(
    add_completion=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    fit.fit,
    predict.predict,
    evaluate.evaluate,
    cv.cv,
    audit.audit,
    explain.explain,
    plot.plot,
    inspect.inspect,
):
    app.command()(as_typer_command(command))


@app.callback(invoke_without_command=True)
def _program(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Exact, fast k-nearest neighbours for CSV and Parquet files.

    Example: `knncli fit train.csv -t species && knncli predict model.npz new.csv`
    """
    if version:
        print(f"knncli {__version__}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(2)


class _Stopped(BaseException):
    """A signal asked the program to end. Unwinding removes any half-written file."""


def run(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit code."""
    program = typer.main.get_command(app)
    try:
        # Not `program.main`, which has its own ideas about broken pipes and truncated files.
        try:
            with program.make_context("knncli", list(arguments)) as context:
                program.invoke(context)
        finally:
            sys.stdout.flush()
    except typer.Exit as finished:
        return finished.exit_code
    except _Stopped as stopped:
        return 128 + int(stopped.args[0])
    except (BrokenPipeError, SystemExit):  # rich turns the first into the second
        return 141
    except KnnError as error:
        say("Error", str(error))
        return error.exit_code
    except typer.TyperException as error:
        message = error.format_message() if hasattr(error, "format_message") else str(error)
        say("Error", f"{message} See --help.")
        return 2
    except MemoryError:
        say("Error", "There is not enough memory for this job.")
        return 1
    except OSError as error:
        say("Error", f"{error.strerror or error}.")
        return 1
    return 0


def main() -> NoReturn:
    stopping = [
        getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
    ]

    def stop(number: int, frame: object) -> None:
        for each in stopping:
            signal.signal(each, signal.SIG_IGN)  # a second signal must not cut the clean-up short
        raise _Stopped(number)

    for number in stopping:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: PTH123, SIM115 (closed with >&-)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    # The search brings its own threads, and BLAS's would only spin while modules load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    exit_code = run(sys.argv[1:])
    # Every file is closed by now. A normal exit would wait for threads and unload pandas.
    os._exit(exit_code)
