"""evaluate and cv."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES, write
from reference import Reference
from sklearn import metrics
from test_answer import cells, mixed_table

from knncli.core.predict.targets import Labels
from knncli.core.selection import folds, validation
from knncli.files.csv import reader as delimited
from knncli.report.page import figure


def noisy(rng, size, classes):
    frame = pd.DataFrame(rng.normal(size=(size, 3)), columns=["a", "b", "c"])
    signal = frame.a + rng.normal(size=size)
    return frame.assign(y=pd.cut(signal, classes, labels=False) if classes else signal + 1e6)


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_metrics_equal_scikit_learns_over_many_batches(cli, monkeypatch, classes):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 64)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4096)
    frame = noisy(np.random.default_rng(0), 3000, classes)
    frame[:1000].to_csv("t.csv", index=False)
    frame[1000:].to_csv("n.csv", index=False)
    cli("fit t.csv -t y --weights distance", "--task regression" * (not classes))
    report = cli("evaluate model.npz n.csv --json").json
    scored = cli("predict model.npz n.csv", "--proba" * bool(classes)).table.astype(float)
    pair = frame.y[1000:], scored.prediction
    if classes:
        expected = {
            "accuracy": metrics.accuracy_score(*pair),
            "balanced_accuracy": metrics.balanced_accuracy_score(*pair),
            "macro_f1": metrics.f1_score(*pair, average="macro"),
            "weighted_f1": metrics.f1_score(*pair, average="weighted"),
            "mcc": metrics.matthews_corrcoef(*pair),
        }
        assert report["confusion"]["matrix"] == metrics.confusion_matrix(*pair).tolist()
        figures = [
            [one[name] for one in report["classes"]]
            for name in ("precision", "recall", "f1", "support")
        ]
        np.testing.assert_allclose(figures, metrics.precision_recall_fscore_support(*pair))
    else:
        expected = {
            "rmse": metrics.root_mean_squared_error(*pair),
            "mae": metrics.mean_absolute_error(*pair),
            "r2": metrics.r2_score(*pair),
        }
    if classes:
        proba = scored.filter(like="proba_").to_numpy()
        said = proba[:, 1] if classes == 2 else proba
        ranked = {"roc_auc": metrics.roc_auc_score(pair[0], said, multi_class="ovr")}
        if classes == 2:
            rare = int(pair[0].mean() < 0.5)
            ranked["pr_auc"] = metrics.average_precision_score(pair[0] == rare, proba[:, rare])
        found = {name: report["metrics"].pop(name) for name in ranked}
        assert found == pytest.approx(ranked, abs=1e-4)
        expected["brier"] = metrics.brier_score_loss(pair[0], said)
        expected["log_loss"] = metrics.log_loss(pair[0], said)
    assert report["metrics"] == pytest.approx(expected)


def test_gates(cli, penguins):
    report = cli(
        "evaluate model.npz new.csv --json --min recall:Gentoo=1 --min accuracy=1 --max rows=86",
        code=3,
    ).json
    assert [(gate["name"], gate["passed"]) for gate in report["gates"]] == [
        ("recall:Gentoo", True),
        ("accuracy", False),
        ("rows", True),
    ]
    assert (
        "Did you mean 'accuracy'" in cli("evaluate model.npz new.csv --min acuracy=1", code=2).err
    )
    assert "finite" in cli("evaluate model.npz new.csv --min accuracy=nan", code=2).err
    pd.read_csv(penguins)[:0].to_csv("empty.csv", index=False)
    assert set(
        cli("evaluate model.npz empty.csv --json --max accuracy=1", code=3).json["metrics"].values()
    ) == {None}
    assert "n/a" in cli("evaluate model.npz empty.csv").out


def test_evaluate_notices_leakage_and_strange_labels(cli, penguins):
    assert "leakage" in cli("evaluate model.npz", SAMPLES / "penguins-train.csv").err
    frame = pd.read_csv(penguins)
    frame.assign(species=frame.species.str[0]).to_csv("n.csv", index=False)
    assert "'A', 'G', 'C'; the model has 'Adelie'" in cli("evaluate model.npz n.csv", code=1).err
    frame.assign(species=["Emperor", None, *frame.species[2:].str.upper()]).to_csv(
        "n.csv", index=False
    )
    report = cli("evaluate model.npz n.csv --json").json
    assert (report["rows"], len(report["warnings"])) == (85, 2)
    assert report["classes"][2] == {
        "label": "Emperor",
        "precision": None,
        "recall": 0,
        "f1": 0,
        "support": 1,
    }


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_each_cell_of_a_grid_equals_a_separate_fit_and_evaluate(cli, task):
    rng = np.random.default_rng(0)
    frame = mixed_table(rng, 200).assign(y=rng.integers(2, size=200))
    frame.loc[150, "grid"] = 1e9  # must not reach the scaling of the fold that holds it out
    frame.to_csv("all.csv", index=False)
    grid = "-k 1,4,9 --weights uniform,distance --metric euclidean,chebyshev --scale range,none"
    results = cli("cv all.csv -t y --folds 2 --no-shuffle --json --task", task, grid).json[
        "results"
    ]
    frame[:100].to_csv("0.csv", index=False)
    frame[100:].to_csv("1.csv", index=False)
    name = "accuracy" if task == "classification" else "mae"
    assert len(results) == 24
    for result in results:
        scores = []
        for fold in (0, 1):
            cli(
                f"fit {1 - fold}.csv -t y --task",
                task,
                [
                    f"--{key}={result['settings'][key]}"
                    for key in ("k", "weights", "metric", "scale")
                ],
            )
            scores.append(cli(f"evaluate model.npz {fold}.csv --json").json["metrics"][name])
        assert (result["metrics"][name], result["std"][name]) == pytest.approx(
            (np.mean(scores), np.std(scores))
        )


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_cv_searches_equal_rows_once_and_scores_them_all(cli, searched, classes):
    rng = np.random.default_rng(classes)
    frame = noisy(rng, 600, classes).round({"a": 0, "b": 0}).drop(columns="c")
    frame.loc[::7, "b"] = np.nan
    for name, part in {"all": frame, "early": frame[:300], "late": frame[300:]}.items():
        part.to_csv(f"{name}.csv", index=False)
    options = "-t y --weights distance -k 9" + " --task regression" * (not classes)
    found = cli("cv all.csv --holdout 0.5 --no-shuffle --json", options).json["metrics"]
    assert searched == [len(frame[300:].drop_duplicates(["a", "b"]))]
    cli("fit early.csv", options)
    assert found == pytest.approx(cli("evaluate model.npz late.csv --json").json["metrics"])


@pytest.mark.parametrize("cores", [2, 3, 8])
def test_folds_that_run_side_by_side_give_the_same_report(cli, monkeypatch, cores):
    noisy(np.random.default_rng(0), 500, 0).to_csv("t.csv", index=False)
    command = "cv t.csv -t y --task regression -k 1..4 --metric euclidean,manhattan --json"
    alone = cli(command, "--threads 1").json
    monkeypatch.setattr(validation, "thread_count", lambda: cores)
    assert cli(command).json == alone


@pytest.mark.parametrize(("classes", "balanced"), [(0, False), (3, False), (3, True), (40, False)])
def test_leave_one_out_matches_the_reference(cli, classes, balanced):
    rng = np.random.default_rng(classes)
    frame = mixed_table(rng, 120)[["grid", "colour"]]
    rows, y = (
        cells(frame),
        (rng.integers(classes, size=120) if classes else rng.normal(size=120)).tolist(),
    )
    frame.assign(y=y).to_csv("t.csv", index=False)
    options = (
        f"--task {'classification' if classes else 'regression'}"
        + " --class-weight balanced" * balanced
    )
    for result in cli(
        "cv t.csv -t y --folds loo -k 1,15 --weights uniform,distance --scale none --json", options
    ).json["results"]:
        settings = {key: result["settings"][key] for key in ("k", "weights")}
        others = [
            Reference(rows[:i] + rows[i + 1 :], y[:i] + y[i + 1 :], balanced=balanced, **settings)
            for i in range(120)
        ]
        if classes:
            assert result["metrics"]["accuracy"] == np.mean(
                [one.classify(rows[i])[0] == y[i] for i, one in enumerate(others)]
            )
        else:
            assert result["metrics"]["mae"] == pytest.approx(
                np.mean([abs(one.regress(rows[i]) - y[i]) for i, one in enumerate(others)])
            )


def test_a_row_never_votes_for_itself_but_its_duplicate_does(cli):
    report = cli("cv -t y --folds loo -k 1 --json", write("t.csv", "x,y / 0,a / 0,b / 5,b")).json
    assert (report["folds"], report["metrics"]["accuracy"]) == (3, 0)


def test_leave_one_out_keeps_zero_vectors_apart_under_cosine(cli):
    write("t.csv", "a,b,y / 0,0,100 / 0,0,100 / 1,0,1 / 0,1,2 / 1,1,3")
    command = "cv t.csv -t y --task regression --metric cosine -k 1 --json --folds"
    assert cli(command, "loo").json["metrics"] == pytest.approx(cli(command, "5").json["metrics"])


def test_small_tables(cli):
    write("t.csv", "x,y / 1,a / 2,a / 3,a / 7,b / 8,b / 9,b / 5,c")
    assert "'c'" in cli("cv t.csv -t y --folds 3 -k 1").err
    assert (
        "k is 5, but the smallest training fold has only 4 rows"
        in cli("cv t.csv -t y --folds 3", code=1).err
    )
    assert "7 rows into 9 folds" in cli("cv t.csv -t y --folds 9", code=1).err


def test_folds_are_stratified_and_groups_stay_whole():
    rng = np.random.default_rng(0)
    targets, group = (
        Labels(np.repeat([0, 1, 2], [50, 30, 20]), 3),
        np.sort(rng.integers(12, size=100)),
    )
    assert (pd.crosstab(folds.shuffled_folds(targets, 5, 0), targets.values) == [10, 6, 4]).all(
        axis=None
    )
    assert np.bincount(targets.values[folds.shuffled_holdout(targets, 20, 0) == 0]).tolist() == [
        10,
        6,
        4,
    ]
    for fold in (folds.grouped_folds(group, targets, 5, 0), folds.ordered_folds(group, 5)):
        assert set(fold) == set(range(5))
        assert (pd.Series(fold).groupby(group).nunique() == 1).all()
    assert folds.ordered_folds(np.array([0] * 8 + [1, 2]), 3).tolist() == [0] * 8 + [1, 2]
    assert folds.ordered_holdout(np.arange(5), 2).tolist() == [-1, -1, -1, 0, 0]


@pytest.mark.parametrize("scheme", ["", "--holdout 0.5", "--no-shuffle"])
def test_grouping_removes_the_leak_between_a_groups_rows(cli, scheme):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {"person": range(200), "x": rng.normal(size=200), "y": rng.integers(2, size=200)}
    )
    pd.concat([people] * 6).to_csv("t.csv", index=False)
    assert cli("cv t.csv -t y -k 1 --json", scheme).json["metrics"]["accuracy"] > 0.9
    assert (
        cli("cv t.csv -t y -k 1 --json --group person", scheme).json["metrics"]["accuracy"] < 0.65
    )


def test_cv_saves_the_selected_setting_unless_a_gate_fails(cli):
    command = (
        "cv -t species -k 1..20 --select macro_f1 -o best.npz --json",
        SAMPLES / "iris-train.csv",
    )
    assert not cli(*command, "--min accuracy=1", code=3).json["gates"][0]["passed"]
    assert not Path("best.npz").exists()
    report = cli(*command).json
    assert report["metrics"]["macro_f1"] == max(
        one["metrics"]["macro_f1"] for one in report["results"]
    )
    assert cli("inspect best.npz --json").json["settings"] == report["best"]["settings"]


@pytest.mark.parametrize("room", [1 << 23, 3000])
def test_a_grid_that_puts_probabilities_off_reports_the_same_best(cli, monkeypatch, room):
    monkeypatch.setattr("knncli.core.selection.validation.MOST_PREDICTIONS", room)
    job = "cv", SAMPLES / "penguins-train.csv", "-t species -k 1..9 --weights uniform,distance"
    metrics, text = cli(*job, "--json").json["metrics"], cli(*job).out
    for name in ("roc_auc", "brier", "log_loss"):
        assert re.search(rf"{name} +{re.escape(figure(metrics[name]))}", text)
