import numpy as np
import pandas as pd
import pytest
from conftest import process, write
from sklearn.impute import KNNImputer


@pytest.fixture
def tables():
    """Whole, and with a tenth of its cells blanked."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 2000))
    whole = pd.DataFrame(
        {"a": a, "b": b, "sum": a + b, "bend": a**2}
        | {f"noise{n}": rng.normal(size=2000) for n in range(4)}
    ).round(3)
    whole["side"] = np.where(b > 0, "up", "down")
    return whole, whole.mask(rng.random(whole.shape) < 0.1)


def test_it_beats_scikit_learn_and_fills_categories(cli, tables):
    whole, gappy = tables
    gappy.to_csv("t.csv", index=False)
    cli("impute t.csv -o filled.csv")
    filled, names = pd.read_csv("filled.csv"), ["a", "b", "sum", "bend"]
    theirs = KNNImputer().set_output(transform="pandas").fit_transform(gappy.drop(columns="side"))
    errors = [(one[names] - whole[names]).abs().sum().sum() for one in (filled, theirs)]
    assert errors[0] < 0.6 * errors[1]
    assert (filled.side == whole.side)[gappy.side.isna()].mean() > 0.9
    pd.testing.assert_frame_equal(filled.mask(gappy.isna()), gappy)


def test_every_other_cell_is_as_it_was(cli):
    rows = [
        f"r{n:03};{n % 2 * 5},50;2024-01-0{n % 2 + 1};{'ab'[n % 2]};{'x' * (n % 3 == 0)};{n % 2}"
        for n in range(30)
    ]
    header = "id;size;day;kind;ticked;y"
    write("t.csv", " / ".join([header, "007;NA;2024-01-02;b;;", "008;0,50;;;x;0", *rows]))
    done = cli("impute t.csv -t y --flag")
    assert done.out.splitlines()[:4] == [
        "id,size,day,kind,ticked,y,imputed",
        '007,"5,50",2024-01-02,b,,,size',
        '008,"0,50",2024-01-01,a,x,0,day;kind',
        'r000,"0,50",2024-01-01,a,x,0,',
    ]
    assert "Left the gaps in 'ticked'" in done.err
    with open("t.csv", "rb") as stream:  # noqa: PTH123
        assert process("impute -t y --flag", input=stream.read()).stdout.decode() == done.out


def test_parquet_keeps_its_types(cli):
    frame = pd.DataFrame({
        "count": pd.array([1, 1, None, 9, 9], "Int32"),
        "when": pd.to_datetime(["2024-01-01", "2024-01-01", "2024-01-01", None, "2025-01-01"]),
        "flag": pd.array([True, None, True, False, False], "boolean"),
        "empty": pd.array([None] * 5, "Float64"),
    })  # fmt: skip
    frame.to_parquet("t.parquet")
    cli("impute t.parquet -o filled.parquet --flag")
    filled = pd.read_parquet("filled.parquet")
    assert (filled["count"].tolist(), filled.flag.tolist()) == (
        [1, 1, 1, 9, 9],
        [True] * 3 + [False] * 2,
    )
    assert (str(filled["count"].dtype), filled.when[3].year, filled["empty"].count()) == (
        "int32",
        2025,
        0,
    )
    assert filled.imputed.map(list).tolist() == [[], ["flag"], ["count"], ["when"], []]


@pytest.mark.parametrize("text", ["x,y / 1,2", "x / 1 / NA / 3 / 3", "x,y / 1, / ,2 / 3, / ,4"])
def test_tiny_tables(cli, text):
    assert not cli("impute", write("t.csv", text)).table.isin(["", "NA"]).any().any()


def test_a_blank_row_keeps_its_place_unless_it_is_under_the_table(cli):
    filled = cli("impute", write("t.csv", "x,y / 1,2 / , /  / 1,2 / 3,4 / , / ,")).out
    assert filled == "x,y\n" + "1,2\n" * 3 + "3,4\n"


def test_a_typed_output_loses_no_digit(cli):
    write("t.csv", "code,long,count,size / 007,9007199254740993,1,1.0 / 8,5,,2.5 / 9,5,3,2.5")
    first = cli("impute t.csv --format jsonl").out.splitlines()[0]
    assert first == '{"code": "007", "long": "9007199254740993", "count": 1, "size": 1.0}'
    lines = '{"text": "1", "x": 1}\n{"text": "2", "x": 2}\n'
    assert cli("impute --format jsonl", write("t.jsonl", lines.encode())).out == lines


def test_a_parquet_categorical_is_still_one_afterwards(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60), "zone": rng.choice([10, 20, 70], 60)})
    frame = frame.assign(plan=rng.choice(["a", "b"], 60), y=frame.x > 0)
    frame = frame.astype({"zone": "category", "plan": "category"})
    frame.loc[:5, ["zone", "plan"]] = None
    frame.to_parquet("t.parquet")
    cli("impute t.parquet -t y -o filled.parquet")
    cli("impute t.parquet -t y -o filled.jsonl")
    filled = pd.read_parquet("filled.parquet")
    assert filled.plan.dtype == "category"
    assert filled.zone[6:].tolist() == frame.zone[6:].tolist()
    assert pd.read_json("filled.jsonl", lines=True).zone.tolist() == filled.zone.tolist()
    features = cli("fit filled.parquet -t y --json").json["features"]
    assert [one["kind"] for one in features] == ["number", "category", "category"]
