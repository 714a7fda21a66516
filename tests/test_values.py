"""A cell is read as its writer meant it, or refused."""

import csv
import json
from datetime import datetime, time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import PUBLIC, needs_public_data, process, write

import knncli
from knncli.files import parquet
from knncli.files.csv import reader as delimited


@pytest.fixture
def _small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 64)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 1)


def stored():
    return knncli.load("model.npz").data.points.numbers[:, 0].tolist()


PRICES = "price;rooms;y / 150;1;low / 900;2;low / 8.000;2;high / 9.000;3;high"


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ("price;rooms / 8.500;2", ["high"]),
        ("price,rooms / 8.500,2", ["high"]),
        ("price;rooms / 8.500,5;2", ["high"]),
        ("price;rooms / 8.500;2 / 8500.5;2", ["low", "high"]),
        ("price,rooms / 8.5,2", ["low"]),
    ],
)
def test_the_model_keeps_its_marks_unless_a_file_shows_others(predictions, new, expected):
    assert predictions(PRICES, new, "-k 1 --thousands .", "").prediction.tolist() == expected


def test_a_decimal_comma_that_training_showed_is_kept(cli, predictions):
    assert predictions("x;z;y / 1,2;0;a / 1200;0;b", "x;z / 1,234;0").prediction[0] == "a"
    assert "--thousands" in cli("predict model.npz", write("n.csv", "x;z / 1.234;0"), code=1).err


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("order", [1, -1])
def test_no_order_of_rows_lets_an_ambiguous_number_settle_the_mark(cli, order):
    rows = [f"{price:,};a".replace(",", ".") for price in range(100, 9000, 3)]
    write("t.csv", " / ".join(["x;y", *rows[::order]]))
    assert "--thousands" in cli("fit t.csv -t y", code=1).err
    cli("fit t.csv -t y --thousands .")
    assert sorted(stored()) == list(range(100, 9000, 3))
    cli("fit -t y", write("t.csv", " / ".join(["x;y", *(["1,500;a"] * 900 + ["2,5;a"])[::order]])))
    assert set(stored()) == {1.5, 2.5}


@pytest.mark.usefixtures("_small_blocks")
def test_sorted_dates_are_told_apart_by_later_rows(cli):
    cli("fit -t y -k 1", write("t.csv", "day,y / 2024-01-02,jan / 2024-02-01,feb"))
    for first in ("01/02/2024", "01/01/2024"):
        write("n.csv", "day / " + f"{first} / " * 500 + "02/01/2024 / " * 500 + "02/13/2024")
        assert (
            cli("predict model.npz n.csv").table.prediction.tolist()
            == ["jan"] * 500 + ["feb"] * 501
        )


def test_dates_that_never_show_their_order_are_refused_on_a_pipe_too(cli):
    cli("fit -t y -k 1", write("t.csv", "day,y / 01/01/2024,jan / 02/02/2024,feb"))
    done = process("predict model.npz", input=b"day\n01/02/2024\n")
    assert (done.returncode, b"--date-format" in done.stderr) == (1, True)


DAYS = np.array([0, 1, 8, 9]) * 86_400 + [0, 34_560, 0, 0]
LABELS = list("abcd")


def save(name, cells, **options):
    pq.write_table(pa.table({"x": cells, "y": LABELS}), name, **options)


@pytest.mark.parametrize("trained_on", range(7))
def test_durations_are_seconds_in_any_unit_or_spelling(cli, trained_on):
    lengths = pd.to_timedelta(DAYS, "s")
    forms = [
        pa.array(DAYS, pa.duration("s")).cast(pa.duration(unit)) for unit in ("s", "ms", "us", "ns")
    ]
    forms += [
        [spell(one) for one in lengths]
        for spell in (str, lambda one: str(one.to_pytimedelta()), pd.Timedelta.isoformat)
    ]
    save("t.parquet", forms[trained_on])
    cli("fit t.parquet -t y -k 1")
    assert stored() == DAYS.tolist()
    for form in forms:
        save("n.parquet", form)
        assert cli("predict model.npz n.parquet").table.prediction.tolist() == LABELS
    assert knncli.load("model.npz").predict(pd.DataFrame({"x": lengths})).tolist() == LABELS


def test_negative_durations_and_days_among_plain_numbers(cli):
    save("t.parquet", pa.array([-3600, 1, None, 90_000], pa.duration("s")))
    cli("fit t.parquet -t y -k 1")
    np.testing.assert_equal(stored(), [-3600, 1, np.nan, 90_000])
    kept = cli("predict model.npz t.parquet --keep x --keep-going").table.x.tolist()
    assert kept == ["-1 days +23:00:00", "0 days 00:00:01", "", "1 days 01:00:00"]
    assert (
        "'3 days' is not a number"
        in cli("fit -t y -k 1", write("t.csv", "x,y / 1,a / 2,a / 3 days,b"), code=1).err
    )


def test_times_of_day_are_the_same_in_any_unit(cli):
    clocks = [time(0), time(1), time(8, 0, 1), time(9, 30)]
    forms = [
        pa.array(clocks, kind)
        for kind in (pa.time32("s"), pa.time32("ms"), pa.time64("us"), pa.time64("ns"))
    ]
    save("t.parquet", forms[-1])
    cli("fit t.parquet -t y -k 1")
    for form in (*forms, ["00:00", "1:00:00", "08:00:01.000", "09:30:00"]):
        save("n.parquet", form)
        assert cli("predict model.npz n.parquet").table.prediction.tolist() == LABELS


def test_an_int96_timestamp_far_in_the_future(cli):
    moments = [datetime(year, 12, 31) for year in (1, 2020, 2021, 9999)]
    save(
        "t.parquet",
        pa.array(moments, pa.timestamp("us")),
        use_deprecated_int96_timestamps=True,
        store_schema=False,
    )
    cli("fit t.parquet -t y -k 1")
    assert cli("predict model.npz t.parquet --keep x").table.x[3] == "9999-12-31 00:00:00"


@pytest.mark.parametrize("day", ["2024-0{}-13 08:00:00{} UTC", "13/0{}/2024 08:00:00{}"])
def test_seconds_with_and_without_a_fraction(cli, day):
    cli("fit -t y -k 1", write("t.csv", f"x,y / {day.format(1, '.5')},a / {day.format(2, '')},b"))
    assert stored() == [1705132800.5, 1707811200]


@pytest.mark.parametrize("marker", ["#N/A", "\\N", ".", "None", "<NA>", "unknown", "none"])
def test_a_marker_is_missing_and_a_word_is_refused_however_often_it_comes(cli, marker):
    write("t.csv", "x,y / 1.1,lo / 1.2,lo / 8.1,hi / 8.2,hi" + f" / {marker},lo" * 5)
    if marker.islower():
        assert f"'{marker}' is not a number" in cli("fit t.csv -t y -k 1", code=1).err
    else:
        cli("fit t.csv -t y -k 1")
        assert cli("predict model.npz", write("n.csv", "x / 8.15")).out == "prediction\nhi\n"


@pytest.mark.parametrize(
    ("rows", "count"), [("1,0 / 2,0 / 8,1 / 9,1 / 5,#N/A", 4), ("1,0 / 2,0.0 / 8,1 / 9,1.0", 4)]
)
def test_whole_number_labels(cli, rows, count):
    report = cli("fit -t y -k 1 --json", write("t.csv", f"x,y / {rows}")).json
    assert (report["classes"], report["rows"]) == (["0", "1"], count)
    assert cli("evaluate model.npz t.csv --json").json["metrics"]["accuracy"] == 1


def test_a_marker_with_a_comma_is_read_as_the_file_would_be(cli):
    cli("fit -t y -k 1 --na 99,0", write("t.csv", "x,y / 99,a / 0,a / 1,b / 2,b"))
    np.testing.assert_equal(stored(), [np.nan, np.nan, 1, 2])
    cli("fit -t y -k 1 --na 99,0", write("t.csv", "x;y / 99;a / 0;a / 1,5;b"))
    np.testing.assert_equal(stored(), [np.nan, 0, 1.5])
    assert (
        "its own --na"
        in cli("fit -t y -k 1 --na 99,0", write("t.csv", "x;y / 99;a / 0;b"), code=1).err
    )


@pytest.mark.parametrize(("column", "far"), [("x", -9999), ("flag", 9999), ("day", "9999-12-31")])
def test_one_far_value_flattens_no_column(cli, column, far):
    rng = np.random.default_rng(0)
    days = pd.date_range("2024", periods=300).strftime("%Y-%m-%d")
    frame = pd.DataFrame(
        {
            "x": rng.random(3000),
            "flag": rng.integers(2, size=3000),
            "day": rng.integers(300, size=3000),
        }
    )
    frame = frame.assign(y=frame.x + frame.flag + frame.day / 300, day=days[frame.day])
    frame[2000:].to_csv("n.csv", index=False)

    def error(train, options=""):
        train.to_csv("t.csv", index=False)
        warned = cli("fit t.csv -t y --task regression", options).err
        return cli("evaluate model.npz n.csv --json").json["metrics"]["rmse"], warned

    clean, planted = frame[:2000], frame[:2000].copy()
    planted.loc[7, column] = far
    rmse, warned = error(planted)
    assert error(clean) == (pytest.approx(rmse, rel=0.02), "")
    assert f"Column '{column}' has 1 value far outside the rest, such as {far}" in warned
    assert error(planted, "--scale range")[0] > 3 * rmse


@needs_public_data
def test_a_sentinel_in_a_real_table(cli):
    frame, errors = pd.read_csv(PUBLIC / "tables/power-plant.csv.gz"), []
    frame[7000:].to_csv("n.csv", index=False)
    for first in (frame.iloc[0, 0], -9999):
        frame.iloc[0, 0] = first
        frame[:7000].to_csv("t.csv", index=False)
        cli("fit t.csv -t target --task regression")
        errors.append(cli("evaluate model.npz n.csv --json").json["metrics"]["rmse"])
    assert errors[1] == pytest.approx(errors[0], rel=0.02)


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize("label", ["Total", "Grand total:", ""])
@pytest.mark.parametrize(
    "command",
    [
        "fit t.csv",
        "fit t.csv clean.csv",
        "predict model.npz t.csv --keep-going",
        "evaluate model.npz t.csv",
    ],
)
def test_a_row_of_totals_is_refused_wherever_a_file_ends_with_one(cli, label, command):
    frame = pd.DataFrame(
        np.random.default_rng(0).uniform(1, 50, (200, 3)).round(2), columns=["a", "b", "y"]
    )
    frame.rename_axis("note").to_csv("clean.csv")
    options = "-t y --task regression" if command.startswith("fit") else ""
    cli("fit clean.csv -t y --task regression --ignore note")
    totals = f"{label},{frame.a.sum():.0f},{frame.b.mean():.1f},{frame.y.sum():.2f}\n,,,\n\n"
    write("t.csv", Path("clean.csv").read_bytes() + totals.encode())
    done = cli(command, options, code=1)
    assert "line 202: this row holds the totals of the others. Use --skip-footer 1" in done.err
    assert (
        cli("predict model.npz t.csv --skip-footer 1").out == cli("predict model.npz clean.csv").out
    )


@pytest.mark.usefixtures("_small_blocks")
@pytest.mark.parametrize(
    ("footer", "advice"),
    [
        ("(40 rows)", "--skip-footer 1."),
        ("Source: a survey /  / Printed today", "--skip-footer 3."),
        ("Source: a survey,,", "--skip-footer."),
    ],
)
def test_a_note_under_the_table_is_quoted(cli, footer, advice):
    write("t.csv", "x,z,y / " + "1,2,a / 9,8,b / " * 20 + footer)
    message = cli("fit t.csv -t y", code=1).err
    assert f"'{footer.split(' / ')[0]}'" in message
    assert advice in message
    assert (
        cli("fit t.csv -t y --json --skip-footer", str(footer.count(" / ") + 1)).json["rows"] == 40
    )


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ("a,1,2 / b,8,9 / a,2,1 / b,9,8", "-t a", "--no-header -t c1"),
        ("p,x,s / e,b,y / p,x,y / e,b,s", "-t p", "--no-header -t c1"),
        (
            "Exported today / a,1,2 / b,8,9",
            "--no-header -t c3",
            "'Exported today', is not data, use --skip-rows 1",
        ),
        (
            "Exported today / a,1,2 / b,8,9",
            "--no-header -t c1",
            "'Exported today', is not data, use --skip-rows 1",
        ),
        ('x,y / "12\\" pipe",a / b,b', "-t y", "line 2: a quote is escaped with a backslash"),
        ('y,x / a,"12\\"" / b,"13\\""', "-t y", "line 2: a quote is escaped with a backslash"),
        ("% Iris / @RELATION iris / @attribute x numeric / @data / 1,a", "-t y", "ARFF"),
        ("1 1:0.5 3:2 / -1 2:1e-3 3:4", "--no-header -t c1", "libsvm"),
    ],
)
def test_the_message_names_what_the_file_is(cli, table, options, message):
    assert message in cli("fit -k 1", write("t.csv", table), options, code=1).err


@pytest.mark.parametrize(
    ("table", "target"),
    [
        ("0,1 / 1.5,0 / 8.5,1", "1"),
        ('"x" "y" / "1" 1.5 "0" / "2" 8.5 "1"', "y"),
        ('"x"\t"y" / "Mazda RX4"\t1.5\t0 / "Valiant"\t8.5\t1', "y"),
        ("# x y / 1.5 0 / 8.5 1", "y"),
        ("# x,y / 1.5e+00,0 / 8.5e+00,1", "y"),
        ('x,y,dir / 1.5,0,"C:\\" / 8.5,1,"C:\\"', "y"),
    ],
)
def test_headers_that_programs_write(cli, table, target):
    report = cli("fit -k 1 --json -t", target, write("t.csv", table)).json
    assert ([one["name"] for one in report["features"]], stored()) == (
        ["x" if target == "y" else "0"],
        [1.5, 8.5],
    )
    assert cli("predict model.npz t.csv").table.prediction.tolist() == ["0", "1"]


def test_one_column_fewer_without_a_header_means_no_target(predictions):
    for new in ("1,2", "b,1,2"):
        assert (
            predictions("a,1,2 / b,8,9", new, "-k 1 --no-header -t c1", "--no-header").prediction[0]
            == "a"
        )


def test_cells_come_out_as_their_owner_knows_them(cli):
    cli("fit -t y -k 1", write("t.csv", "id,x,y / 1,1,a / 2,9,b"))
    months = pd.PeriodIndex(["2020-01", None], freq="M")
    pd.DataFrame(
        {"id": [123456789012, None], "x": [1, 9], "month": months, "tags": [["é", None], []]}
    ).to_parquet("n.parquet")
    # In a process of its own, pandas has not registered its Arrow types.
    for scored in (
        cli("predict model.npz n.parquet --keep month").out,
        process("predict model.npz n.parquet --keep month").stdout.decode(),
    ):
        assert scored == "id,month,prediction\n123456789012,2020-01,a\n,,b\n"
    line = cli("predict model.npz n.parquet --keep-all --format jsonl").out.splitlines()[0]
    assert json.loads(line) == {
        "id": 123456789012,
        "x": 1,
        "month": "2020-01",
        "tags": ["é", None],
        "prediction": "a",
    }


def test_a_kept_number_is_a_number_in_a_format_that_has_types(cli):
    cli("fit -t y -k 1", write("t.csv", "x,y / 1,a / 9,b"))
    write("n.csv", "x;note / 1,50;007")
    assert cli("predict model.npz n.csv --keep-all").out == 'x,note,prediction\n"1,50",007,a\n'
    expected = {"x": 1.5, "note": "007", "prediction": "a"}
    assert json.loads(cli("predict model.npz n.csv --keep-all --format jsonl").out) == expected
    cli("predict model.npz n.csv --keep-all -o o.parquet")
    assert pq.read_table("o.parquet").to_pylist() == [expected]


def random_table(rng, size):
    return pd.DataFrame({
        "row_id": [f"r{n}" for n in range(size)],
        "price": rng.integers(100, 9000, size),
        "share": np.where(rng.random(size) < 0.1, np.nan, rng.integers(4, 40_000, size) / 8),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 40, size), "D"),
        "wait": pd.to_timedelta(rng.integers(0, 400_000, size), "s"),
        "zip": rng.choice(["02139", "94110", "10001"], size),
        "y": rng.choice(["a", "b", "c"], size),
    })  # fmt: skip


def written(rng, frame):
    """The words that name the table, saved in some way, and whether a refusal is in order."""
    frame = frame.sort_values(rng.choice(frame.columns), ascending=bool(rng.integers(2)))
    parts = np.split(
        np.arange(len(frame)),
        np.sort(rng.choice(np.arange(1, len(frame)), rng.integers(3), replace=False)),
    )
    Path(folder := f"saved{rng.integers(1 << 60)}").mkdir()
    frame = frame[rng.permutation(frame.columns)]
    if rng.random() < 0.4:
        for number, rows in enumerate(parts):
            unit = rng.choice(["s", "ms", "us", "ns"])
            kinds = {
                "day": f"datetime64[{unit}]",
                "wait": f"timedelta64[{unit}]",
                "share": rng.choice(["float32", "float64"]),
            }
            kinds |= {
                "price": rng.choice(["int16", "float64", "str"]),
                "zip": rng.choice(["str", "category"]),
            }
            frame.iloc[rows].astype(kinds).to_parquet(
                f"{folder}/{number}.parquet", row_group_size=int(rng.integers(5, 200))
            )
        return [folder], False
    sep, decimal = rng.choice([",.", ";.", ";,", "\t.", "\t,", "|."])
    is_grouped = rng.random() < 0.3
    if is_grouped:
        frame["price"] = [
            f"{price:,}".replace(",", "." if decimal == "," else ",") for price in frame.price
        ]
    options = {
        "date_format": rng.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"]).item(),
        "na_rep": rng.choice(["", "NA", "#N/A", "\\N", "None"]).item(),
        "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item(),
        "lineterminator": rng.choice(["\n", "\r\n"]).item(),
    }
    for number, rows in enumerate(parts):
        frame.iloc[rows].to_csv(
            f"{folder}/{number}.csv", sep=sep, decimal=decimal, index=False, **options
        )
    return [f"{folder}/{number}.csv" for number in range(len(parts))], is_grouped or len(parts) > 1


@pytest.mark.parametrize("seed", range(8))
def test_one_table_saved_in_many_ways_gives_one_answer_or_a_refusal(cli, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    frame = random_table(rng, 300)
    frame.to_csv("clean.csv", index=False)
    cli("fit clean.csv -t y --weights distance")

    def scored(done):
        return done.table.sort_values("row_id").to_numpy().tolist()

    expected = scored(cli("predict model.npz clean.csv --proba"))
    monkeypatch.setattr(delimited, "HEAD_BYTES", 64)
    monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 1)
    for _ in range(6):
        monkeypatch.setattr(delimited, "BLOCK_BYTES", int(rng.choice([2048, 8192, 1 << 22])))
        size = int(rng.integers(20, 400))
        monkeypatch.setattr(parquet, "_batch_rows", lambda *_, rows=size: rows)
        words, may_refuse = written(rng, frame)
        done = cli("predict model.npz --proba", words, code=None if may_refuse else 0)
        assert done.code == 1 or scored(done) == expected
        if not cli(
            "fit -t y --weights distance -o other.npz", words, code=None if may_refuse else 0
        ).code:
            assert scored(cli("predict other.npz clean.csv --proba")) == expected


def test_true_and_false_are_known_as_1_and_0(cli):
    write("t.csv", "paid,y / True,a / False,b")
    cli("fit t.csv -t y -k 1")
    write("n.csv", "paid / 0 / 1 / TRUE / 1.0")
    done = cli("predict model.npz n.csv")
    assert (done.out.split(), done.err) == (["prediction", "b", "a", "a", "a"], "")
    write("t.csv", "paid,y / True,a / 1,b / x,c")  # where both occur, each keeps its own
    cli("fit t.csv -t y -k 1 --categorical paid")
    write("n.csv", "paid / TRUE / 1.0")
    assert cli("predict model.npz n.csv").out.split() == ["prediction", "a", "b"]
