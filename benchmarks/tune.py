"""The test error of `fit --tune` on a held-out third, against gradient boosting."""

import json

import numpy as np
import pandas as pd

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
from benchmarks.peers.boosting import catboost_guess, scikit_learn_guess
from benchmarks.tables import SHUFFLED, generated, is_regression, shuffled_columns, table

MOST_ROWS = 9000
KEPT_OUT = (
    "letter pendigits optdigits covertype adult connect-4 shuttle skin kddcup99 california-housing "
    "diamonds seoul-bikes bank breast-cancer wine-quality titanic heart loan seeds wine diabetes"
)
FULL_SIZE = "adult covertype connect-4 diamonds"
SCORED = "churn bike-hourly house-16h"
DIVERGED = 5  # times CatBoost's error


def main(only):
    heading("Table", "Test error", "÷ boosting", "CatBoost ÷ boosting", "Time")
    each_table(SHUFFLED, KEPT_OUT, only, lambda name: compare_on(name, MOST_ROWS), summarise)
    results = []
    cases = {f"full size {name}": name for name in FULL_SIZE.split()}
    each_case(cases, only, lambda _, name: results.append(compare_on(name, None)))
    if results:
        summarise("full size", results)

    print()
    heading("Model of 6,000 rows", "predict, 200k rows", "Against a boosting script")
    each_case({f"scoring {name}": name for name in SCORED.split()}, only, time_scoring)
    print()
    heading("Table", "Time", "Peak MB")
    each_case(LARGE, only, time_tuning)


def summarise(title, results):
    ours, theirs, seconds = np.array([one for one in results if one]).reshape(-1, 3).T
    means = (f"**{np.exp(np.log(ratios).mean()):.2f}**" for ratios in (ours, theirs))
    ahead = f"ahead of CatBoost on {(ours < theirs).sum()} of {len(ours)}"
    row(f"**Geometric mean, {title}**", ahead, *means, f"median {np.median(seconds):.1f} s")


def split(name, most_rows):
    frame = table(name, most_rows)
    train, test = frame[: len(frame) * 2 // 3], frame[len(frame) * 2 // 3 :]
    train.to_csv(WORK / "train.csv", index=False)
    test.to_csv(WORK / "new.csv", index=False)
    return train, test


def fit(name, train, *options):
    texts = train.drop(columns="y").select_dtypes(exclude="number")
    task = "regression" if is_regression(name) else "classification"
    kinds = (f"--categorical={column}" for column in texts)
    return measure(
        knncli("fit", "train.csv", "-t", "y", "--task", task, *kinds, *options), repeats=1
    )


def compare_on(name, most_rows):
    """The two ratios and the seconds; None if boosting diverges."""
    (train, test), regression = split(name, most_rows), is_regression(name)
    seconds = fit(name, train, "--tune").seconds
    report = json.loads(
        measure(knncli("evaluate", "model.npz", "new.csv", "--json"), repeats=1).stdout
    )

    def error(guess):
        if regression:
            return np.sqrt(np.mean((guess - test.y) ** 2))
        return np.mean(guess.astype(str) != test.y.astype(str))

    ours = report["metrics"]["rmse"] if regression else 1 - report["metrics"]["accuracy"]
    boosting, catboost = (
        error(guess(train, test, regression)) for guess in (scikit_learn_guess, catboost_guess)
    )
    floor = 0 if regression else 0.01  # so that a few rows cannot decide a ratio
    ratios = [(one + floor) / (boosting + floor) for one in (ours, catboost)]
    diverges = ratios[1] < 1 / DIVERGED
    cells = ["boosting diverges", ""] if diverges else [f"{ratio:.2f}" for ratio in ratios]
    shown = (
        f"rmse {ours:,.{0 if ours >= 100 else 4 if ours < 0.1 else 2}f}"
        if regression
        else f"{ours:.2%}"
    )
    row(f"{name}, {len(train) + len(test):,} rows", shown, *cells, f"{seconds:.1f} s")
    return None if diverges else (*ratios, seconds)


def time_scoring(_, name):
    train, test = split(name, MOST_ROWS)
    shuffled_columns(test, 200_000).to_csv(WORK / "new.csv", index=False)
    fit(name, train, "--tune")
    measure(peer("boosting", "fit", "train.csv", *["regression"] * is_regression(name)), repeats=1)
    ours = measure(knncli("predict", "model.npz", "new.csv", "-o", "ours.csv"))
    theirs = measure(peer("boosting", "predict", "new.csv"))
    row(name, f"{ours.seconds:.2f} s", times(theirs.seconds / ours.seconds))


def many_levels():
    frame = generated(200_000, 6)
    return frame.assign(
        shop=pd.Series(np.random.default_rng(0).integers(50_000, size=len(frame))).map("s{}".format)
    )


def many_classes():
    frame = generated(100_000, 8)
    return frame.assign(y=[f"c{int(x * 1e3) % 5000}" for x in frame.x0])


LARGE = {
    "large 1M × 10": lambda: generated(1_000_000, 10),
    "large 2,000 × 10,000": lambda: generated(2000, 10_000),
    "large 100k × 8, 5,000 classes": many_classes,
    "large 200k × 7, 50,000 levels": many_levels,
}


def time_tuning(name, make):
    make().to_parquet(WORK / "train.parquet")
    done = measure(knncli("fit", "train.parquet", "-t", "y", "--tune"), repeats=1)
    row(name.removeprefix("large "), f"{done.seconds:.0f} s", f"{done.megabytes:.0f}")
