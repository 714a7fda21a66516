"""fit --tune, cv --tune, fit --from, and what they say about columns."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import PUBLIC, needs_public_data, write
from test_answer import mixed_table

import knncli
from knncli.core.arrays import Points
from knncli.core.predict.targets import Labels, Quantities
from knncli.core.selection import encoder, recipes, training
from knncli.core.selection.inputs import Inputs
from knncli.core.selection.thresholds import find_thresholds
from knncli.files.csv import reader as delimited


@pytest.fixture(autouse=True)
def _brief_training(monkeypatch, request):
    if "real" not in request.node.name:
        monkeypatch.setattr(training, "MOST_STEPS", 150)


def twisted(size, seed=0):
    """The signal is an interaction, which no weighting of the columns can undo."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(size, 8)).round(3)).add_prefix("x")
    frame[["kind", "junk"]] = rng.choice(["p", "q"], (size, 2))
    signal = (frame.x0 - frame.x1) * np.where(frame.kind == "p", 1, -1)
    frame.loc[::11, "x7"] = np.nan
    return frame, signal.round(3)


def saved(frame, name="t.csv"):
    frame.to_csv(name, index=False)
    return name


def importances(report):
    return pd.Series({one["name"]: one["importance"] for one in report["features"]}).sort_values(
        ascending=False
    )


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_an_embedding_finds_what_matters_and_is_still_a_vote_of_real_rows(cli, task):
    frame, signal = twisted(900)
    frame["y"] = signal > 0 if task == "classification" else signal
    saved(frame[:600]), saved(frame[600:], "n.csv")

    def error(options):
        shown = cli("fit t.csv -t y --task", task, options).out
        assert ("Add --tune" in shown) == (not options)
        found = cli("evaluate model.npz n.csv --json").json["metrics"]
        return found.get("rmse") or 1 - found["accuracy"]

    assert error("") / 2.5 > error("--tune --weights softmax")
    report = cli("inspect model.npz --json").json
    assert (report["learned"], report["tuning"]["rows"]) == ("embedding", 120)
    assert set(importances(report).index[:3]) == {"x0", "x1", "kind"}
    assert importances(report)[3:].max() < 0.03
    assert "tested on 120 rows" in cli("inspect model.npz").out

    scored = cli("predict model.npz n.csv --neighbors", "--proba" * (task != "regression")).table
    weights = np.exp(
        -scored.filter(like="distance_").to_numpy(float) / report["settings"]["temperature"]
    )
    said = frame.y.to_numpy(float)[scored.filter(like="neighbor_").to_numpy(int) - 1]
    found = scored.get("proba_True", scored.prediction).astype(float)
    smoothing = report["settings"].get("smoothing") or 0
    expected = np.average(said, axis=1, weights=weights) * (1 - smoothing) + smoothing / 2
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_order_batches_and_threads_change_no_byte(cli, monkeypatch):
    frame, signal = twisted(1500)
    frame["y"] = signal > 0
    saved(frame[400:], "n.csv")
    assert cli("fit -t y --tune --json", saved(frame[:400])).json["learned"] == "embedding"
    expected = cli("predict model.npz n.csv --proba --novelty").out
    cli("fit t.csv -t y --tune --threads 1 -o one.npz")
    assert Path("one.npz").read_bytes() == Path("model.npz").read_bytes()
    cli("fit -t y --tune", saved(frame[:400].sample(frac=1, random_state=0).iloc[:, ::-1]))
    monkeypatch.setattr(delimited, "HEAD_BYTES", 64)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 1)
    assert cli("predict model.npz n.csv --proba --novelty").out == expected
    model = knncli.load("model.npz")
    alone = [model.predict_proba(frame[row : row + 1]).to_numpy() for row in range(400, 420)]
    assert (np.vstack(alone) == model.predict_proba(frame[400:]).to_numpy()[:20]).all()


def test_a_far_row_is_novel_though_the_embedding_saturates(cli):
    frame, signal = twisted(300)
    cli("fit -t y --tune", saved(frame.assign(y=signal > 0)))
    far = cli("predict model.npz --novelty", saved(frame[:20].assign(x5=1e6), "n.csv")).table
    assert (far.novelty == "1.0").all()


def naive_coordinates(step, number, code):
    """One number column and one category, straight from the saved arrays."""
    coordinates = 0
    for member, table in enumerate(step.tables.astype(float)):
        knots = len(step.knots)
        vector = (
            table[knots]
            if np.isnan(number)
            else [np.interp(number, step.knots, one) for one in table[:knots].T]
        )
        cells = np.concatenate(
            [vector, table[step.level_slots[code if 0 <= code < step.level_counts[0] else -1]]]
        )
        hidden = np.maximum(cells @ step.first[member] + step.first_bias[member], 0)
        hidden = np.maximum(hidden @ step.second[member] + step.second_bias[member], 0)
        coordinates += hidden @ step.last[member] + cells @ step.linear[member]
    rank = 0 if np.isnan(number) else np.interp(number, step.knots, step.ranks[:knots])
    return [*coordinates, rank]


def test_the_embedding_matches_a_naive_network():
    rng = np.random.default_rng(0)
    numbers, codes = rng.lognormal(size=(300, 1)), rng.integers(3, size=(300, 1)).astype(np.int32)
    trainer = training.Trainer(
        Points(numbers, codes), Quantities(np.sin(numbers[:, 0]) + codes[:, 0]), None
    )
    trained = [trainer.train(40, [seed], lambda share: None) for seed in range(2)]
    step = trainer.joined(trained, trainer.ranks(0, wanted=True))
    numbers, codes = np.array([0.5, 1.234, -7, 1e9, np.nan]), np.array([0, 2, -1, 1, 8], np.int32)
    expected = [naive_coordinates(step, *row) for row in zip(numbers, codes, strict=True)]
    found = step.transform(Points(numbers[:, None], codes[:, None])).numbers
    np.testing.assert_allclose(found, expected, atol=2e-3)


@pytest.mark.parametrize("has_classes", [True, False])
def test_the_embeddings_gradients_match_finite_differences(has_classes):
    rng, size = np.random.default_rng(1), 24
    numbers = np.where(rng.random((size, 2)) < 0.2, np.nan, rng.normal(size=(size, 2)))
    points = Points(numbers, rng.integers(4, size=(size, 2)).astype(np.int32))
    values, weights = (
        rng.integers(3, size=size) if has_classes else rng.normal(size=size),
        rng.random(size) + 0.5,
    )
    targets = (
        Labels(values, 3, weights=weights) if has_classes else Quantities(values, weights=weights)
    )
    model, blocks = encoder.Encoder(Inputs.fit(points, targets), 4), np.arange(size) // 2
    located, kept = model.inputs.slots.locate(points), 2.0 * rng.integers(2, size=(size, 192))
    start = model.initial(rng) + rng.normal(size=len(model.zeros())) / 30

    def loss(flat):
        placed, total = model.forward(model.views(flat), *located, kept)[0], 0
        for row in range(size):
            votes = (
                weights
                * np.exp(-np.linalg.norm(placed - placed[row], axis=1))
                * (blocks != blocks[row])
            )
            outcome = np.average(values == values[row] if has_classes else values, weights=votes)
            error, knee = abs(outcome - values[row]), encoder.HUBER
            huber = error**2 / 2 if error < knee else knee * (error - knee / 2)
            total += weights[row] * (-np.log(outcome + encoder.LOG_FLOOR) if has_classes else huber)
        return total / size

    gradient = np.zeros(len(start))
    placed, backward = model.forward(model.views(start), *located, kept)
    backward(encoder.loss_gradient(placed, targets, blocks), model.views(gradient))
    for name in encoder.Parameters._fields:
        step = np.zeros(len(start))
        part = getattr(model.views(step), name)
        part[:] = 1e-7 * rng.normal(size=part.shape)
        assert gradient @ step == pytest.approx(
            (loss(start + step) - loss(start - step)) / 2, rel=1e-4
        ), name


def test_thresholds_are_those_of_the_rule_behind_the_labels():
    numbers = np.random.default_rng(0).integers(100, size=(3000, 3)).astype(float)
    labels = Labels(((numbers[:, 0] > 62) & (numbers[:, 1] <= 17)) * 1, 2)
    assert [list(values) for values in find_thresholds(numbers, labels)] == [[62], [17], []]


def test_the_score_is_honest_on_random_labels_and_what_was_given_stays(cli):
    rng = np.random.default_rng(0)
    saved(
        pd.DataFrame(rng.normal(size=(400, 30))).add_prefix("x").assign(y=rng.integers(2, size=400))
    )
    command = "fit t.csv -t y --tune -k 3 --metric euclidean --scale standard --json --seed"
    reports = [cli(command, str(seed)).json for seed in range(4)]
    assert np.mean([one["tuning"]["metrics"]["accuracy"] for one in reports]) == pytest.approx(
        0.5, abs=0.08
    )
    assert (
        reports[0]["settings"].items()
        >= {"k": 3, "metric": "euclidean", "scale": "standard"}.items()
    )


@pytest.mark.parametrize("columns", [["grid"], ["colour", "shop"], ["gappy", "constant", "shop"]])
@pytest.mark.parametrize(
    "options", ["", "--metric chebyshev --class-weight balanced", "--scale none"]
)
@pytest.mark.parametrize("rows", [12, 90])
def test_tuning_copes_with_tiny_discrete_tables(cli, columns, options, rows):
    frame = mixed_table(np.random.default_rng(0), rows)[columns].assign(
        y=["c", *("ab" * rows)[1:rows]]
    )
    assert cli("fit -t y --tune --json", saved(frame), options).json["tuning"]["rows"] == rows // 5
    assert len(cli("predict model.npz t.csv --keep-going").table) == rows


def test_of_very_many_columns_the_telling_ones_are_embedded(cli, monkeypatch):
    monkeypatch.setattr(recipes, "MOST_EMBEDDED", 6)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(500, 150)).round(2)).add_prefix("x")
    report = cli("fit -t y --tune --json", saved(frame.assign(y=frame.x77.abs() > 0.7))).json
    assert report["tuning"]["metrics"]["accuracy"] > 0.9
    assert importances(report).index[0] == "x77"


@pytest.mark.parametrize("options", ["--tune", ""])
def test_a_planted_leak_comes_first_and_noise_last(cli, options):
    frame, signal = twisted(800)
    frame = frame[["x0", "x1", "x2", "kind"]].assign(
        y=signal > 0, leak=(signal > 0) * 1, id=np.arange(800) + 5000
    )
    report = cli("fit -t y --json", saved(frame), options).json
    why = cli("explain model.npz t.csv --row-id 5003 --json").json
    effects = {one["name"]: one["effect"] for one in why["columns"]}
    assert (why["row"], next(iter(effects))) == (4, "leak")
    assert effects["leak"] > 0.3 > 0.03 > effects["x2"]
    assert cli("explain model.npz t.csv").out.count("\n  #") <= 10
    assert "No row has '7'" in cli("explain model.npz t.csv --row-id 7", code=1).err
    if options:
        assert importances(report).leak > 0.9 > 0.03 > importances(report).x2


def test_a_weak_models_importance_goes_to_the_columns_with_the_signal(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(1500, 10))).add_prefix("x")
    frame["x1"] = frame.x0 + frame.x1 / 5
    frame["y"] = frame.x0 + 2.2 * rng.normal(size=1500) > 2
    shares = importances(cli("fit -t y --tune --json", saved(frame)).json)
    assert shares.x0 + shares.x1 > 0.6


def test_softmax_weights(cli, predictions):
    share = 1 / (1 + np.exp(-1 / 2))
    scored = predictions("x,y / 1,a / 2,b / 9,b", "x / 0", "-k 2 --scale none --temperature 2")
    assert float(scored.proba_a[0]) == pytest.approx(share)
    report = cli("fit train.csv -t y -k 2 --scale none --weights softmax --json").json
    assert report["settings"]["temperature"] == pytest.approx((7 + 6 + 1) / 6)
    assert (
        len(
            cli("cv train.csv -t y -k 1 --folds loo --weights uniform,softmax --json").json[
                "results"
            ]
        )
        == 2
    )


def test_select_steers_the_choice(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(800, 2)), columns=["a", "b"])
    saved(frame.assign(y=np.where(frame.a + rng.normal(size=800) > 2, "yes", "no")))
    report = cli("fit t.csv -t y --tune --select recall:yes --json").json
    assert report["settings"]["class_weight"] == "balanced"
    assert report["tuning"]["metrics"]["recall:yes"] > 0.6
    assert "recall:yes" in cli("inspect model.npz").out
    report = cli("cv t.csv -t y -k 1,25 --select recall:yes --json").json
    assert report["best"]["settings"]["k"] == 1
    assert "Did you mean 'recall:yes'" in cli("cv t.csv -t y --select recall:yse", code=2).err
    assert "needs --tune" in cli("fit t.csv -t y --select mcc", code=2).err


def test_groups_are_kept_whole_while_tuning(cli):
    rng = np.random.default_rng(0)
    people = pd.DataFrame(
        {"person": range(150), "x": rng.normal(size=150), "y": rng.integers(2, size=150)}
    )
    saved(pd.concat([people] * 4))
    for options, low, high in (("--ignore person", 0.9, 1), ("--group person", 0.25, 0.75)):
        assert (
            low
            < cli("fit t.csv -t y --tune --json", options).json["tuning"]["metrics"]["accuracy"]
            <= high
        )
    report = cli("cv t.csv -t y --tune --group person --folds 2 --json -o cv.npz").json
    assert (len(report["tuned"]), report["metrics"]["accuracy"] < 0.7) == (2, True)
    assert cli("inspect cv.npz --json").json["tuning"]["group"] == "person"


def wandering(days=140):
    """A weekly pattern on a level that wanders, so that only nearby days give it away."""
    rng = np.random.default_rng(0)
    day = pd.date_range("2024-01-01", periods=days).repeat(5)
    level = 3 * np.sin(np.arange(days) / 7).repeat(5)
    y = level + 10 * (day.day_of_week >= 5) + rng.normal(size=len(day)) / 10
    return pd.DataFrame({"day": day, "x": rng.normal(size=len(day)), "y": y}).round(
        {"x": 3, "y": 3}
    )


def test_a_date_gets_a_test_on_the_latest_rows(cli):
    report = cli("fit -t y --task regression --tune --json", saved(wandering())).json
    assert report["tuning"]["latest"]["column"] == "day"
    assert report["tuning"]["latest"]["metrics"]["rmse"] > 2 * report["tuning"]["metrics"]["rmse"]
    assert "tune with --time day" in report["warnings"][0]
    assert "Forward in time" in cli("inspect model.npz").out


def test_under_time_only_the_calendar_parts_of_a_date_count(cli):
    frame = wandering()
    report = cli(
        "fit -t y --task regression --tune --time day --json",
        saved(frame.sample(frac=1, random_state=0)),
    ).json
    assert 1.5 < report["tuning"]["metrics"]["rmse"] < 0.7 * report["tuning"]["baseline"]["rmse"]
    later = frame.assign(day=frame.day + pd.Timedelta(weeks=9))
    assert (
        cli("predict model.npz", saved(later, "n.csv")).out
        == cli("predict model.npz", saved(frame, "n.csv")).out
    )


def test_cv_in_time_never_trains_on_later_rows(cli):
    rows = [f"{step},{step},{step}" for step in np.random.default_rng(0).permutation(12) * 2]
    write("t.csv", " / ".join(["step,x,y", *rows]))
    command = "cv t.csv -t y --task regression -k 1 --scale none --time step --json"
    report = cli(command, "--folds 3").json
    assert (report["folds"], report["metrics"]["mae"]) == (
        3,
        4,
    )  # 2, 4 and 6 past the last known row
    assert report["left_out"] == [{"name": "step", "reason": "the --time column"}]
    assert cli(command, "--holdout 0.5").json["metrics"]["mae"] == 7
    write("t.csv", " / ".join(["step,x,y", *rows, ",1,1"]))
    assert "'step' is missing in 1 row" in cli(command, code=1).err


def test_from_keeps_the_learned_metric_and_takes_new_rows_levels_and_classes(cli):
    frame, signal = twisted(700)
    frame["y"] = np.where(signal > 0, "up", "down")
    cli("fit -t y --tune -o old.npz", saved(frame[:400]))
    expected = cli("predict old.npz t.csv --proba --neighbors").out
    cli("fit t.csv --from old.npz")
    assert cli("predict model.npz t.csv --proba --neighbors").out == expected

    new = frame[400:].reset_index(drop=True)
    new.loc[:3, ["kind", "y"]] = "a new level", "flat"
    report = cli("fit -c", write("c.yaml", "from: old.npz / json: true"), saved(new, "n.csv")).json
    old = cli("inspect old.npz --json").json
    assert (report["rows"], report["classes"], "tuning" in report) == (
        300,
        ["down", "flat", "up"],
        False,
    )
    assert (report["settings"], report["features"]) == (old["settings"], old["features"])
    models = [knncli.load(name) for name in ("old.npz", "model.npz")]
    before, after = (one.pipeline.transform(one.points(frame)).numbers for one in models)
    assert (before == after).all()
    assert "Drop those options" in cli("fit n.csv --from old.npz -k 3", code=2).err


def test_from_an_untuned_model_is_a_fit_with_its_options(cli):
    cli(
        "fit -t y -k 1 --categorical c --scale standard -o old.npz",
        write("t.csv", "c,x,y / 1,1,a / 2,9,b"),
    )
    write("n.csv", "c,x,y / 3,10,b / 2,50,c / 3,20, / 2,90,b")
    cli("fit n.csv --from old.npz -o from.npz")
    cli("fit n.csv -t y -k 1 --categorical c --scale standard")
    assert Path("from.npz").read_bytes() == Path("model.npz").read_bytes()


def test_a_damaged_embedding_is_refused(cli):
    frame, signal = twisted(200)
    cli("fit -t y --tune --metric euclidean", saved(frame.assign(y=signal > 0)))
    with np.load("model.npz") as archive:
        arrays = dict(archive)
    assert json.loads(arrays["header"].tobytes())["pipeline"]["steps"] == ["embedding"]
    for name in (name for name in arrays if name.startswith("step0")):
        values = arrays[name]
        np.savez(
            "bad.npz",
            **arrays
            | {name: np.concatenate([values, np.full((1, *values.shape[1:]), 99, values.dtype)])},
        )
        assert "inconsistent" in cli("predict bad.npz t.csv", code=1).err, name


@needs_public_data
def test_the_score_under_time_does_not_flatter_real_later_days(cli):
    frame = pd.read_csv(PUBLIC / "as-saved/SeoulBikeData.csv", encoding="latin-1")
    saved(frame[: -45 * 24]), saved(frame[-45 * 24 :], "n.csv")
    claimed = cli(
        "fit t.csv --task regression --tune --time Date --json", ["-t", "Rented Bike Count"]
    ).json
    delivered = cli("evaluate model.npz n.csv --json").json["metrics"]
    # The tested days are busier than the later ones. Their errors are larger, but r2 is alike.
    assert claimed["tuning"]["metrics"]["r2"] == pytest.approx(delivered["r2"], abs=0.06)
    assert 0.85 < claimed["tuning"]["metrics"]["rmse"] / delivered["rmse"] < 2
