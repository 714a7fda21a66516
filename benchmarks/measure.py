"""Time whole processes, and print Markdown tables."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parent.parent
WORK = ROOT / ".bench"
WORK.mkdir(exist_ok=True)
# Copied now, because starting a Dask cluster changes it.
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}

# A child's peak memory starts from its parent's, so a small process stands in between.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
seconds = time.perf_counter() - start
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
sys.exit(code)
"""


class Measured(NamedTuple):
    seconds: float
    megabytes: float
    stdout: str


def measure(command, stdin=None, repeats=3):
    """The fastest of a few runs; of one, if it is slow."""
    runs = []
    while len(runs) < repeats and sum(run.seconds for run in runs) < 6:
        with (WORK / stdin if stdin else Path(os.devnull)).open("rb") as stream:
            done = subprocess.run(
                [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
                cwd=WORK,
                stdin=stream,
                capture_output=True,
                text=True,
                env=ENVIRONMENT,
            )
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
        seconds, kilobytes = map(float, done.stderr.split()[-2:])
        runs.append(Measured(seconds, kilobytes / 1024, done.stdout))
    return min(runs)


def knncli(*arguments):
    return [Path(sys.executable).with_name("knncli"), *arguments]


def peer(script, *arguments):
    return [sys.executable, "-m", f"benchmarks.peers.{script}", *arguments]


def heading(*titles):
    row(*titles)
    print("|---" * len(titles) + "|")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def times(ratio):
    return (
        f"{ratio:.0f}×" if ratio >= 20 else f"{ratio:.1f}×" if ratio >= 1 else f"**{ratio:.2f}×**"
    )


def each_case(cases, only, run):
    """Run the cases whose names match; one whose data is not at hand is reported as skipped."""
    for name, case in cases.items():
        if any(part in name for part in only.split("|")):
            try:
                run(name, case)
            except FileNotFoundError as error:
                row(name, f"skipped: no {Path(error.filename).name}")


def each_table(developed_on, kept_out, only, run, summarise):
    """Summarise the tables that constants were chosen on apart from those that they were not."""
    every = []
    for title, names in (("developed on", developed_on), ("kept out", kept_out)):
        first = len(every)
        each_case(dict.fromkeys(names.split()), only, lambda name, _: every.append(run(name)))
        if every[first:]:
            summarise(title, every[first:])
    if every:
        summarise("all", every)
