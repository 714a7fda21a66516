"""audit and explain."""

import numpy as np
import pandas as pd
import pytest
from conftest import PUBLIC_TABLES, needs_public_data, write

from knncli.core.arrays import Points
from knncli.core.search.duplicates import exact_duplicates


def clusters(rng, size):
    y = rng.integers(3, size=size)
    frame = pd.DataFrame(rng.normal(size=(size, 3)) + 8 * np.eye(3)[y], columns=["a", "b", "c"])
    return frame.assign(kind=rng.choice(["p", "q"], size), y=y)


@pytest.fixture
def audit(cli):
    def call(frame, options="-t y", code=0):
        frame.to_csv("t.csv", index=False)
        report = cli("audit t.csv --json -o findings.csv", options, code=code).json
        assert "Audit of" in cli("audit t.csv", options, code=code).out
        return report, pd.read_csv("findings.csv", dtype={"issues": str}).fillna({"issues": ""})

    return call


def test_flipped_labels_are_found_with_a_suggestion(audit):
    frame = clusters(np.random.default_rng(0), 600)
    flipped = frame.index % 25 == 0
    report, found = audit(
        frame.assign(y=(frame.y + flipped) % 3), "-t y --max label_issues=0.02", code=3
    )
    flagged = found.issues.str.contains("label")
    assert set(found.label_score.nlargest(24).index) == set(frame.index[flipped])
    assert (found.suggested_label[flagged] == frame.y[flagged]).all()
    assert 0.035 < report["metrics"]["label_issues"] == flagged[flipped].sum() / 600


def test_duplicates_conflicts_gaps_and_rows_without_a_target(audit):
    frame = pd.DataFrame(
        {"id": list("abcdefgh"), "x": [1, 1, 2, 2, 2, None, 3, 9], "y": [*"ppqqpqq", None]}
    )
    report, found = audit(frame)
    assert list(found) == [
        "row",
        "id",
        "label_score",
        "outlier_score",
        "suggested_label",
        "duplicate_of",
        "issues",
        "column",
        "fingerprint",
    ]
    assert found.duplicate_of.fillna(0).tolist() == [
        0,
        1,
        0,
        3,
        3,
        0,
        0,
        0,
    ]  # a gap is not its median
    assert found.issues[7] == "no_target"
    assert (
        report["metrics"].items()
        >= {"duplicates": 3 / 7, "conflicts": 3 / 7, "missing": 1 / 7}.items()
    )


def test_outliers(audit):
    assert audit(pd.DataFrame({"x": [1, 2, 4]}), "")[0]["rows"] == 3
    report, _ = audit(pd.DataFrame({"x": [1, 1, 1, 1.01, 50, 51, 52]}), "")
    assert (report["metrics"]["outliers"], report["metrics"]["label_issues"]) == (0, None)
    frame = clusters(np.random.default_rng(0), 400)
    frame.loc[7, "a"] = 60
    assert audit(frame)[1].query("issues.str.contains('outlier')").row.tolist() == [8]


def test_a_rare_class_is_not_flagged_wholesale_and_overlap_is_reported(audit):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(2000, 3)), columns=["a", "b", "c"])
    is_rare = frame.index < 40
    report, found = audit(frame.assign(y=np.where(is_rare, "rare", "common")))
    assert found.issues[is_rare].str.contains("label").mean() < 0.1
    assert "too much to judge their labels: 'rare'" in report["warnings"][0]
    assert "overlap too much" in audit(frame.assign(y=rng.integers(2, size=2000)))[0]["warnings"][0]


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_regression_targets(audit, offset):
    frame = pd.DataFrame({"x": np.random.default_rng(0).random(500)})
    frame["y"] = 10 * frame.x + 30 * (frame.index == 5) + offset
    _, found = audit(frame, "-t y --task regression")
    assert found.query("issues.str.contains('label')").row.tolist() == [6]
    assert found.suggested_label[5] == pytest.approx(10 * frame.x[5] + offset, abs=0.2)


def test_half_a_million_rows_of_mostly_duplicates(cli):
    rows = np.arange(500_000)
    pd.DataFrame({"a": rows % 40, "b": rows % 25, "y": rows % 40 < 20}).to_parquet("t.parquet")
    metrics = cli("audit t.parquet -t y --json").json["metrics"]
    assert metrics == {
        "label_issues": 0,
        "duplicates": 1 - 200 / 500_000,
        "conflicts": 0,
        "outliers": 0,
        "missing": 0,
        "bad_cells": 0,
        "near_duplicates": 0,
        "duplicate_ids": None,
        "target_leaks": 1,
    }


GATES = "--against model.npz --max leakage=0.02 --max drift=0.1"


@pytest.mark.parametrize(
    ("change", "failing", "column"),
    [
        (lambda new, train: new, None, None),
        (lambda new, train: new.drop(columns="y"), None, None),
        (lambda new, train: pd.concat([new, train[:40]]), "leakage", None),
        (lambda new, train: new.assign(b=new.b * 1000), "drift", "b"),
        (lambda new, train: new.assign(c=None), "drift", "c"),
        (lambda new, train: new.assign(kind=None), "drift", "kind"),
        (lambda new, train: new.assign(kind="r"), "drift", "kind"),
        (lambda new, train: new.assign(y=7), "drift", "y"),
    ],
)
def test_a_batch_against_a_model(cli, audit, change, failing, column):
    train, new = (clusters(np.random.default_rng(size), size) for size in (900, 400))
    train.to_csv("train.csv", index=False)
    cli("fit train.csv -t y")
    report, _ = audit(change(new, train), GATES, code=3 if failing else 0)
    assert [gate["name"] for gate in report["gates"] if not gate["passed"]] == [failing] * bool(
        failing
    )
    assert column in (None, report["drift_column"])


def test_a_batch_whose_labels_are_all_wrong(cli, audit):
    train, new = (clusters(np.random.default_rng(size), size) for size in (900, 30))
    train.to_csv("train.csv", index=False)
    cli("fit train.csv -t y")
    _, found = audit(new.assign(y=(new.y + 1) % 3), "--against model.npz")
    assert found.suggested_label.tolist() == new.y.tolist()


def test_equal_rows_of_a_batch_are_searched_once_for_each_label(cli, audit, searched):
    train, new = (clusters(np.random.default_rng(size), size) for size in (90, 30))
    train.to_csv("train.csv", index=False)
    cli("fit train.csv -t y")
    variants = [new, new.assign(y=(new.y + 1) % 3)]
    apart = [audit(one, "--against model.npz")[1].label_score.tolist() for one in variants]
    _, found = audit(pd.concat(variants * 10), "--against model.npz")
    assert found.label_score.tolist() == (apart[0] + apart[1]) * 10
    assert max(searched) < len(found)


def test_rows_with_no_target_have_no_label_issue(cli, audit):
    cli(
        "fit -t y",
        write(
            "train.csv",
            "x,y / " + " / ".join(f"{n % 2 * 5 + n / 100},{'ab'[n % 2]}" for n in range(40)),
        ),
    )
    _, found = audit(
        pd.DataFrame({"x": [0.15, 0.25, 5.15], "y": ["a", None, None]}), "--against model.npz"
    )
    assert not found.issues.str.contains("label").any()


def test_rows_with_no_target_do_not_hide_a_wrong_quantity(cli, audit):
    train, new = (clusters(np.random.default_rng(size), size) for size in (900, 100))
    train.assign(y=train.a + 1000).to_csv("train.csv", index=False)
    cli("fit train.csv -t y --task regression")
    new = new.assign(y=new.a + 1000 + 50 * (new.index == 3))
    _, alone = audit(new[:40], "--against model.npz")
    _, found = audit(new.assign(y=new.y[:40]), "--against model.npz")
    assert found.label_score[:40].tolist() == alone.label_score.tolist()
    assert found.index[found.issues.str.contains("label")].tolist() == [3]
    _, found = audit(new.assign(y=np.nan), "--against model.npz")
    assert found.label_score.isna().all()


def test_the_order_of_rows_changes_no_score(audit):
    frame = clusters(np.random.default_rng(0), 500).round(0)
    frame.loc[::9, "y"] = 0
    _, found = audit(frame)
    _, reversed_found = audit(frame[::-1])
    for name in ("label_score", "outlier_score"):
        assert found[name].tolist() == reversed_found[name].tolist()[::-1]


def test_a_copy_is_found_among_very_wide_rows():
    rows = np.random.default_rng(0).normal(size=(59, 9000))
    rows[-1] = rows[0]
    assert exact_duplicates(Points.of_numbers(rows)).first[-1] == 0


def test_drift_follows_its_formula(cli, audit):
    cli("fit -t y", write("train.csv", "x,y / " + " / ".join(f"{x + 5},a" for x in range(100))))
    report, _ = audit(pd.DataFrame({"x": np.arange(50) + 65.0}), "--against model.npz")
    allowance = np.sqrt(np.log(40) * (1 / 100 + 1 / 50) / 2)
    assert report["metrics"]["drift"] == pytest.approx((0.6 - allowance) / (1 - allowance))
    assert report["metrics"]["leakage"] == 0.8
    assert audit(pd.DataFrame({"x": []}), GATES, code=3)[0]["metrics"]["drift"] is None


@needs_public_data
@pytest.mark.parametrize("path", PUBLIC_TABLES, ids=lambda path: path.name)
def test_clean_splits_of_real_tables_raise_no_alarm(cli, path):
    frame = pd.read_csv(path, engine="pyarrow").sample(frac=1, random_state=0)[:24_000]
    frame[: len(frame) * 3 // 4].to_parquet("t.parquet", index=False)
    frame[len(frame) * 3 // 4 :].to_parquet("n.parquet", index=False)
    texts = frame.iloc[:, :-1].select_dtypes(exclude="number").columns
    target = "-t target --task regression" if "target" in frame else "-t label"
    cli("fit t.parquet", target, [f"--categorical={name}" for name in texts])
    assert all(gate["passed"] for gate in cli("audit n.parquet --json", GATES).json["gates"])


def test_explain_shows_the_voters_and_the_columns(cli):
    cli(
        "fit -t y -k 2 --scale none",
        write("t.csv", "id,a,b,y / p,0,1,near / q,3,4,far / r,4,3,near / s,9,9,far"),
    )
    write("n.csv", "a,b / 7,7 / 0,0")
    report = cli("explain model.npz n.csv --row 2 --json").json
    voters = [
        (one["id"], one["label"], one["distance"], one["vote"]) for one in report["neighbors"]
    ]
    assert voters == [("p", "near", 1, 0.5), ("q", "far", 5, 0.25), ("r", "near", 5, 0.25)]
    assert report["neighbors"][1]["values"] == {"a": "3", "b": "4"}
    assert report["neighbors"][1]["column_shares"] == pytest.approx({"a": 9 / 25, "b": 16 / 25})
    assert (report["prediction"], report["proba"]) == ("near", {"near": 0.75, "far": 0.25})
    assert "predicted as near" in cli("explain model.npz n.csv --row 2").out
    assert "only 2 rows" in cli("explain model.npz n.csv --row 3", code=1).err
