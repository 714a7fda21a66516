"""How time grows: with cores, with ten times the rows, and on inputs that invite a cliff."""

import resource
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.files import save
from benchmarks.measure import WORK, each_case, heading, knncli, measure, row
from benchmarks.tables import generated, shuffled_columns, table

PREDICT = ("predict", "model.npz", "new.csv", "-o", "ours.csv")
JOBS = {
    "cores: 6M × 2 against 5k": lambda: (generated(5000, 2, 1), generated(6_000_000, 2, 2)),
    "cores: 600k × 10 against 19k": lambda: (generated(19_000, 10, 1), generated(600_000, 10, 2)),
    "cores: 1.2M of adult against 30k": lambda: (
        table("adult")[:30_000],
        shuffled_columns(table("adult")[30_000:], 1_200_000),
    ),
}


def main(only):
    heading("predict", "One thread", "Two cores over one", "Serial share", "Peak MB, one / two")
    each_case(JOBS, only, on_cores)
    print()
    heading("Command", "Rows", "Time", "At 10× the rows", "Growth")
    each_case(GROWING, only, at_ten_times)
    print()
    heading("Case", "Time", "Against the ordinary case")
    each_case(CLIFFS, only, lambda _, case: case())


def fit(frame, *options):
    save(frame, "train.csv")
    return measure(knncli("fit", "train.csv", "-t", "y", *options), repeats=1)


def on_cores(name, make):
    """The serial share is the first process's part of the processor time, after starting up."""
    train, new = make()
    fit(train)
    save(new[:10], "few.csv")
    save(new, "new.csv")
    rounds = []
    for _ in range(3):  # in turns, so that a slow spell of the machine falls on both sides
        one, two = (
            measure(knncli(*PREDICT, "--threads", count), repeats=1).seconds for count in (1, 2)
        )
        start_up = measure(knncli("predict", "model.npz", "few.csv", "-o", "ours.csv"), repeats=1)
        own, whole, shared = watched(2)
        serial = (own - start_up.seconds) / (whole - start_up.seconds)
        rounds.append((one, one / two, serial, shared))
    one, gain, serial, shared = np.median(rounds, axis=0)
    alone = watched(1)[2]
    row(
        name.removeprefix("cores: "),
        f"{one:.1f} s",
        f"{gain:.2f}×",
        f"{serial:.1%}",
        f"{alone:.0f} / {shared:.0f}",
    )


def watched(threads):
    """Processor seconds of the first process and of all, and their memory, sharing counted once."""
    before, own, peak = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0, 0
    with subprocess.Popen(knncli(*PREDICT, "-q", "--threads", str(threads)), cwd=WORK) as job:
        while job.poll() is None:
            try:
                own = sum(map(int, Path(f"/proc/{job.pid}/stat").read_text().split()[13:15])) / 100
                family = [
                    job.pid,
                    *Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split(),
                ]
                sizes = (
                    Path(f"/proc/{one}/smaps_rollup").read_text().split("Pss:")[1].split()[0]
                    for one in family
                )
                peak = max(peak, sum(map(int, sizes)) / 1024)
            except OSError, IndexError:  # it has just ended
                pass
            time.sleep(0.05)
    return own, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak


def categories(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(list("abcd"), (rows, 11))).add_prefix("x")
    return frame.assign(y=np.where((frame.x0 == "a") ^ (rng.random(rows) < 0.1), "u", "v"))


def lone_category(rows):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"shop": rng.integers(rows // 3, size=rows), "y": rng.integers(3, size=rows)}
    ).assign(shop=lambda frame: frame.shop.map("s{}".format))


def many_shops(rows):
    return generated(rows, 4).assign(shop=lone_category(rows).shop)


def mixed(rows):
    return shuffled_columns(table("adult"), rows)


# The table, its usual size, and the command. A model has been fitted on the same table.
GROWING = {
    "fit, mixed": (mixed, 100_000, "fit train.csv -t y"),
    "predict, mixed": (mixed, 30_000, "predict model.npz new.csv -o ours.csv"),
    "evaluate, mixed": (mixed, 30_000, "evaluate model.npz new.csv"),
    "cv, mixed": (mixed, 30_000, "cv train.csv -t y"),
    "audit, mixed": (mixed, 10_000, "audit train.csv -t y"),
    "audit --against, mixed": (mixed, 10_000, "audit new.csv --against model.npz"),
    "explain, mixed": (mixed, 30_000, "explain model.npz new.csv"),
    "plot, mixed": (mixed, 30_000, "plot model.npz new.csv"),
    "audit, 11 categories": (categories, 10_000, "audit train.csv -t y"),
    "predict, numbers and a category of many levels": (many_shops, 30_000, " ".join(PREDICT)),
    "cv, one category of many levels": (lone_category, 40_000, "cv train.csv -t y"),
    "cv, Chebyshev over categories": (categories, 40_000, "cv train.csv -t y --metric chebyshev"),
}


def at_ten_times(name, case):
    make, usual, command = case
    seconds = []
    for rows in (usual, 10 * usual):
        frame = make(rows * 3 // 2)
        fit(frame[:rows])
        save(frame[rows:], "new.csv")
        seconds.append(measure(knncli(*command.split()), repeats=1).seconds)
    row(name, f"{usual:,}", *(f"{one:.2f} s" for one in seconds), f"{seconds[1] / seconds[0]:.1f}×")


def compared(name, command, ordinary):
    seconds = measure(command, repeats=2).seconds
    row(name, f"{seconds:.2f} s", f"{seconds / ordinary:.1f}×")


def far_queries():
    rng = np.random.default_rng(0)
    train, new = (
        generated(rows, 3, rows).assign(day=rng.integers(366, size=rows))
        for rows in (300_000, 100_000)
    )
    save(new, "ordinary.csv")
    for scale, offsets in (
        ("trimmed", [700, 1.7e9]),
        ("range", [700, 1e5, 1.7e9, 5e9, 5.5e9, 1e15]),
    ):
        fit(train, "--scale", scale)
        ordinary = measure(knncli("predict", "model.npz", "ordinary.csv", "-o", "ours.csv")).seconds
        for offset in offsets:
            save(new.assign(day=new.day + offset), "new.csv")
            compared(
                f"100k rows against 300k × 4, days {offset:g} later, `{scale}`",
                knncli(*PREDICT),
                ordinary,
            )
    train, new = generated(20_000, 8, 1), generated(5000, 8, 2)
    fit(train, "--scale", "range")
    save(new, "new.csv")
    ordinary = measure(knncli(*PREDICT)).seconds
    for offset in (1e6, 1.7e9, 5e9):
        save(new.assign(x0=new.x0 + offset), "new.csv")
        compared(
            f"5k rows against 20k × 8, one column {offset:g} higher, `range`",
            knncli(*PREDICT),
            ordinary,
        )


def small_parts():
    fit(generated(19_000, 10, 1))
    new = generated(20_000, 10, 2)
    for kind in ("csv", "parquet"):
        shutil.rmtree(folder := WORK / "parts", ignore_errors=True)
        folder.mkdir()
        getattr(new, f"to_{kind}")(WORK / f"new.{kind}", index=False)
        for place, rows in enumerate(np.array_split(np.arange(len(new)), 1500)):
            getattr(new.iloc[rows], f"to_{kind}")(folder / f"{place}.{kind}", index=False)
        whole, parts = (
            knncli("predict", "model.npz", *data, "-o", "ours.csv")
            for data in ([f"new.{kind}"], folder.iterdir())
        )
        compared(f"20k rows as 1,500 {kind} files", parts, measure(whole).seconds)


def free_text():
    frame = generated(200_000, 4)
    save(frame.assign(note=[f"{row} {'lorem ipsum ' * 44}" for row in frame.index]), "train.csv")
    ignored, found = (
        measure(knncli("fit", "train.csv", "-t", "y", *more)) for more in (["--ignore", "note"], [])
    )
    memory = f"{found.megabytes:.0f} MB, against {ignored.megabytes:.0f} with `--ignore`"
    row("`fit` with 105 MB of free text", f"{found.seconds:.2f} s", memory)


def slow_pipe():
    fit(mixed(30_000))
    header, *lines = mixed(1200).to_csv(index=False).encode().splitlines(keepends=True)
    pipes, waits = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, []
    with subprocess.Popen(knncli("predict", "model.npz", "-q"), cwd=WORK, **pipes) as job:
        for line in (header + lines[0], *lines[1:]):
            start = time.perf_counter()
            job.stdin.write(line)
            job.stdin.flush()
            for _ in range(1 if waits else 2):
                job.stdout.readline()
            waits.append(1000 * (time.perf_counter() - start))
    row(
        "A row on a slow pipe, against 30k of adult",
        f"median {np.median(waits):.0f} ms",
        f"slowest {max(waits[1:]):.0f} ms, after the first",
    )


CLIFFS = {
    "far queries": far_queries,
    "small parts": small_parts,
    "free text": free_text,
    "slow pipe": slow_pipe,
}
