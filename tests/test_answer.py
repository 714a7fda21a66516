"""The answer, through the command line, against the reference and known values."""

import numpy as np
import pandas as pd
import pytest
from conftest import PUBLIC, SAMPLES, needs_public_data, write
from reference import Reference
from test_shortlists import force

import knncli
from knncli.files.csv import reader as delimited


def mixed_table(rng, size, *, categories=True):
    frame = pd.DataFrame({
        "grid": rng.integers(0, 4, size).astype(float),
        "time": 1.7e9 + rng.integers(0, 5, size),
        "gappy": np.where(rng.random(size) < 0.2, np.nan, rng.integers(-3, 3, size) / 4),
        "constant": 0.1,
    })  # fmt: skip
    if not categories:
        return frame.drop(columns="time")
    return frame.assign(
        colour=rng.choice(["red", "blue", ""], size), shop=rng.choice(list("abcdefg"), size)
    )


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize("seed", range(60))
def test_mixed_columns_match_the_reference(cli, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    metric = ["euclidean", "manhattan", "chebyshev", "minkowski", "cosine"][seed % 5]
    options = {
        "k": int(rng.integers(1, 12)),
        "metric": metric,
        "p": float(rng.choice([0.5, 1.5, 3, 40])),
        "weights": rng.choice(["uniform", "distance"]),
        "scale": rng.choice(["range", "standard", "none"]),
    }
    paths = ["flat32", "flat64", "dense32", "tree32", "tree64", "scan"]
    force(monkeypatch, rng.choice(paths + ["signatures"] * 4 * (seed % 5 < 2)))
    train, new = (mixed_table(rng, size, categories=metric != "cosine") for size in (400, 25))
    if metric != "cosine":
        new.loc[::5, "shop"] = "unseen"
    is_regression, balanced = seed % 4 == 0, seed % 4 == 1
    names = [f"c{n}" for n in range(50 if seed % 3 == 0 else 3)]
    y = rng.normal(size=len(train)) if is_regression else rng.choice(names, len(train))
    train.assign(y=y).to_csv("train.csv", index=False)
    new.to_csv("new.csv", index=False)

    flags = [f"--{name}={value}" for name, value in options.items()]
    cli(
        "fit train.csv -t y",
        flags,
        "--task regression" * is_regression,
        "--class-weight balanced" * balanced,
    )
    scored = cli("predict model.npz new.csv --neighbors", "--proba" * (not is_regression)).table
    reference = Reference(cells(train), y.tolist(), balanced=balanced, **options)
    for query, (_, row) in zip(cells(new), scored.iterrows(), strict=True):
        assert [int(name) - 1 for name in row.filter(like="neighbor_")] == reference.neighbours(
            query
        )
        if is_regression:
            assert float(row.prediction) == pytest.approx(reference.regress(query))
        else:
            winner, shares = reference.classify(query)
            assert row.prediction == winner
            assert {label: float(row[f"proba_{label}"]) for label in shares} == pytest.approx(
                shares
            )


@pytest.mark.parametrize(
    "options", ["", "--scale standard --metric manhattan", "--scale rank", "--task regression"]
)
def test_order_batches_threads_and_format_change_no_byte(cli, monkeypatch, options):
    rng = np.random.default_rng(0)
    train, new = (
        mixed_table(rng, size).assign(x=rng.normal(size=size).round(1)) for size in (1500, 1500)
    )
    train["y"] = rng.integers(0, 3, len(train)) / 7

    def scored(train, name="new.csv", flags=""):
        train.to_csv("train.csv", index=False)
        cli("fit train.csv -t y --weights distance", options)
        return cli(
            "predict model.npz --novelty", name, flags, "--proba" * ("task" not in options)
        ).out

    new.to_csv("new.csv", index=False)
    new.iloc[:, ::-1].to_parquet("new.parquet", row_group_size=100)
    expected = scored(train)
    assert scored(train.sample(frac=1, random_state=0).iloc[:, ::-1]) == expected
    assert scored(train, "new.parquet", "--threads 1") == expected
    monkeypatch.setattr(delimited, "HEAD_BYTES", 64)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 2048)
    assert scored(train) == expected


@pytest.mark.parametrize("rows", ["-1,a / 1,b", "1,b / -1,a"])
def test_rows_tied_for_a_place_share_it(predictions, rows):
    assert predictions(f"x,y / {rows}", "x / 0").to_numpy().tolist() == [["a", "0.5", "0.5"]]


@pytest.mark.parametrize(
    ("train", "new", "options", "expected"),
    [
        (
            "a,b,y / 1,2,0 / 2,3,0 / 3,3,0 / 6,5,1 / 7,8,1 / 8,8,1",
            "a,b / 3,3 / 7,7",
            "-k 3",
            ["0", "1"],
        ),
        ("x,y / 1,pear / 9,apple", "x / 0", "-k 2", ["pear"]),
        ("x,y / 1,pear / 9,quince", "x / 0", "-k 2", ["pear"]),
        ("x,y / -1,b / 1,a / 50,b", "x / 0", "-k 2", ["b"]),
        (
            "x,y / 4,10 / 4,20 / 5,90",
            "x / 4",
            "-k 3 --task regression --weights distance",
            ["15.0"],
        ),
        (
            "x,y / 1,c / 2,a / 3,a / 4,a / 5,b / 6,b / 7,b / 8,b / 9,b / 9,b / 9,b",
            "x / 0 / 4",
            "-k 11 --class-weight balanced",
            ["c", "a"],
        ),
        ("a,b,y / 1000,5000,p / 9000,2000,q", "a,b / 8000,9000", "-k 1 -p 100 --scale none", ["p"]),
        ("x,y / 1,NA / 2,None / 3,EU", "x / 1 / 2 / 3", "-k 1", ["NA", "None", "EU"]),
        (
            "x,y / 1,01 / 2,1 / 3,1.10 / 4,1.1",
            "x / 1 / 2 / 3 / 4",
            "-k 1",
            ["01", "1", "1.10", "1.1"],
        ),
        ("x,y / 1e-150,a / 3e-150,b", "x / 1e150", "-k 1 --weights distance --scale range", ["a"]),
    ],
)
def test_known_predictions(predictions, train, new, options, expected):
    assert predictions(train, new, options, "").prediction.tolist() == expected


@pytest.mark.parametrize("header", ["a,b,c", "c,b,a"])
def test_rounding_does_not_break_a_tie(predictions, header):
    train = f"{header},y / .1,.2,.3,a / .3,.2,.1,b"
    assert (
        predictions(train, "a,b,c / 0,0,0", "-k 1 --metric manhattan --scale none").proba_a[0]
        == "0.5"
    )


def test_huge_offsets_keep_small_distances(predictions):
    train = "x,y / 1700000003,a / 1700000001,b / 1700000007,c"
    scored = predictions(train, "x / 1700000000", "-k 3 --scale none", "--neighbors")
    assert scored.filter(like="distance").to_numpy().tolist() == [["1.0", "3.0", "7.0"]]


def test_constant_means_equal_not_small(cli):
    report = cli(
        "fit -t y -k 1 --scale standard --json",
        write("t.csv", "a,b,y / .1,1e-20,p / .1,2e-20,q / .1,3e-20,q"),
    ).json
    assert report["features"] == [{"name": "b", "kind": "number"}]
    assert report["left_out"] == [{"name": "a", "reason": "constant"}]


def test_cosine_distance_to_itself_is_zero(cli):
    cli("fit -t species --metric cosine", SAMPLES / "iris-train.csv")
    assert set(
        cli("predict model.npz --neighbors", SAMPLES / "iris-train.csv").table.distance_1
    ) == {"0.0"}


def test_rank_scaling_measures_in_quantiles(predictions):
    train = "x,y / 1,a / 10,b / 100,c / 1000,d / 1000000,e"
    scored = predictions(train, "x / 55", "-k 3 --scale rank", "--neighbors")
    assert scored.filter(like="distance").astype(float).to_numpy().tolist() == [
        [0.125, 0.125, 0.375]
    ]


def test_rank_scaling_survives_subnormal_values(predictions):
    train = "x,y / 1e-311,a / 3e-311,b / 9e-311,c"
    assert predictions(train, "x / 2.5e-311", "-k 1 --scale rank").prediction[0] == "b"


def test_novelty_is_the_share_of_training_rows_that_lie_closer(predictions):
    train = "x,y / 0,a / 1,a / 3,b / 7,b"  # their nearest others are 1, 1, 2 and 4 away
    assert predictions(train, "x / 0.5 / 8.5 / 10 / 99", "-k 1", "--novelty").novelty.tolist() == [
        "0.0",
        "0.5",
        "0.75",
        "1.0",
    ]


def test_iris_split_is_classified_perfectly(cli):
    cli("fit -t species", SAMPLES / "iris-train.csv")
    assert (
        cli("evaluate model.npz --json", SAMPLES / "iris-test.csv").json["metrics"]["accuracy"] == 1
    )


@needs_public_data
@pytest.mark.parametrize(("name", "published"), [("optdigits", 98.00), ("pendigits", 97.74)])
def test_published_accuracy(cli, name, published):
    cli("fit -t label -k 1 --scale none", PUBLIC / f"tables/{name}-train.csv.gz")
    report = cli("evaluate model.npz --json", PUBLIC / f"tables/{name}-test.csv.gz").json
    assert round(100 * report["metrics"]["accuracy"], 2) == published


def test_a_loaded_model_scores_a_dataframe_as_the_command_does(cli, penguins):
    frame, scored = pd.read_csv(penguins), cli("predict model.npz new.csv --proba").table
    model = knncli.load("model.npz")
    for variant in (
        frame,
        frame.convert_dtypes(),
        frame.astype(object),
        frame.astype({"sex": "category"}).iloc[:, ::-1],
    ):
        assert model.predict(variant).tolist() == scored.prediction.tolist()
    assert model.predict_proba(frame).Gentoo.tolist() == scored.proba_Gentoo.astype(float).tolist()
    assert len(model.predict(frame[:0])) == 0
    with pytest.raises(knncli.KnnError, match="no column 'sex'"):
        model.predict(frame.drop(columns="sex"))
    with pytest.warns(UserWarning, match="'island' has 86 values unseen"):
        model.predict(frame.assign(island="Atlantis"))
