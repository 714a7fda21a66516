"""`neighbors`, vectors and `impute`, as whole processes."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.files import save
from benchmarks.measure import (
    WORK,
    each_case,
    each_table,
    heading,
    knncli,
    measure,
    peer,
    row,
    times,
)
from benchmarks.tables import shuffled_columns, table

MOST_ROWS = 10_000
DEVELOPED_ON = "abalone bike-hourly churn cpu-act electricity house-16h power-plant credit-default"
KEPT_OUT = (
    "letter pendigits california-housing diamonds adult seoul-bikes wine-quality breast-cancer"
)


def main(only):
    heading("Job", "Time", "Against", "Peak MB")
    each_case(
        {"places": places, "vectors": vectors, "many gaps": many_gaps}, only, lambda _, case: case()
    )
    print()
    heading(
        "Table",
        "Error ÷ KNNImputer's",
        "Categories right, ours / commonest",
        "Time",
        "Speed against it",
    )
    each_table(DEVELOPED_ON, KEPT_OUT, only, impute, summarise)


def places():
    rng = np.random.default_rng(0)
    for name, size in (("train.csv", 100_000), ("new.csv", 1_000_000)):
        degrees = {
            "lat": np.degrees(np.arcsin(rng.uniform(-1, 1, size))),
            "lon": rng.uniform(-180, 180, size),
        }
        save(pd.DataFrame(degrees).round(5), name)
    ours = measure(
        knncli(
            "neighbors", "train.csv", "new.csv", "--metric", "haversine", "-k", 3, "-o", "ours.csv"
        )
    )
    theirs = measure(peer("jobs", "places"))
    np.testing.assert_allclose(
        *(pd.read_csv(WORK / name).distance for name in ("ours.csv", "theirs.csv")), 1e-7
    )
    against = f"{times(theirs.seconds / ours.seconds)} a `BallTree` script"
    row(
        "neighbors, 1M places against 100k, k=3",
        f"{ours.seconds:.1f} s",
        against,
        f"{ours.megabytes:.0f}",
    )


def vectors():
    """Against the search alone, by `KNN` on the same arrays."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=120_000)
    every = (rng.normal(size=(len(labels), 384)) + rng.normal(size=(10, 384))[labels] / 4).astype(
        np.float32
    )
    for name, rows in (("train", slice(100_000)), ("new", slice(100_000, None))):
        lists = pa.FixedSizeListArray.from_arrays(every[rows].ravel(), 384).cast(
            pa.list_(pa.float32())
        )
        pq.write_table(pa.table({"text": lists, "y": labels[rows]}), WORK / f"{name}.parquet")
    np.savez(WORK / "case.npz", train=every[:100_000], queries=every[100_000:])
    search = float(measure(peer("searchers", "knncli", 5, "euclidean"), repeats=1).stdout)
    # Each command, and the pairs that it searches as a multiple of that search's.
    for command, work in (
        ("fit train.parquet -t y", 0),
        ("predict model.npz new.parquet -o ours.csv", 1),
        ("neighbors train.parquet new.parquet --features text -o ours.csv", 1),
        ("cv train.parquet -t y", 4),
        ("audit train.parquet -t y", 5),
    ):
        done = measure(knncli(*command.split()), repeats=1)
        against = f"{done.seconds / search / work:.2f} of `KNN`'s time" if work else ""
        row(
            f"{command.split()[0]}, 100k × 384 vectors",
            f"{done.seconds:.1f} s",
            against,
            f"{done.megabytes:.0f}",
        )


def blanked(frame):
    whole = frame.drop(columns="y")
    gappy = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.1)
    gappy.to_csv(WORK / "train.csv", index=False)
    return whole, gappy


def many_gaps():
    blanked(shuffled_columns(table("diamonds"), 500_000))
    done = measure(knncli("impute", "train.csv", "-o", "ours.csv"), repeats=1)
    row("impute, 500k × 9 with a tenth blank", f"{done.seconds:.1f} s", "", f"{done.megabytes:.0f}")


def impute(name):
    """The error is the mean absolute one, in standard deviations of each number column."""
    whole, gappy = blanked(table(name, MOST_ROWS))
    ours, theirs = (
        measure(knncli("impute", "train.csv", "-o", "ours.csv")),
        measure(peer("jobs", "impute"), repeats=1),
    )
    filled, other = (pd.read_csv(WORK / file) for file in ("ours.csv", "theirs.csv"))
    errors = [
        ((one[other.columns] - whole[other.columns]).abs() / whole[other.columns].std()).sum().sum()
        for one in (filled, other)
    ]
    texts, right = whole.select_dtypes(exclude="number"), ""
    if texts.size:
        asked = (gappy[texts.columns].isna() & texts.notna()).to_numpy()
        guesses = filled[texts.columns], texts.mode().iloc[0]
        right = " / ".join(f"{(texts == one).to_numpy()[asked].mean():.0%}" for one in guesses)
    speed = theirs.seconds / ours.seconds
    row(
        f"{name}, {len(whole):,} rows",
        f"{errors[0] / errors[1]:.2f}",
        right,
        f"{ours.seconds:.2f} s",
        times(speed),
    )
    return errors[0] / errors[1], speed


def summarise(title, results):
    error, speed = np.exp(np.log(results).mean(axis=0))
    row(f"**Geometric mean, {title}**", f"**{error:.2f}**", "", "", times(speed))
