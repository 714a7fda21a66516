"""A cv grid of k=1..30 and both weightings over 5 folds, against GridSearchCV."""

import json

from benchmarks.files import save
from benchmarks.measure import each_case, heading, knncli, measure, peer, row, times
from benchmarks.tables import generated, table

CASES = {
    "noise 20k × 10": lambda: generated(20_000, 10),
    "letter 20k × 16": lambda: table("letter"),
    "shuttle 20k × 9": lambda: table("shuttle", 20_000),
}


def main(only):
    heading("Table", "knncli", "Against GridSearchCV", "Leave-one-out grid", "One search, k=30")
    each_case(CASES, only, compare)


def compare(name, make):
    save(make(), "train.csv")
    grid = knncli(
        "cv", "train.csv", "-t", "y", "-k", "1..30", "--weights", "uniform,distance", "--json"
    )
    ours, theirs = measure(grid), measure(peer("grid_search"))
    if abs(json.loads(ours.stdout)["metrics"]["accuracy"] - float(theirs.stdout)) > 0.01:
        raise AssertionError(f"{name}: the best accuracies differ")
    leave_one_out = measure([*grid, "--folds", "loo"])
    measure(knncli("fit", "train.csv", "-t", "y", "-k", "30"), repeats=1)
    search = measure(knncli("evaluate", "model.npz", "train.csv", "--json"))
    others = (f"{done.seconds:.2f} s" for done in (leave_one_out, search))
    row(name, f"{ours.seconds:.2f} s", times(theirs.seconds / ours.seconds), *others)
