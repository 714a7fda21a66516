"""Plant faults in real tables, and count what audit and predict find and what they leave alone."""

import json
import re
import subprocess
from collections import defaultdict

import numpy as np
import pandas as pd

from benchmarks.measure import WORK, each_case, heading, knncli, row
from benchmarks.tables import SHUFFLED, is_regression, table
from benchmarks.tune import KEPT_OUT

MOST_ROWS = 6000
BATCH = 500
PAIRS = 4  # of columns that are broken in each table
FOUND = ("Sentinels", "×60 slips", "Near-copies", "Target copies", "Zeroed", "Rescaled", "Swapped")
FALSE = ("bad_cells", "near_duplicates", "False leaks", "Warnings on a split")


def main(only):
    heading("Table", *FOUND, *FALSE)
    totals = defaultdict(list)

    def show(name, _):
        results = on_table(name)
        for title, values in results.items():
            totals[title] += [np.mean(values)] if len(values) else []
        row(name, *(shown(title, results[title]) for title in (*FOUND, *FALSE)))

    each_case(dict.fromkeys([*SHUFFLED.split(), *KEPT_OUT.split()]), only, show)
    row("**Mean**", *(f"**{shown(title, totals[title])}**" for title in (*FOUND, *FALSE)))


def shown(title, values):
    if title in FALSE[2:]:
        return f"{np.sum(values):.0f}"
    return f"{np.mean(values):.{2 if title in FALSE else 0}%}" if len(values) else ""


def run(*arguments):
    return subprocess.run(knncli(*arguments), cwd=WORK, capture_output=True, text=True, check=True)


def on_table(name):
    frame, rng = table(name, MOST_ROWS), np.random.default_rng(0)
    features = frame.drop(columns="y")
    numbers = [one for one in features.select_dtypes("number") if frame[one].nunique() > 2]
    options = ["-t", "y", "--task", "regression" if is_regression(name) else "classification"]
    options += [f"--categorical={one}" for one in features.select_dtypes(exclude="number")]

    def audit(rows):
        rows.to_csv(WORK / "train.csv", index=False)
        report = json.loads(
            run("audit", "train.csv", *options, "--json", "-o", "findings.csv").stdout
        )
        return report, pd.read_csv(WORK / "findings.csv").issues.fillna("").astype(str)

    clean, _ = audit(frame)
    results = {name: [clean["metrics"][name]] for name in FALSE[:2]}
    results["False leaks"] = [len(clean["leaks"])]

    dirty, planted = with_bad_cells(frame, numbers, rng)
    issues = audit(dirty)[1].str.contains("bad_cell")
    results |= {title: issues[rows].to_numpy() for title, rows in planted.items()}
    copies = near_copies(frame, numbers, rng)
    issues = audit(pd.concat([frame, copies]))[1]
    results["Near-copies"] = issues[len(frame) :].str.contains("duplicate").to_numpy()
    leaks = target_copies(frame.y, is_regression(name), rng)
    results["Target copies"] = np.isin(list(leaks), audit(frame.assign(**leaks))[0]["leaks"])
    return results | on_feed(frame, numbers, options, rng)


def with_bad_cells(frame, numbers, rng):
    """Sentinels in 0.3% of up to four columns, and slips in 1% of up to two bell-shaped ones."""
    dirty, free = frame.astype(dict.fromkeys(numbers, float)), iter(rng.permutation(len(frame)))
    planted = {"Sentinels": [], "×60 slips": []}

    def plant(title, column, share, values):
        rows = [next(free) for _ in range(max(int(share * len(frame)), 1))]
        dirty.loc[rows, column] = values[rows]
        # A slip that lands among the column's own values, as 0 does, cannot be told from them.
        is_within = values[rows].between(frame[column].min(), frame[column].max())
        planted[title] += list(values[rows][~is_within].dropna().index)

    order = [numbers[place] for place in rng.permutation(len(numbers))]
    bells = [one for one in order if frame[one].nunique() > 20 and is_bell(frame[one])][:2]
    for column in bells:
        plant("×60 slips", column, 0.01, frame[column] * 60)
    for column, sign in zip(
        (one for one in order if one not in bells), (1, -1, 1, -1), strict=False
    ):
        digits = max(len(f"{frame[column].abs().max():.0f}") + 1, 4)
        plant("Sentinels", column, 0.003, pd.Series(sign * (10**digits - 1), frame.index))
    return dirty, planted


def is_bell(values):
    return abs(values.skew()) < 1 and abs(values.kurt()) < 1


def near_copies(frame, numbers, rng):
    """Of 1% of the rows, with noise of 0.1% of each number column's standard deviation."""
    copies = frame.sample(max(len(frame) // 100, 5) if numbers else 0, random_state=0)
    noise = rng.normal(size=(len(copies), len(numbers))) * frame[numbers].std().to_numpy() / 1000
    return copies.assign(**dict((copies[numbers] + noise).items()))


def target_copies(y, regression, rng):
    if regression:
        return {
            "in_logs": np.log1p(y - y.min()),
            "is_high": np.where(y > y.median(), "yes", "no"),
            "band": pd.qcut(y, 4, labels=False, duplicates="drop"),
        }
    codes = pd.factorize(y)[0]
    return {
        "renamed": [f"code {code}" for code in codes],
        "numbered": rng.permutation(codes.max() + 1)[codes] * 10,
        "score": codes + rng.random(len(y)).round(4) * 0.9,  # the target is this, thresholded
        "is_commonest": y == y.mode()[0],
    }


def on_feed(frame, numbers, options, rng):
    """A fault is found if predict warns of a column that has it."""
    size = min(BATCH, len(frame) // 3)
    train, new = frame[:-size], frame[-size:]
    train.to_csv(WORK / "train.csv", index=False)
    run("fit", "train.csv", *options)

    def warnings(rows):
        rows.to_csv(WORK / "new.csv", index=False)
        return run("predict", "model.npz", "new.csv", "-o", "ours.csv").stderr

    # A real value that training lacked, or one far outside its range, is rightly named.
    alarms = re.findall("has drifted|is stuck|changed places", warnings(new))
    results = {"Warnings on a split": [len(alarms)], "Zeroed": [], "Rescaled": [], "Swapped": []}
    varied = [one for one in numbers if (new[one].fillna(0) != 0).mean() > 0.05]
    if len(varied) >= 2 and size == BATCH:
        for _ in range(PAIRS):
            first, second = (varied[place] for place in rng.permutation(len(varied))[:2])
            for title, changes in {
                "Zeroed": {first: 0},
                "Rescaled": {first: new[first] / 100},
                "Swapped": {first: new[second], second: new[first]},
            }.items():
                said = warnings(new.assign(**changes))
                results[title].append(any(f"'{column}'" in said for column in changes))
    return results
