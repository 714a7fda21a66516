"""The test error of `fit --tune`, on a held-out third, against scikit-learn's models."""

import json
import warnings

import numpy as np

from benchmarks.measure import WORK, each_table, heading, knncli, measure, row
from benchmarks.peers.rivals import rivals
from benchmarks.tables import REGRESSION, generated, table

MOST_ROWS = 9000
DEVELOPED_ON = (
    "letter pendigits covertype adult connect-4 california-housing breast-cancer "
    "wine-quality heart wine diabetes"
)
KEPT_OUT = "optdigits shuttle skin kddcup99 diamonds seoul-bikes bank titanic loan seeds"


def main(only):
    warnings.simplefilter("ignore")  # scikit-learn's, about rare classes
    heading("Table", "Test error", "÷ grid kNN", "÷ default kNN", "÷ boosting", "Time")
    each_table(DEVELOPED_ON, KEPT_OUT, only, compare_on, summarise)

    generated(20_000, 20).to_csv(WORK / "train.csv", index=False)
    seconds = measure(knncli("fit", "train.csv", "-t", "y", "--tune"), repeats=1).seconds
    print(f"\nTuning 20,000 × 20 takes {seconds:.1f} s.")


def summarise(title, ratios):
    row(
        f"**Geometric mean, {title}**",
        "",
        *(f"**{mean:.2f}**" for mean in np.exp(np.log(ratios).mean(axis=0))),
        "",
    )


def compare_on(name):
    frame, regression = table(name, MOST_ROWS), name in REGRESSION
    train, test = frame[: len(frame) * 2 // 3], frame[len(frame) * 2 // 3 :]
    train.to_csv(WORK / "train.csv", index=False)
    test.to_csv(WORK / "new.csv", index=False)
    task = "regression" if regression else "classification"
    fitted = measure(knncli("fit", "train.csv", "-t", "y", "--task", task, "--tune"), repeats=1)
    metrics = json.loads(
        measure(knncli("evaluate", "model.npz", "new.csv", "--json"), repeats=1).stdout
    )["metrics"]
    ours = metrics["rmse"] if regression else 1 - metrics["accuracy"]

    one_row = 0 if regression else 1 / len(test)  # added to both errors, so that neither is zero
    ratios = []
    for model in map(rivals(regression).get, ("grid kNN", "default kNN", "boosting")):
        guess = model.fit(train.drop(columns="y"), train.y).predict(test.drop(columns="y"))
        theirs = np.sqrt(np.mean((guess - test.y) ** 2)) if regression else np.mean(guess != test.y)
        ratios.append((ours + one_row) / (theirs + one_row))
    error = f"rmse {ours:,.0f}" if regression else f"{ours:.2%}"
    row(
        f"{name}, {len(frame):,} rows",
        error,
        *(f"{ratio:.2f}" for ratio in ratios),
        f"{fitted.seconds:.1f} s",
    )
    return ratios
