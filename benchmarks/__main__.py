"""Run every part of the benchmark, or those named: `python -m benchmarks search:letter files`."""

import compileall
import os
import platform
import sys
from importlib import import_module

from benchmarks.measure import ROOT

PARTS = (
    "search",
    "files",
    "scaling",
    "grid",
    "tune",
    "decisions",
    "audit",
    "faults",
    "jobs",
    "cluster",
)

if __name__ == "__main__":  # Dask's workers import this module too
    compileall.compile_dir(ROOT / "knncli", quiet=1)  # as installing it would
    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}")
    for argument in sys.argv[1:] or PARTS:
        part, _, only = argument.partition(":")
        if part not in PARTS:
            sys.exit(f"The parts are {', '.join(PARTS)}.")
        print(f"\n## {part}\n", flush=True)
        import_module(f"benchmarks.{part}").main(only)
