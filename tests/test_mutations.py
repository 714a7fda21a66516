"""Mutated models, tables and configs give a right answer or a clean error, never a traceback."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, SAMPLES, write

SCRAPS = [
    b'"',
    b",",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b";",
    b" ",
    b"\t",
    b"-",
    b"e9",
    b"[",
    b"{",
    b"&a ",
    b"*a",
    b": ",
    b"!!x ",
    b"NA",
]


def mutated(data, rng):
    for _ in range(rng.integers(1, 4)):
        place, size = int(rng.integers(len(data))), int(rng.integers(1, 30))
        data = [
            data[:place] + SCRAPS[rng.integers(len(SCRAPS))] + data[place:],
            data[:place] + data[place + 1 :],
            data[:place] + data[place + size :],
            data[: place + size] + data[place:],
        ][rng.integers(4)]
    return data


def test_a_damaged_model_never_changes_a_prediction(cli, penguins):
    rng, saved = np.random.default_rng(0), Path("model.npz").read_bytes()
    expected, refused = cli("predict model.npz new.csv --proba --neighbors").out, 0
    for trial in range(200):
        damaged = bytearray(saved)
        damaged[-rng.integers(1, 900 if trial % 2 else len(saved))] ^= 1 << rng.integers(8)
        write("bad.npz", bytes(damaged) if trial % 10 else saved[: rng.integers(len(saved))])
        done = cli("predict bad.npz new.csv --proba --neighbors", code=None)
        assert (done.code, done.out) in ((0, expected), (1, ""))
        refused += done.code
    assert refused > 100


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_table_is_refused_or_read_as_a_plain_reader_would(cli, penguins, seed):
    rng, clean = np.random.default_rng(seed), b"".join(penguins.read_bytes().splitlines(True)[::4])
    header_size, accepted = clean.index(b"\n") + 1, 0
    for _ in range(60):
        write("bad.csv", mutated(clean, rng))
        assert cli("fit bad.csv -t species -o other.npz", code=None).code in (0, 1)

        write("bad.csv", data := clean[:header_size] + mutated(clean[header_size:], rng))
        done = cli("predict model.npz bad.csv --proba", code=None)
        assert done.code in (0, 1)
        if done.code == 0:
            rows = [
                row[:8]
                for row in csv.reader(io.StringIO(data.decode(), newline=None))
                if "".join(row).strip()
            ]
            pd.DataFrame(rows[1:], columns=rows[0]).to_parquet("plain.parquet")
            assert done.out == cli("predict model.npz plain.parquet --proba").out
            accepted += 1
    assert accepted > 3


def test_a_damaged_parquet_file_gives_no_traceback(cli, penguins):
    rng, saved, codes = np.random.default_rng(0), pd.read_csv(penguins).to_parquet(), set()
    for _ in range(150):
        damaged = bytearray(saved)
        damaged[rng.integers(len(saved))] ^= 1 << rng.integers(8)
        codes.add(cli("predict model.npz", write("bad.parquet", bytes(damaged)), code=None).code)
    assert codes == {0, 1}


def test_a_damaged_config(cli):
    rng, clean = (
        np.random.default_rng(0),
        (ROOT / "configs/penguins-fit.yaml").read_bytes().split(b"\n", 1)[1],
    )
    command = ("fit -o model.npz -c bad.yaml", SAMPLES / "penguins-train.csv")
    codes = {
        cli(*command, code=None).code for _ in range(150) if write("bad.yaml", mutated(clean, rng))
    }
    assert codes == {0, 1, 2}
