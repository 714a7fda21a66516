"""Thresholds, coverage, comparisons and row weights."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, write
from sklearn import metrics

from knncli.core.predict.conformal import Calibration, Intervals, Sets
from knncli.core.predict.threshold import Threshold, choose_threshold


def table(rows, kind, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    score = frame.a + frame.b / 2 + rng.normal(size=rows) * 0.6
    frame["y"] = {
        "rare": np.where(score > 1.7, "yes", "no"),
        "three": np.select([score > 1.8, score > 0], ["high", "mid"], "low"),
        "uneven noise": frame.a + frame.b + rng.normal(size=rows) * np.where(frame.b > 0, 2, 0.1),
        "mostly zero": np.where(score > 1.2, np.exp(score), 0),
    }[kind]
    return frame


@pytest.fixture
def fitted(cli):
    """Fit on t.csv, and return the rows of n.csv."""

    def call(kind, options="", rows=1500):
        frame = table(rows + 4000, kind)
        frame[:rows].to_csv("t.csv", index=False)
        frame[rows:].to_csv("n.csv", index=False)
        cli("fit t.csv -t y", "--task regression" * (frame.y.dtype == float), options)
        return frame[rows:].reset_index(drop=True)

    return call


def test_a_threshold_overrules_the_vote_and_leaves_the_best_other_class(cli, fitted):
    new = fitted("three", "-k 15 --weights distance")
    for least in (0.1, 0.8):
        scored = cli(f"predict model.npz n.csv --proba --threshold high={least}").table
        proba = scored.filter(like="proba_").astype(float).rename(columns=lambda one: one[6:])
        others = proba[["low", "mid"]]
        expected = others.idxmax(axis=1).where(proba.high < least, "high")
        assert (scored.prediction == expected)[others.low != others.mid].all()
        found = cli(f"evaluate model.npz n.csv --json --threshold high={least}").json["metrics"]
        assert found["accuracy"] == pytest.approx((scored.prediction == new.y).mean())


@pytest.mark.parametrize(
    "options", ["--recall yes=0.8", "--precision yes=0.6", "--recall yes=0.8 --tune"]
)
def test_a_stored_threshold_reaches_its_goal_on_new_rows(cli, fitted, options):
    new = fitted("rare", options, rows=3000)
    figure, wanted = options.split()[0][2:], float(options.split()[1][4:])
    said = cli("predict model.npz n.csv").table.prediction
    reached = getattr(metrics, f"{figure}_score")(new.y, said, pos_label="yes")
    assert wanted - 0.07 < reached < wanted + 0.12
    assert cli("inspect model.npz --json").json["threshold"]["label"] == "yes"
    cli("fit t.csv --from model.npz -o again.npz")
    assert cli("predict again.npz n.csv").table.prediction.equals(said)


@pytest.mark.parametrize("seed", range(20))
def test_the_chosen_threshold_is_the_one_that_a_scan_finds(seed):
    rng = np.random.default_rng(seed)
    said = rng.integers(12, size=200) / 11
    truth, wanted = rng.random(200) < said, rng.uniform(0.5, 0.8)
    cuts = np.unique(said)[1:]
    recalled = [cut for cut in cuts if truth[said >= cut].sum() / (truth.sum() + 1) >= wanted]
    precise = [
        cut for cut in cuts if truth[said >= cut].sum() / ((said >= cut).sum() + 1) >= wanted
    ]
    for figure, expected in (("recall", max(recalled)), ("precision", min(precise))):
        found = choose_threshold(1, said, truth, figure, wanted)
        assert isinstance(found, Threshold)
        assert found.probability == expected


@pytest.mark.parametrize("coverage", [0.8, 0.9])
def test_bounds_from_few_rows_cover_on_average(coverage):
    rng, covered = np.random.default_rng(0), []
    for _ in range(2000):
        errors, spreads = rng.exponential(size=(2, 13))
        intervals = Intervals.of(Calibration(errors[1:], spreads[1:]), coverage)
        support = rng.random(13)
        sets = Sets.of(Calibration(np.zeros(12, int), support[1:]), 1, coverage)
        upper = intervals.around(np.zeros(1), spreads[:1])[1]
        covered.append([errors[0] <= upper[0], support[0] >= sets.least[0]])
    assert np.mean(covered, axis=0) == pytest.approx(np.ceil(13 * coverage) / 13, abs=0.025)


@pytest.mark.parametrize("options", ["-k 15", "--tune"])
@pytest.mark.parametrize("kind", ["uneven noise", "mostly zero"])
def test_intervals_cover_new_rows(cli, fitted, kind, options):
    new = fitted(kind, options)
    scored = cli("predict model.npz n.csv --coverage 0.9").table.astype(float)
    covered, widths = new.y.between(scored.lower, scored.upper), scored.upper - scored.lower
    assert covered.mean() > 0.87
    found = cli("evaluate model.npz n.csv --coverage 0.9 --json --min coverage=0.87").json
    assert found["metrics"]["coverage"] == pytest.approx(covered.mean())
    assert found["metrics"]["width"] == pytest.approx(widths.mean())
    if kind == "uneven noise":
        assert covered.mean() < 0.93
        assert widths[new.b > 0.5].mean() > 2 * widths[new.b < -0.5].mean()


@pytest.mark.parametrize("options", ["-k 30", "--tune"])
def test_sets_cover_each_class_and_are_lists_in_typed_formats(cli, fitted, options):
    new = fitted("three", options, rows=2500)
    sets = cli("predict model.npz n.csv --coverage 0.9").table.candidates.str.split(";")
    covered = pd.Series([label in found for label, found in zip(new.y, sets, strict=True)])
    assert covered.groupby(new.y).mean().min() > 0.85
    found = cli("evaluate model.npz n.csv --coverage 0.9 --json").json["metrics"]
    assert found["coverage"] == pytest.approx(covered.mean())
    assert found["set_size"] == pytest.approx(sets.map(len).mean())
    assert found["set_size"] < 2
    for name in ("p.jsonl", "p.parquet"):
        cli("predict model.npz n.csv --coverage 0.9 -o", name)
    lines = Path("p.jsonl").read_text().splitlines()
    assert [json.loads(line)["candidates"] for line in lines] == sets.tolist()
    assert pd.read_parquet("p.parquet").candidates.map(list).tolist() == sets.tolist()


@pytest.mark.parametrize("kind", ["three", "mostly zero"])
def test_a_bad_row_has_no_bounds(cli, fitted, kind):
    fitted(kind)
    new = write("bad.csv", "a,b,c / 1,1,1 / oops,1,1")
    scored = cli("predict model.npz --coverage 0.9 --keep-going", new).table.drop(columns="error")
    assert (scored.iloc[0] != "").all()
    assert (scored.iloc[1] == "").all()


def test_what_cannot_be_given_is_refused(cli, fitted):
    fitted("rare", rows=60)
    assert "needs 99 rows" in cli("predict model.npz n.csv --coverage 0.99", code=1).err
    assert "not a class" in cli("predict model.npz n.csv --threshold yse=0.5", code=2).err
    assert "No threshold" in cli("fit t.csv -t y --precision yes=0.99", code=1).err
    assert "not both" in cli("fit t.csv -t y --recall yes=0.5 --precision yes=0.5", code=2).err
    cli("predict model.npz n.csv --coverage 90", code=2)
    cli("fit t.csv -t a --task regression -o other.npz")
    assert "regression" in cli("predict other.npz n.csv --threshold yes=0.5", code=2).err
    assert "One model is for" in cli("evaluate model.npz n.csv --versus other.npz", code=2).err


def test_labels_with_the_separator_are_not_joined(cli):
    cli("fit -t y -k 1", write("t.csv", "x,y / 1,a;b / 2,a;b / 5,a / 6,a"))
    assert "'a;b'" in cli("predict model.npz t.csv --coverage 0.6", code=2).err
    assert '["a;b"]' in cli("predict model.npz t.csv --coverage 0.6 --format jsonl").out


def test_a_learned_model_of_format_1_refuses_coverage(cli):
    fixtures = ROOT / "tests/fixtures"
    models = sorted(fixtures.glob("format-1/*.npz"))
    learned = [one for one in models if cli("inspect --json", one).json["learned"]]
    assert learned
    for model in learned:
        refusal = cli("predict --coverage 0.9", model, write("n.csv", "a / 1"), code=1).err
        assert "Fit it again" in refusal


@pytest.mark.parametrize("kind", ["three", "uneven noise"])
def test_the_gain_and_its_interval_match_a_paired_bootstrap(cli, fitted, kind):
    new, regression = fitted(kind, "-k 25"), kind != "three"
    cli("fit t.csv -t y -k 1 -o old.npz", "--task regression" * regression)
    said = [cli("predict", name, "n.csv").table.prediction for name in ("model.npz", "old.npz")]
    losses = np.array(
        [(one.astype(float) - new.y) ** 2 if regression else one != new.y for one in said]
    )

    def gain(rows):
        ours, theirs = losses[:, rows].mean(axis=1) ** (0.5 if regression else 1)
        return theirs - ours

    draws = [gain(rows) for rows in np.random.default_rng(0).integers(4000, size=(500, 4000))]
    found = cli("evaluate model.npz n.csv --versus old.npz --json --min gain_low=0").json["metrics"]
    assert found["gain"] == pytest.approx(gain(slice(None)))
    assert found["gain_high"] - found["gain_low"] == pytest.approx(3.92 * np.std(draws), rel=0.2)
    cli("evaluate old.npz n.csv --versus model.npz --min gain_low=0", code=3)
    same = cli("evaluate old.npz n.csv --versus old.npz --json").json["metrics"]
    assert (same["gain_low"], same["gain"], same["gain_high"]) == (0, 0, 0)


def test_a_row_weight_multiplies_its_vote_and_is_no_feature(cli, predictions):
    train = "x,w,y / 0,1,a / 1,1,a / 2,6,b / 2.1,0,a / 9,1,a"
    scored = predictions(train, "x / 1", "-k 3 --row-weight w")
    assert (scored.prediction[0], float(scored.proba_b[0])) == ("b", 0.75)
    cli("fit train.csv --from model.npz -o again.npz")
    assert cli("predict again.npz new.csv --proba").table.equals(scored)
    for bad in ("-1", ""):
        faulty = write("bad.csv", f"{train} / 3,{bad},a")
        assert "'w'" in cli("fit -t y --row-weight w", faulty, code=1).err


def test_cv_weighs_votes_and_scores(cli):
    frame = table(150, "uneven noise").assign(w=np.random.default_rng(1).uniform(0.1, 5, 150))
    frame.to_csv("t.csv", index=False)
    points = frame[list("abc")].to_numpy()
    near = np.linalg.norm(points[:, None] - points, axis=2).argsort(axis=1)[:, 1:6]
    said = np.average(frame.y.to_numpy()[near], axis=1, weights=frame.w.to_numpy()[near])
    found = cli(
        "cv t.csv -t y --task regression -k 5 --scale none --folds loo --row-weight w --json"
    )
    expected = metrics.root_mean_squared_error(frame.y, said, sample_weight=frame.w)
    assert found.json["metrics"]["rmse"] == pytest.approx(expected)


def test_reports_show_a_rare_class_and_point_to_thresholds(cli, fitted):
    fitted("rare")
    shown = cli("evaluate model.npz n.csv --select pr_auc").out
    assert shown.split("\n\n")[1].split()[0] == "pr_auc"
    assert "--recall" in shown
