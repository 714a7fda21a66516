"""JSON Lines, workbooks, models on pipes, and completion."""

import gzip
import json
import os
import subprocess
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from conftest import PROGRAM, SAMPLES, process, write

from knncli.files import jsonl


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(jsonl, "HEAD_BYTES", 1024)
    monkeypatch.setattr(jsonl, "BLOCK_BYTES", 2048)


def as_lines(frame, skip_gaps=False):
    rows = json.loads(frame.to_json(orient="records"))
    kept = (
        {key: value for key, value in row.items() if value is not None or not skip_gaps}
        for row in rows
    )
    return "".join(json.dumps(row) + "\n" for row in kept).encode()


def as_workbook(frame, name, above=(), below=(), first=None):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Data") if first else book.active
    for row in [
        *above,
        list(frame),
        *frame.astype(object).where(frame.notna(), None).to_numpy().tolist(),
        *below,
    ]:
        sheet.append(row)
    book.save(name)


WAYS = {
    "t.jsonl": lambda frame, name: write(name, as_lines(frame)),
    "sparse.txt": lambda frame, name: write(name, as_lines(frame, skip_gaps=True)),
    "windows.jsonl": lambda frame, name: write(
        name, b"\xef\xbb\xbf" + as_lines(frame).replace(b"\n", b"\r\n\r\n")
    ),
    "texts.jsonl.gz": lambda frame, name: write(
        name, gzip.compress(as_lines(frame.astype("string")))
    ),
    "whole.ndjson": lambda frame, name: write(name, as_lines(frame).replace(b".0,", b",").rstrip()),
    "t.xlsx": as_workbook,
    "titled.xlsx": lambda frame, name: as_workbook(frame, name, above=[["Penguins"], []]),
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", WAYS)
def test_it_gives_the_answers_of_csv(cli, penguins, name):
    expected = (
        cli("predict model.npz new.csv --proba").out,
        cli("evaluate model.npz new.csv --json").json,
    )
    WAYS[name](pd.read_csv(SAMPLES / "penguins-train.csv"), name)
    cli("fit -t species", name)
    WAYS[name](pd.read_csv(penguins), name)
    assert (
        cli("predict model.npz --proba", name).out,
        cli("evaluate model.npz --json", name).json,
    ) == expected
    assert (
        process("predict model.npz --proba", input=Path(name).read_bytes()).stdout.decode()
        == expected[0]
    )


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": "oops", "y": "a"}', "line 201, column 'x'"),
        ('{"x": true, "y": "a"}', "line 201, column 'x'"),
        ('{"x": 1, "y": "a"', "line 201: "),
        ('{"x": 1, "y": "a"} {"x": 1, "y": "a"}', "line 201: "),
        ('{"x": 1, "x": 2, "y": "a"}', "repeats a key"),
        ('{"x": 1, "y": "\\ud800"}', "line 201: "),
        ("null", "not an object"),
        ('{"x": 1, "y": "a", "late": 2}', "line 201: the first rows have no 'late'"),
    ],
)
def test_a_bad_line_is_named(cli, line, message):
    rows = [json.dumps({"x": n / 7, "y": "ab"[n % 2]}) for n in range(400)]
    write("t.jsonl", "\n".join([*rows[:200], line, *rows[200:]]).encode() + b"\n")
    assert message in cli("fit t.jsonl -t y", code=1).err


def test_a_json_array_is_refused(cli):
    assert (
        "one whole object on each line"
        in cli("fit -t y", write("t.json", '[{"x": 1, "y": 2}]'), code=1).err
    )


def test_sheets_dates_totals_and_damage(cli):
    days = [datetime(2024, 1, day, day % 2) for day in range(1, 21)]
    frame = pd.DataFrame({"day": days, "x": np.arange(20) * 1.001, "y": ["a", "b"] * 10})
    as_workbook(frame, "t.xlsx", below=[["Total", frame.x.sum()]], first="Notes")
    assert "Did you mean 'Data'" in cli("fit t.xlsx -t y --sheet data", code=1).err
    assert "Its sheets are 'Sheet', 'Data'" in cli("fit t.xlsx -t y", code=1).err
    assert "line 22" in cli("fit t.xlsx -t y --sheet Data", code=1).err
    report = cli("fit t.xlsx -t y --sheet Data --skip-footer 1 --decimal , --json").json
    assert [one["kind"] for one in report["features"]] == ["date", "number"]
    write("cut.xlsx", Path("t.xlsx").read_bytes()[:900])
    assert "cut.xlsx" in cli("fit cut.xlsx -t y", code=1).err
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1000000"] = "y"
    book.save("far.xlsx")
    assert "spans over" in cli("fit far.xlsx -t y", code=1).err


def test_a_model_passes_through_a_pipe(cli, penguins):
    piped = process(f"fit {SAMPLES / 'penguins-train.csv'} -t species -o -")
    assert (piped.stdout, piped.stderr) == (Path("model.npz").read_bytes(), b"")
    for name in ("-", "/dev/stdin"):
        scored = process(f"predict {name} new.csv", input=piped.stdout)
        assert scored.stdout.decode() == cli("predict model.npz new.csv").out
    assert b"cannot both" in process("predict -", input=piped.stdout).stderr
    assert b"not a knncli model" in process("inspect -", input=piped.stdout[:500]).stderr


@pytest.mark.parametrize(
    ("typed", "offered"), [("knncli ne", "neighbors"), ("knncli fit --tu", "--tune")]
)
def test_the_shell_is_offered_commands_and_options(typed, offered):
    asked = {
        "_KNNCLI_COMPLETE": "complete_bash",
        "COMP_WORDS": typed,
        "COMP_CWORD": str(typed.count(" ")),
    }
    done = subprocess.run(PROGRAM, env=os.environ | asked, capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, [offered])
