"""What predict writes, and what it notices."""

import gzip
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES, files_here, write


def test_columns_come_in_the_documented_order(cli, penguins):
    scored = cli(
        "predict model.npz new.csv --keep sex,ID --proba --novelty --neighbors --keep-going"
    ).table
    neighbours = [f"{part}_{i}" for i in range(1, 6) for part in ("neighbor", "distance")]
    shares = ["proba_Adelie", "proba_Chinstrap", "proba_Gentoo"]
    assert list(scored) == ["id", "sex", "prediction", *shares, "novelty", *neighbours, "error"]


def test_every_format_holds_the_same_table(cli, penguins):
    awkward = ['a,"b"', "two\nlines", "tab\there", "back\\slash", "é 1.50 ", ""]
    frame = pd.read_csv(penguins, dtype=str, keep_default_na=False)[:6].assign(note=awkward)
    frame.to_csv(penguins, index=False)
    expected = cli("predict model.npz new.csv --keep-all").table
    pd.testing.assert_frame_equal(expected.drop(columns="prediction"), frame)
    numbers = dict.fromkeys(frame.filter(regex="_(mm|g)$"), float)
    as_text = {"dtype": str, "keep_default_na": False}
    readers = {
        "o.csv.gz": lambda path: pd.read_csv(path, **as_text),
        "o.tsv": lambda path: pd.read_csv(path, sep="\t", **as_text),
        "o.parquet": pd.read_parquet,
        "o.jsonl": lambda path: pd.DataFrame(map(json.loads, Path(path).read_text().splitlines())),
    }
    for name, read in readers.items():
        assert cli("predict model.npz new.csv --keep-all -o", name) == (0, "", "")
        typed = expected.astype(numbers) if name in ("o.parquet", "o.jsonl") else expected
        pd.testing.assert_frame_equal(read(name), typed)
    assert gzip.decompress(Path("o.csv.gz").read_bytes()).startswith(b"id,")


def test_parquet_columns_keep_their_types(cli):
    cli("fit -t y -k 1", write("t.csv", "id,x,y / 1,1,a / 2,2,b"))
    frame = pd.DataFrame(
        {"id": pd.array([2**62 + 1, None], "Int64"), "x": [1, 2], "tags": [[1], []]}
    )
    frame.to_parquet("n.parquet")
    assert cli("predict model.npz n.parquet").table.id.tolist() == [str(2**62 + 1), ""]
    first = json.loads(
        cli("predict model.npz n.parquet --format jsonl --proba").out.splitlines()[0]
    )
    assert first == {"id": 2**62 + 1, "prediction": "a", "proba_a": 1, "proba_b": 0}
    cli("predict model.npz n.parquet --keep-all -o o.parquet")
    assert pd.read_parquet("o.parquet", dtype_backend="numpy_nullable").id[0] == 2**62 + 1


def test_formulas_are_disarmed_unless_verbatim(cli):
    cli("fit -t y -k 1", write("t.csv", "x,y / 1,=1+1 / -2,-2 / 3,@SUM(A1) / 4,+44 20"))
    write("n.csv", "x,=h / 1,-cmd|a / -2,-1 / 3,@home / 4,x=1")
    done = cli("predict model.npz n.csv --keep =h")
    assert done.out == "'=h,prediction\n'-cmd|a,'=1+1\n-1,-2\n@home,'@SUM(A1)\nx=1,+44 20\n"
    assert "4 cells" in done.err
    assert "'" not in cli("predict model.npz n.csv --keep =h --verbatim").out


def test_a_clash_a_missing_id_and_no_rows(cli, penguins):
    frame = pd.read_csv(penguins)
    frame.assign(prediction=1).to_csv("n.csv", index=False)
    assert "'prediction'" in cli("predict model.npz n.csv --keep-all", code=1).err
    frame.drop(columns="id")[:0].to_csv("n.csv", index=False)
    done = cli("predict model.npz n.csv --proba")
    assert done.out == "prediction,proba_Adelie,proba_Chinstrap,proba_Gentoo\n"
    assert "lacks the id column 'id'" in done.err
    assert "no rows" in done.err
    cli("predict model.npz n.csv --neighbors --novelty --keep-going -o o.parquet")
    assert len(pd.read_parquet("o.parquet")) == 0
    assert "missing is undefined" in cli("predict model.npz n.csv --max missing=1", code=3).err


def test_bad_rows(cli):
    cli("fit -t y -k 1", write("t.csv", "id,x,y / p,1,a / q,2,b"))
    write("n.csv", "id,x / r,1 / s, / t,two / u,2")
    assert "line 3: every feature is missing" in cli("predict model.npz n.csv -o o.csv", code=1).err
    assert "o.csv" not in files_here()
    done = cli("predict model.npz n.csv --keep-going --proba --max errors=0.5")
    assert done.table.prediction.tolist() == ["a", "", "", "b"]
    assert [text[:22] for text in done.table.error] == [
        "",
        "every feature is missi",
        "column 'x': 'two' is n",
        "",
    ]
    assert "2 rows could not be scored" in done.err
    assert (
        "Every row is bad"
        in cli("predict model.npz --keep-going", write("n.csv", "id,x / s,"), code=1).err
    )


@pytest.mark.parametrize(
    ("column", "change", "gate"),
    [
        ("body_mass_g", lambda values: np.nan, "missing=0.2"),
        ("sex", lambda values: "", "missing=0.2"),
        ("body_mass_g", lambda values: values * 1000, "out_of_range=0.01"),
        ("body_mass_g", lambda values: values / 1000, None),
        ("island", lambda values: values + " Island", "unseen=0.01"),
    ],
)
def test_a_broken_feed_is_named_and_keeps_the_earlier_output(cli, penguins, column, change, gate):
    command = "predict model.npz new.csv -o o.csv" + (f" --max {gate}" if gate else "")
    assert cli(command).err == ""
    earlier, frame = Path("o.csv").read_bytes(), pd.read_csv(penguins)
    frame.assign(**{column: change(frame[column])}).to_csv(penguins, index=False)
    assert f"Warning: Column '{column}'" in cli(command, code=3 if gate else 0).err
    if gate:
        assert Path("o.csv").read_bytes() == earlier
        assert files_here() == ["model.npz", "new.csv", "o.csv"]


@pytest.mark.parametrize(
    ("usual", "gaps", "rows", "warns"),
    [(5, 1, 1, False), (5, 2, 5, False), (5, 2, 2, True), (5, 8, 20, True), (0, 1, 1, True)],
)
def test_gaps_in_a_small_batch_are_weighed_against_chance(cli, usual, gaps, rows, warns):
    def table(gaps, rows):
        cells = [
            f"{row % 7},{row % 9 if row >= gaps else ''},{'ab'[row % 2]}" for row in range(rows)
        ]
        return " / ".join(["u,v,y", *cells])

    cli("fit -t y -o model.npz", write("t.csv", table(usual, 100)))
    done = cli("predict model.npz", write("n.csv", table(gaps, rows)))
    assert ("'v' is missing in" in done.err) == warns


@pytest.mark.parametrize(
    "command", ["predict model.npz new.csv -o o.csv", "evaluate model.npz new.csv"]
)
def test_a_dead_column_stops_the_job(cli, penguins, command):
    frame = pd.read_csv(penguins).assign(body_mass_g=None)
    frame.to_csv(penguins, index=False)
    assert "Gate failed: 'body_mass_g' is missing in every row" in cli(command, code=3).err
    assert "o.csv" not in files_here()
    cli(command, "--max missing=1")
    frame[:49].to_csv(penguins, index=False)
    cli(command)


def test_markers_given_at_fit_apply_later(predictions):
    train = "x,z,y / -200,0,gap / 1,1,low / 5,0,mid / 9,1,high"
    assert predictions(train, "x;z / -200,0;0", "-k 2 --na -200").proba_gap[0] == "0.5"


def test_marking_infinity_as_missing_hides_no_unreadable_cell(cli):
    cli("fit -t y -k 1 --na inf", write("t.csv", "x,y / 1,a / inf,b / 3,c"))
    assert "'two'" in cli("predict model.npz", write("n.csv", "x / two"), code=1).err


def test_neighbours_are_named_by_their_row_in_the_training_file(predictions):
    assert predictions("x,y / 1, / 2,a / 3,b", "x / 3", predict="--neighbors").neighbor_1[0] == "3"


def test_regression_has_no_probabilities(cli):
    cli("fit -t progression --task regression", SAMPLES / "diabetes.csv")
    assert (
        "classification" in cli("predict model.npz --proba", SAMPLES / "diabetes.csv", code=2).err
    )
