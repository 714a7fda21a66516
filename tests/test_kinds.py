"""What fit decides about each column and about the target."""

import numpy as np
import pandas as pd
import pytest
from conftest import PUBLIC, needs_public_data, write

from knncli import limits
from knncli.files.csv import reader as delimited

ROWS = np.arange(40)


@pytest.fixture
def fit(cli):
    def call(options="", code=0, **columns):
        pd.DataFrame({"x": ROWS % 7, "y": ROWS % 2} | columns).to_csv("t.csv", index=False)
        return cli("fit t.csv -t y --json", options, code=code)

    return call


def kinds(report):
    return {one["name"]: one["kind"] for one in report["features"]} | {
        one["name"]: None for one in report["left_out"]
    }


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("CustomerId", ROWS * 7 + 100, None),
        ("store_id", ROWS % 5, "category"),
        ("regionCode", ROWS % 5 * 1.0, "category"),
        ("lines_of_code", ROWS % 5, "number"),
        ("area", np.where(ROWS < 39, "94110", "02139"), "category"),
        ("area", np.where(ROWS < 39, "94", "02"), "number"),
        ("userid", ROWS * 7 + 100, None),
        *(
            (name, ROWS / 7, "number")
            for name in ("index", "key", "covid", "pyramid", "MaxBid", "id")
        ),
        *((name, ROWS * 7 + 100, "number") for name in ("covid", "pyramid", "MaxBid")),
        ("seat", [f"{n}{'ABC'[n % 3]}" for n in ROWS], None),
        ("citric acid", ROWS / 7, "number"),
        ("n", ROWS + 1, None),
        ("n", ROWS[::-1], None),
        ("n", ROWS + 2, "number"),
        ("name", [f"Person {n}" for n in ROWS], None),
        ("ticket", [f"A{n}" if n % 4 == 0 else str(n * 3) for n in ROWS], None),
        ("ticked", np.where(ROWS % 3, "1", "NA"), "category"),
        ("flag", np.where(ROWS % 3, "TRUE", "false"), "category"),
        ("region", np.where(ROWS % 3, "NA", "EU"), "category"),
        ("gaps", np.where(ROWS % 3, "?", (ROWS / 4).astype(str)), "number"),
        ("month", pd.date_range("2020", periods=40, freq="MS").strftime("%Y-%m"), "date"),
        ("blank", [""] * 40, None),
        ("day", pd.date_range("2020-01-01", periods=40).strftime("%m/%d/%y"), "date"),
    ],
)
def test_kinds(fit, name, values, kind):
    assert kinds(fit(**{name: values}).json)[name] == kind


def test_what_pandas_declares_is_believed(cli):
    frame = pd.DataFrame({"x": ROWS % 7, "grade": pd.Categorical(ROWS % 3), "y": ROWS % 2})
    frame["shelf"] = pd.Categorical((ROWS % 4).astype(str))
    expected = {"x": "number", "grade": "category", "shelf": "category"}
    pd.concat([frame, frame]).to_parquet("t.parquet")
    assert kinds(cli("fit t.parquet -t y --json").json) == expected | {"__index_level_0__": None}
    frame.set_axis(pd.RangeIndex(500, 540, name="customer_id")).to_parquet("t.parquet")
    assert kinds(cli("fit t.parquet -t y --json").json) == expected | {"customer_id": None}
    assert cli("predict model.npz t.parquet").table.customer_id.tolist() == [
        str(n + 500) for n in ROWS
    ]


@pytest.mark.parametrize("command", ["fit", "cv --folds 2", "audit"])
def test_a_repeating_index_is_left_out_and_named(cli, command):
    write("t.csv", ",x,y / 0,1,a / 1,2,a / 0,8,b / 1,9,b")
    words = command, "t.csv -t y", "-k 1" * (command != "audit")
    assert cli(*words, "--json").json["left_out"] == [
        {"name": "Unnamed: 0", "reason": "identifier: an index"}
    ]
    assert "Unnamed: 0  identifier: an index" in cli(*words).out


def test_a_leading_zero_far_down_makes_a_category(cli):
    write("t.csv", "area,y / " + "94110,a / 94111,b / " * 30_000 + "02139,a")
    assert kinds(cli("fit t.csv -t y --json").json) == {"area": "category"}


def test_options_override_the_guesses(fit):
    report = fit("--features n,x --categorical x", n=ROWS, other=ROWS % 3, id=ROWS + 50).json
    assert kinds(report) == {"x": "category", "n": "number", "other": None, "id": None}
    assert report["ids"] == ["id"]
    assert "no usable feature" in fit("--ignore x", code=1).err
    assert "cannot also be" in fit("--ignore y", code=2).err


@pytest.mark.parametrize(
    "spelling",
    ["{}%", "${}", "1,{:03}.5", "{}.5 mm", " $(1,{:03}.00)", "USD {}", "{} EUR", "R$ {}"],
)
def test_numbers_in_another_spelling_never_become_categories(fit, spelling):
    assert "line 2, column 'z'" in fit(code=1, z=[spelling.format(n) for n in ROWS]).err


def test_numbers_with_a_placeholder_are_not_dropped_as_text(fit):
    assert "--na" in fit(code=1, z=np.where(ROWS % 5, (ROWS * 1.5).astype(str), "-")).err


def test_a_row_of_totals_is_not_trained_on(fit):
    x, y = (np.append(values, values.sum()) for values in (ROWS % 7, ROWS / 3))
    assert "line 42: this row holds the totals" in fit("--task regression", code=1, x=x, y=y).err
    assert fit("--task regression", x=np.append(x[:-1], 999), y=y).json["rows"] == 41


def test_the_whole_file_decides(cli, monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 64)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 1)
    cli("fit -t y -k 1", write("t.csv", "code,y / " + "01,a / 1,b / " * 300 + "x,c / " * 700))
    assert cli(
        "predict model.npz", write("n.csv", "code / 1 / 01 / X")
    ).table.prediction.tolist() == ["b", "a", "c"]


def test_ids_come_out_unchanged(predictions):
    scored = predictions(
        "id,x,y / 007,1,a / 9007199254740993,2,b",
        "x,id / 1,007 / 2,9007199254740993",
        predict="--neighbors",
    )
    assert scored.id.tolist() == scored.neighbor_1.tolist() == ["007", "9007199254740993"]


def test_unseen_values(cli, predictions):
    scored = predictions("c,y / red,a / blue,b / 1,c", "c / RED / 1.0 / green")
    assert scored.prediction.tolist()[:2] == ["a", "c"]
    assert scored.filter(like="proba").iloc[2].nunique() == 1
    assert "1 value unseen in training, such as 'green'" in cli("predict model.npz new.csv").err


def test_targets(fit):
    report = fit(y=np.where(ROWS < 3, "NA", (ROWS % 2).astype(str))).json
    assert (report["rows"], report["classes"]) == (37, ["0", "1"])
    assert "3 rows with no target" in report["warnings"][0]
    assert "'NA' is a class" in fit(y=np.where(ROWS < 3, "NA", "EU")).err
    assert "differ only in case" in fit(y=np.where(ROWS < 3, "eu", "EU")).err
    assert "'EU', 'EU.' differ only" in fit(y=np.where(ROWS < 3, "EU.", "EU")).err
    assert "only one class" in fit(y="EU").err
    assert "--task" in fit(code=1, y=ROWS * 3).err
    assert len(fit("--task classification", y=ROWS * 3).json["classes"]) == 40
    assert "needs a number target" in fit("--task regression", code=1, y="EU").err
    assert "k is 50, but the training set has only 40 rows" in fit("-k 50", code=1).err
    assert "number columns only" in fit("--metric cosine --categorical x", code=2).err


def test_large_tables_are_allowed_up_to_the_limits(cli):
    rows = np.arange(210_000)
    frame = pd.DataFrame(
        {
            "x": rows % 977,
            "shop": [f"s{n}" for n in rows // 2],
            "y": [f"c{n}" for n in rows % 10_000],
        }
    )
    frame.to_parquet("t.parquet")
    frame[:8].to_parquet("n.parquet")
    cli("fit t.parquet -t y -k 1")
    report = cli("evaluate model.npz n.parquet --json").json
    assert report["metrics"]["accuracy"] == 1
    assert "confusion" not in report
    assert f"the limit is {limits.CLASSES:,}" in cli("fit t.parquet -t shop", code=1).err


def test_twenty_thousand_columns(cli):
    frame = pd.DataFrame(np.random.default_rng(0).integers(9, size=(12, 20_000))).add_prefix("x")
    frame.assign(y=list("abcdefghijkl")).to_csv("t.csv", index=False)
    cli("fit t.csv -t y -k 1")
    assert cli("predict model.npz t.csv").table.prediction.tolist() == list("abcdefghijkl")


@needs_public_data
@pytest.mark.parametrize(
    ("name", "target", "hints", "options", "rows", "features", "left_out"),
    [
        ("iris.data", "c5", "--no-header", "--no-header", 150, 4, []),
        ("kaggle-Iris.csv", "Species", None, "", 150, 4, ["Id"]),
        ("kaggle-breast-cancer-data.csv", "diagnosis", None, "", 569, 30, ["id"]),
        (
            "breast-cancer-wisconsin.data",
            "c11",
            "--no-header",
            "--no-header --id c1",
            699,
            9,
            ["c1"],
        ),
        ("winequality-red.csv", "quality", None, "", 1599, 11, []),
        ("bank-additional.csv", "y", None, "", 4119, 20, []),
        (
            "loan.csv",
            "Loan_Status",
            "--categorical Dependents",
            "--categorical Dependents",
            614,
            11,
            ["Loan_ID"],
        ),
        ("titanic.csv", "label", None, "", 891, 8, ["name", "ticket"]),
        ("seeds_dataset.txt", "c8", "--no-header", "--no-header", 210, 7, []),
        ("r-Heart.csv", "AHD", None, "", 303, 13, ["Unnamed: 0"]),
        ("AirQualityUCI.csv", "C6H6(GT)", "--task", "--task regression --na -200", 8991, 14, []),
        (
            "SeoulBikeData.csv",
            "Rented Bike Count",
            "--encoding",
            "--encoding latin-1 --task regression",
            8760,
            13,
            [],
        ),
        ("parquet-testing/datapage_v2.snappy.parquet", "b", None, "", 5, 3, ["e"]),
        (
            "parquet-testing/alltypes_plain.parquet",
            "bool_col",
            None,
            "",
            8,
            7,
            ["id", "date_string_col", "string_col"],
        ),
        (
            "parquet-testing/byte_stream_split_extended.gzip.parquet",
            "decimal_plain",
            "--task",
            "--task regression",
            200,
            11,
            ["flba5_plain", "flba5_byte_stream_split"],
        ),
    ],
)
def test_files_as_their_publishers_saved_them(
    cli, name, target, hints, options, rows, features, left_out
):
    command = ("fit --json", PUBLIC / "as-saved" / name, ["-t", target])
    if hints:
        assert hints in cli(*command, code=1).err
    report = cli(*command, options).json
    assert (report["rows"], len(report["features"])) == (rows, features)
    assert [one["name"] for one in report["left_out"]] == left_out
