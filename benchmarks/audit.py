"""Find the 5% of labels that were flipped, against cleanlab."""

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.measure import WORK, each_table, heading, knncli, measure, peer, row, times
from benchmarks.tables import range_scaled, table

MOST_ROWS = 10_000
DEVELOPED_ON = "letter pendigits covertype adult connect-4 shuttle breast-cancer wine-quality"
KEPT_OUT = "optdigits bank titanic heart seeds"


def main(only):
    heading("Table", "Average precision", "cleanlab's", "Time", "Speed against cleanlab")
    each_table(DEVELOPED_ON, KEPT_OUT, only, compare_on, summarise)


def summarise(title, results):
    ours, theirs, seconds, their_seconds = np.mean(results, axis=0)
    row(
        f"**Mean, {title}**",
        f"**{ours:.3f}**",
        f"**{theirs:.3f}**",
        f"{seconds:.2f} s",
        times(their_seconds / seconds),
    )


def compare_on(name):
    frame, rng = table(name, MOST_ROWS), np.random.default_rng(1)
    classes, labels = np.unique(frame.y, return_inverse=True)
    flipped = rng.permutation(len(frame)) < 0.05 * len(frame)
    labels = (labels + flipped * rng.integers(1, len(classes), len(frame))) % len(classes)
    frame.assign(y=labels).to_csv(WORK / "train.csv", index=False)
    pd.DataFrame(range_scaled(frame)).assign(y=labels).to_csv(WORK / "scaled.csv", index=False)

    ours = measure(knncli("audit", "train.csv", "-t", "y", "-o", "findings.csv"))
    theirs = measure(peer("datalab"), repeats=2)
    scores = pd.read_csv(WORK / "findings.csv").label_score, np.load(WORK / "datalab.npy")
    precisions = [average_precision_score(flipped, score) for score in scores]
    row(
        f"{name}, {len(frame):,} rows",
        *(f"{one:.3f}" for one in precisions),
        f"{ours.seconds:.2f} s",
        times(theirs.seconds / ours.seconds),
    )
    return *precisions, ours.seconds, theirs.seconds
