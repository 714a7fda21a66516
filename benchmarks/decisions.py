"""Coverage, interval width, calibration and thresholds, on rows that the model has not seen."""

import numpy as np
import pandas as pd
from sklearn import compose, linear_model, metrics, pipeline, preprocessing

from benchmarks.measure import WORK, each_case, heading, knncli, measure, row
from benchmarks.peers.boosting import scikit_learn, with_categories
from benchmarks.tables import SHUFFLED, generated, is_regression, table
from benchmarks.tune import MOST_ROWS, fit, split

COVERAGES = (0.8, 0.9, 0.95)
MODELS = {"plain": (), "tuned": ("--tune",)}
SPLITS = 10
BRIER_FLOOR = 0.01  # so that a few rows cannot decide a ratio


def main(only):
    heading("Table", "Coverage, plain", "Coverage, tuned", "Width or Brier ÷ boosting")
    found = {}
    each_case(
        dict.fromkeys(SHUFFLED.split()), only, lambda name, _: found.update({name: cover(name)})
    )
    for title, regression in (("quantities", True), ("classes", False)):
        if chosen := [one for name, one in found.items() if is_regression(name) == regression]:
            covered, ratios = zip(*chosen, strict=True)
            mean = np.exp(np.log(ratios).mean())
            row(f"**Mean, {title}**", *shown(np.mean(covered, axis=0)), f"**{mean:.2f}**")
    print()
    heading("Case", "Result")
    cases = {"mostly zero": mostly_zero, "bank": rare_class, "time": added_time}
    each_case(cases, only, lambda _, run: run())


def shown(covered):
    return [" / ".join(f"{share:.3f}" for share in model) for model in covered]


def predicted(*options):
    measure(knncli("predict", "model.npz", "new.csv", "-o", "ours.csv", *options), repeats=1)
    return pd.read_csv(WORK / "ours.csv", dtype={"candidates": str}, keep_default_na=False)


def coverage_of(scored, truth):
    """For classes, that of the rarest one with 30 test rows."""
    if "lower" in scored:
        return truth.between(scored.lower.to_numpy(), scored.upper.to_numpy()).mean()
    sizes = truth.value_counts()
    label = sizes[sizes >= 30].idxmin()
    sets = scored.candidates[(truth == label).to_numpy()].str.split(";")
    return np.mean([str(label) in one for one in sets])


def cover(name):
    (train, test), covered = split(name, MOST_ROWS), []
    regression, new = is_regression(name), with_categories(test.drop(columns="y"))
    for options in MODELS.values():
        fit(name, train, *options)
        scored = [
            predicted("--coverage", one, *["--proba"] * (not regression)) for one in COVERAGES
        ]
        covered.append([coverage_of(one, test.y) for one in scored])
    if regression:  # at 0.9, against boosting that is calibrated on a fifth of its rows
        known, held_out = train[len(train) // 5 :], train[: len(train) // 5]
        said = scikit_learn(known, True).predict(with_categories(held_out.drop(columns="y")))
        half = np.sort(np.abs(said - held_out.y))[int(np.ceil(0.9 * (len(said) + 1))) - 1]
        ratio = (scored[1].upper - scored[1].lower).mean() / (2 * half)
    else:
        boosting = scikit_learn(train, False)
        truth = test.y.to_numpy()[:, None] == boosting.classes_
        proba = scored[1][[f"proba_{label}" for label in boosting.classes_]].to_numpy()
        ours, theirs = (
            np.square(one - truth).sum(axis=1).mean() + BRIER_FLOOR
            for one in (proba, boosting.predict_proba(new))
        )
        ratio = ours / theirs
    row(name, *shown(covered), f"{ratio:.2f}")
    return covered, ratio


def splits(frame, rows):
    for seed in range(SPLITS):
        shuffled = frame.sample(frac=1, random_state=seed)
        shuffled[:rows].to_csv(WORK / "train.csv", index=False)
        shuffled[rows:][:3000].to_csv(WORK / "new.csv", index=False)
        yield shuffled[:rows], shuffled[rows:][:3000]


def mostly_zero():
    frame, covered = table("adult"), []
    gains = next(name for name in frame if "gain" in name)
    frame = frame.drop(columns=gains).assign(y=frame[gains])
    for _, test in splits(frame, 1000):
        for options in MODELS.values():
            command = knncli("fit", "train.csv", "-t", "y", "--task", "regression", *options)
            measure(command, repeats=1)
            covered += [coverage_of(predicted("--coverage", one), test.y) for one in COVERAGES]
    plain, tuned = shown(np.reshape(covered, (SPLITS, 2, 3)).mean(axis=0))
    row(
        f"Coverage of adult's capital gain, {(frame.y == 0).mean():.0%} zero",
        f"plain {plain}, tuned {tuned}",
    )


def rare_class():
    found = []
    for train, test in splits(table("bank").drop(columns="xduration"), 2883):
        is_yes = (test.y == "yes").to_numpy()
        for options in ((), ("--tune", "--select", "roc_auc")):
            fit("bank", train, "--recall", "yes=0.8", *options)
            scored = predicted("--proba")
            found.append((scored.prediction[is_yes] == "yes").mean())
        columns = compose.make_column_transformer(
            (preprocessing.StandardScaler(), compose.make_column_selector(dtype_include="number")),
            remainder=preprocessing.OneHotEncoder(handle_unknown="ignore"),
        )
        logistic = pipeline.make_pipeline(columns, linear_model.LogisticRegression(max_iter=2000))
        theirs = logistic.fit(train.drop(columns="y"), train.y).predict_proba(
            test.drop(columns="y")
        )
        found += [metrics.roc_auc_score(is_yes, one) for one in (scored.proba_yes, theirs[:, 1])]
    plain, tuned, ours, theirs = np.reshape(found, (SPLITS, 4)).mean(axis=0)
    row("Recall on bank under `--recall yes=0.8`", f"plain {plain:.3f}, tuned {tuned:.3f}")
    row(
        "Its `roc_auc` under `--tune --select roc_auc`",
        f"{ours:.3f}; logistic regression {theirs:.3f}",
    )


def added_time():
    generated(20_000, 10).to_csv(WORK / "train.csv", index=False)
    generated(300_000, 10, seed=1).to_csv(WORK / "new.csv", index=False)
    for title, target, options in (
        ("sets and a threshold", ("y",), ("--threshold", "red=0.3")),
        ("intervals", ("x0", "--task", "regression"), ()),
    ):
        measure(knncli("fit", "train.csv", "-t", *target), repeats=1)
        command = knncli("predict", "model.npz", "new.csv", "-o", "ours.csv")
        both = command, [*command, "--coverage", "0.9", *options]
        # In turns, so that a slow spell of the machine falls on both.
        runs = [[measure(one, repeats=1).seconds for one in both] for _ in range(5)]
        plain, more = np.min(runs, axis=0)
        row(
            f"Time that {title} add to `predict`, 300k × 10 against 20k", f"{more / plain - 1:+.0%}"
        )
