"""A table saved another way gives the same result, or a message that names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import process, write

from knncli import limits
from knncli.files.csv import reader as delimited

_rng = np.random.default_rng(0)
TABLE = pd.DataFrame({
    "id": [f"{n:04}" for n in range(300)],
    "size": np.where(np.arange(300) % 17 == 3, np.nan, _rng.uniform(0, 3000, 300).round(2)),
    "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(_rng.integers(0, 360, 300), "D"),
    "town": _rng.choice(["Orléans", "Graz", "Ely"], 300),
    "paid": _rng.random(300) < 0.5,
    "y": _rng.choice(["a", "b"], 300),
})  # fmt: skip
CLEAN = TABLE.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def saved(frame=TABLE, **options):
    return frame.to_csv(index=False, **options)


def zipped(data):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("table.csv", data)
    return buffer.getvalue()


def late(old, new):
    """Change only the last few rows."""
    return CLEAN[:-200] + CLEAN[-200:].replace(old, new)


VARIANTS = {
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons and decimal commas": saved(sep=";", decimal=","),
    "tabs": saved(sep="\t"),
    "pipes": saved(sep="|"),
    "doubled tabs": saved(sep="\t", na_rep="NA").replace("\t", "\t\t"),
    "blanks": saved(sep="\t", na_rep="?").replace("\t", "   ").replace("\n", "\n "),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces before quotes": saved(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "spaces": re.sub(r"(?m),([^,\n]*)", r", \1 ", CLEAN),
    "empty rows": CLEAN.replace("a\n", "a\n\n").replace("b\n", "b\n,,,,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "trailing separator on the header": f"{HEADER},\n{BODY}",
    "trailing separator on late rows": late("\n", ",\n"),
    "titles": f"sep=,\nSales, by town\ny\ntarget,y,,,,\n\n{CLEAN}",
    "header case": f"{HEADER.upper()}\n{BODY}",
    "header repeated by cat": late("\n0298", f"\n{HEADER}\n0298"),
    "column order": saved(TABLE.iloc[:, ::-1]),
    "pandas index": TABLE.to_csv(),
    "quoted line breaks": saved(TABLE.assign(note=[f'say "{n}",\n\nthen\n' for n in range(300)])),
    "a stray quote": saved(TABLE.assign(note=[f"{n}in disk" for n in range(300)])).replace(
        "in disk", '" disk'
    ),
    "markers": saved(na_rep="n/a"),
    "exponents": saved(float_format="%.6e"),
    "day first": saved(date_format="%d.%m.%Y"),
    "month names": saved(date_format="%b %d, %Y"),
    "long dates": saved(date_format="%A, %B %d, %Y"),
    "mail dates": saved(date_format="%a, %d %b %Y %H:%M:%S GMT"),
    "zone names": saved(date_format="%Y-%m-%d %H:%M:%S UTC"),
    "with times": saved(date_format="%Y-%m-%dT%H:%M:%SZ"),
    "boolean case": late("True", "TRUE"),
    "decomposed accents": late("é", "e\u0301"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "zip": zipped(CLEAN),
    "parquet": TABLE.to_parquet(row_group_size=70),
}
VARIANTS = {
    name: data if isinstance(data, bytes) else data.encode() for name, data in VARIANTS.items()
}
SCORE = "predict --proba --neighbors"


@pytest.fixture(params=["one block", "many blocks"])
def _blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(delimited, "HEAD_BYTES", 64)
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)
        monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 1)


@pytest.fixture
def expected(cli):
    cli("fit -t y", write("clean.csv", CLEAN.encode()))
    return cli(SCORE, "model.npz clean.csv").out


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("variant", VARIANTS)
def test_saved_another_way(cli, expected, variant):
    write("other", VARIANTS[variant])
    assert cli(SCORE, "model.npz other").out == expected
    cli("fit other -t y -o other.npz")
    assert cli(SCORE, "other.npz clean.csv").out.lower() == expected.lower()


@pytest.mark.parametrize("variant", ["semicolons and decimal commas", "gzip", "zip", "parquet"])
def test_standard_input(cli, expected, variant):
    assert process(f"{SCORE} model.npz", input=VARIANTS[variant]).stdout.decode() == expected
    assert process("fit - -t y -o piped.npz", input=VARIANTS[variant]).returncode == 0
    assert cli(SCORE, "piped.npz clean.csv").out == expected


def test_several_files_and_a_folder_of_parts(cli, expected):
    write("a.csv", saved(TABLE[:100]).encode())
    write("b.tsv", saved(TABLE[100:].iloc[:, ::-1], sep="\t", decimal=",").encode())
    assert cli(SCORE, "model.npz a.csv b.tsv").out == expected
    cli("fit a.csv b.tsv -t y -o both.npz")
    assert cli(SCORE, "both.npz clean.csv").out == expected
    TABLE.to_parquet("parts", partition_cols=["town"])
    Path("parts/_SUCCESS").touch()
    assert sorted(cli(SCORE, "model.npz parts").out.split()) == sorted(expected.split())


@pytest.mark.parametrize(
    ("data", "message", "option"),
    [
        (CLEAN.encode("latin-1"), "--encoding", "--encoding latin-1"),
        (CLEAN.encode("utf-16"), "--encoding", "--encoding utf-16"),
        (CLEAN.encode("utf-16-le"), "--encoding", "--encoding utf-16-le"),
        (saved(decimal=",").encode(), "--decimal", "--decimal ,"),
        (saved(float_format="{:,.2f}".format).encode(), "--thousands", "--thousands ,"),
        (saved(na_rep="none").encode(), "--na", "--na none"),
        (saved(date_format="%Y%m%d").encode(), "--date-format", "--date-format %Y%m%d"),
        (("junk\n" * 150 + CLEAN).encode(), "has no columns", "--skip-rows 150"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_message_names_the_option_that_mends_it(cli, expected, data, message, option):
    assert message in cli(SCORE, "model.npz", write("other", data), code=1).err
    assert cli(SCORE, "model.npz other", option).out == expected


@pytest.mark.usefixtures("_blocks")
@pytest.mark.parametrize("command", ["fit -t y", "predict model.npz", "evaluate model.npz"])
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,1,2024-01-01,Ely,True,a,7", ": the row has 7 fields"),
        ("x,1,2024-01-01,Ely,True", ": the row has 5 fields"),
        ('x,1,2024-01-01,Ely,True,"a', ": a quote opens here"),
        ('x,1,2024-01-01,Ely,True,"a\nx,1,2024-01-01,Ely,True,"b', ": a quote opens here"),
        ("x,3+,2024-01-01,Ely,True,a", ", column 'size': '3+' is not a number"),
        ("x,12%,2024-01-01,Ely,True,a", ", column 'size': '12%'"),
        ("x,inf,2024-01-01,Ely,True,a", ", column 'size': 'inf' is infinite"),
        ("x,1e151,2024-01-01,Ely,True,a", ", column 'size': '1e"),
        ("x,1,2024-02-30,Ely,True,a", ", column 'day': '2024-02-30' is not a date"),
        ("x,1,today,Ely,True,a", ", column 'day': 'today'"),
    ],
)
def test_a_late_fault_names_its_line(cli, expected, command, row, message):
    lines = CLEAN.split("\n")
    for place in (250, 301):
        write("bad.csv", "\n".join([*lines[:9], "", *lines[9:place], row, *lines[place:]]).encode())
        assert f"bad.csv, line {place + 2}{message}" in cli(command, "bad.csv", code=1).err


@pytest.mark.usefixtures("_blocks")
def test_the_decimal_mark_is_decided_once_per_file(cli):
    cli("fit -t y -k 1", write("t.csv", "x,z,y / 1.2,0,small / 1200,0,large"))
    assert "--thousands" in cli("predict model.npz", write("n.csv", "x;z / 1,234;0"), code=1).err
    write("n.csv", "x;z / 0,5;0 / " + "1,234;0 / " * 900 + "1200;0")
    assert cli("predict model.npz n.csv").table.prediction.tolist() == ["small"] * 901 + ["large"]
    write("n.csv", "x;z / " + "1.234;0 / " * 900 + "2,5;0")
    assert "line 2, column 'x': '1.234' is not" in cli("predict model.npz n.csv", code=1).err


def test_a_point_between_semicolons_may_mark_thousands(cli):
    write("t.csv", "x;y / 1.500;a / 900;b")
    assert "line 2, column 'x': in '1.500'" in cli("fit t.csv -t y -k 1", code=1).err
    assert "900 to 1500" in cli("fit t.csv -t y -k 1 --thousands .").out
    write("t.csv", "x;y / 1.500;a / 900.000;b")
    assert "--decimal ." in cli("fit t.csv -t y -k 1", code=1).err
    assert "1.5 to 900" in cli("fit t.csv -t y -k 1 --decimal .").out
    assert (
        "0.25 to 900" in cli("fit -t y -k 1", write("t.csv", "x;y / 1.500;a / 900;b / 0.250;a")).out
    )


def test_a_column_that_only_a_later_file_has_is_reported(cli):
    files = write("a.csv", "x,y / 1,a"), write("b.csv", "X,z,y / 2,5,b")
    assert "Left out 'z', which a.csv" in cli("fit -t y -k 1", *files).err


def test_ambiguous_dates_need_a_format_which_the_model_keeps(cli):
    write("t.csv", "day,y / 01/02/2024,feb / 01/11/2024,nov")
    assert "--date-format" in cli("fit t.csv -t y -k 1", code=1).err
    cli("fit t.csv -t y -k 1 --date-format %d/%m/%Y")
    assert cli("predict model.npz", write("n.csv", "day / 02/10/2024")).table.prediction[0] == "nov"


@pytest.mark.usefixtures("_blocks")
def test_a_blank_line_in_one_column_is_a_row(cli):
    cli("fit -t y -k 1", write("t.csv", "x,y / 1,a / 9,b"))
    scored = cli(
        "predict model.npz --keep-going", write("n.csv", "x / " + "1 /  /  / " * 500 + "9 /  / ")
    ).table
    assert scored.prediction.tolist() == ["a", "", ""] * 500 + ["b"]


def test_columns_are_matched_by_name(cli, predictions):
    train = "Skew.Maxis,Skew.maxis,y / 1,9,a / 9,1,b"
    assert predictions(train, "Skew.maxis,note,Skew.Maxis / 9,hello,1").prediction[0] == "a"
    assert (
        "'Skew.Maxis'" in cli("predict model.npz", write("n.csv", "Skew.maxis,z / 1,2"), code=1).err
    )
    assert (
        "'Skew.Maxis', 'Skew.maxis'"
        in cli("predict model.npz", write("n.csv", "p,q / 1,2"), code=1).err
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"x,y\n", "no rows"),
        (b"x,x,y\n1,2,a\n", "more than one column named 'x'"),
        (b"x,Yy\n1,a\n", "Did you mean 'Yy'"),
        (b"1,2\n3,4\n", "--no-header"),
        (gzip.compress(CLEAN.encode())[:-30], "truncated"),
        (pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-30], "Truncated"),
        (VARIANTS["parquet"][:-30], "Cannot read"),
        (b"y," + b"x," * limits.COLUMNS + b"z\n", "the limit is 50,000"),
        (b"x,y\n" + b"1" * (limits.LINE_LENGTH + 5_000_000), "longer than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_files(cli, data, message):
    assert message in cli("fit -t y", write("t.csv", data), code=1).err
    assert not Path("model.npz").exists()


def test_a_url_is_not_fetched(cli):
    assert "only local paths" in cli("fit file:///t.csv -t y", code=1).err
