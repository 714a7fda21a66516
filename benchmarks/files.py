"""File to file, as whole processes, against a scikit-learn script."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import WORK, each_case, heading, knncli, measure, peer, row, times
from benchmarks.tables import generated, images, shuffled_columns, table


def noise(training_rows, columns, rows):
    return lambda: (generated(training_rows, columns, 1), generated(rows, columns, 2))


def pixels():
    return [
        pd.DataFrame(part).add_prefix("x").assign(y=labels)
        for part, labels in map(images, ("train", "t10k"))
    ]


def adult():
    frame = table("adult")
    return frame[:32_561], frame[32_561:]


def many_levels():
    rng = np.random.default_rng(0)
    return [
        frame.assign(shop=[f"s{shop}" for shop in rng.integers(50_000, size=len(frame))])
        for frame in noise(200_000, 4, 2000)()
    ]


def many_classes():
    return [
        frame.assign(y=[f"c{int(x * 1e4) % 5000}" for x in frame.x0])
        for frame in noise(100_000, 8, 20_000)()
    ]


# How to make the training and new rows, and the ways to score them.
CASES = {
    "50 rows against 1k × 4": (noise(1000, 4, 50), ["predict"]),
    "1M × 2 against 5k": (
        noise(5000, 2, 1_000_000),
        ["predict", "Parquet", "stdin", "--proba", "evaluate"],
    ),
    "200k × 10 against 20k": (noise(20_000, 10, 200_000), ["fit", "predict"]),
    "200k × 36 against 5k": (noise(5000, 36, 200_000), ["--keep-all"]),
    "Fashion-MNIST": (pixels, ["fit", "predict"]),
    "adult": (adult, ["fit", "predict"]),
    "300k of adult against 33k": (
        lambda: (adult()[0], shuffled_columns(adult()[1], 300_000)),
        ["predict"],
    ),
    "50,000 levels, 2k against 200k": (many_levels, ["predict"]),
    "5,000 classes, 20k against 100k × 8": (many_classes, ["predict"]),
    "1 row against 1M × 20": (noise(1_000_000, 20, 1), ["fit", "predict"]),
}


def save(frame, name, copies=1):
    options = pyarrow.csv.WriteOptions(quoting_style="none")
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    pyarrow.csv.write_csv(pa.concat_tables([rows] * copies), WORK / name, options)


def main(only):
    heading("Table", "Job", "knncli", "Against the script", "Peak MB, ours / script")
    each_case(CASES, only, compare)
    if only in "memory":
        memory()


def compare(name, case):
    make, jobs = case
    train, new = make()
    save(train, "train.csv")
    save(new, "new.csv")
    new.to_parquet(WORK / "new.parquet")
    repeats = 3 if "fit" in jobs else 1
    ours = measure(knncli("fit", "train.csv", "-t", "y", "-o", "model.npz"), repeats=repeats)
    theirs = measure(peer("script", "fit", "train.csv"), repeats=repeats)
    for job in jobs:
        if job == "evaluate":
            ours = measure(knncli("evaluate", "model.npz", "new.csv"))
            theirs = measure(peer("script", "evaluate", "new.csv"))
        elif job != "fit":
            data = {"Parquet": "new.parquet", "stdin": "-"}.get(job, "new.csv")
            flags = [job] * job.startswith("--")
            ours = measure(
                knncli("predict", "model.npz", data, *flags, "-o", "ours.csv"), "new.csv"
            )
            theirs = measure(peer("script", "predict", data, *flags), "new.csv")
            check_agreement(name, train.y.nunique())
        memory_use = f"{ours.megabytes:.0f} / {theirs.megabytes:.0f}"
        row(name, job, f"{ours.seconds:.2f} s", times(theirs.seconds / ours.seconds), memory_use)


def check_agreement(name, classes):
    """The two break tied votes differently, and with very many classes every vote is tied."""
    ours, theirs = (pd.read_csv(WORK / file).prediction for file in ("ours.csv", "theirs.csv"))
    if len(ours) != len(theirs) or (
        len(ours) > 1 and (ours == theirs).mean() < (0.8 if classes < 100 else 0.15)
    ):
        raise AssertionError(f"{name}: the predictions differ")


def memory():
    print()
    heading("Job", "Time", "Peak MB")
    save(generated(1000, 4), "train.csv")
    measure(knncli("fit", "train.csv", "-t", "y"), repeats=1)
    for millions in (2, 20):
        save(generated(1_000_000, 4, 1), "new.csv", millions)
        done = measure(knncli("predict", "model.npz", "new.csv", "-o", "ours.csv"), repeats=1)
        row(f"predict {millions}M × 4 against 1k", f"{done.seconds:.1f} s", f"{done.megabytes:.0f}")
    save(generated(1_000_000, 20), "train.csv", 5)
    done = measure(knncli("fit", "train.csv", "-t", "y"), repeats=1)
    matrix = 5e6 * 20 * 8 / 2**20
    row(
        "fit 5M × 20",
        f"{done.seconds:.1f} s",
        f"{done.megabytes:.0f}, {done.megabytes / matrix:.1f}× the float64 matrix",
    )
