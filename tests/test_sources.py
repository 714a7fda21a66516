"""No row is lost, mixed or exposed on its way in or out."""

import bz2
import lzma
import os
import struct
import subprocess
import zipfile
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import PROGRAM, files_here, process, write

from knncli.errors import KnnError
from knncli.files import parquet, writer
from knncli.files.csv import reader as delimited
from knncli.files.reader import read_partitions
from knncli.files.sources import find_sources
from knncli.options import Reading
from knncli.table.request import Request


@pytest.fixture(autouse=True)
def _model(cli, _in_scratch_folder):
    cli("fit -t y -k 1", write("t.csv", "x,y / 1,a / 9,b"))


def part(path, *values):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame({"x": values}).to_parquet(path)


def test_links_in_a_folder_are_followed_and_notes_are_skipped(cli):
    part("parts/day=1/p.parquet", 1)
    part("elsewhere/p.parquet", 9)
    Path("parts/day=2").symlink_to("../elsewhere")
    write("parts/README.md", "About")
    assert cli("predict model.npz parts --keep day").out == "day,prediction\n1,a\n2,b\n"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda: Path("parts/day=2").symlink_to("absent"), "day=2: No such file"),
        (lambda: Path("parts/q.parquet").symlink_to("absent"), "q.parquet: No such file"),
        (lambda: Path("parts/part-0001").touch(), "part-0001 is not a Parquet file"),
        (lambda: write("parts/more.csv", "x / 9"), "more.csv is not a Parquet file"),
        (lambda: Path("parts/latest").symlink_to("day=1"), "count twice"),
        (lambda: Path("parts/day=1/up").symlink_to(".."), "count twice"),
        (lambda: Path("parts/_delta_log").mkdir(), "Delta Lake"),
        (lambda: Path("parts/.hoodie").mkdir(), "Hudi"),
        (lambda: part("parts/metadata/v1.metadata.json", 0), "Iceberg"),
    ],
)
def test_a_folder_that_cannot_be_read_whole_is_refused(cli, damage, message):
    part("parts/day=1/p.parquet", 1)
    damage()
    assert message in cli("predict model.npz parts", code=1).err


def test_one_partition_of_a_logged_table_is_refused_too(cli):
    part("parts/day=1/p.parquet", 1)
    Path("parts/_delta_log").mkdir()
    assert "Delta Lake" in cli("predict model.npz parts/day=1", code=1).err


def test_an_unreadable_subfolder_is_an_error(cli, monkeypatch):
    def scandir(path, real=os.scandir):  # permissions do not stop root
        if str(path).endswith("day=2"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    part("parts/day=1/p.parquet", 1)
    part("parts/day=2/p.parquet", 9)
    monkeypatch.setattr(os, "scandir", scandir)
    assert "day=2: Permission denied" in cli("predict model.npz parts", code=1).err


def after_the_first_batch(monkeypatch, change):
    def write_then_change(self, rendered, real=writer.TableWriter.write):
        real(self, rendered)
        while changes:
            changes.pop()()

    changes = [change]
    monkeypatch.setattr(writer.TableWriter, "write", write_then_change)
    monkeypatch.setattr(parquet, "_batch_rows", lambda *_: 100)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 64)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 1)


def test_a_file_renamed_over_the_input_mixes_no_rows(cli, monkeypatch):
    for name, value in (("n.parquet", 1), ("next.parquet", 9)):
        pd.DataFrame({"x": [value] * 1000}).to_parquet(name, row_group_size=100)
    after_the_first_batch(monkeypatch, lambda: Path("next.parquet").replace("n.parquet"))
    assert cli("predict model.npz n.parquet --threads 1").out == "prediction\n" + "a\n" * 1000


def test_row_groups_for_a_worker_refuse_another_file():
    part("n.parquet", 1)
    (groups,) = read_partitions(
        find_sources(["n.parquet"]), Request(("x",)), Reading(), lambda *_: True
    )
    assert len(next(groups.batches())) == 1
    part("n.parquet", 9)
    with pytest.raises(KnnError, match="changed while it was being read"):
        next(groups.batches())


@pytest.mark.parametrize("rows", [10, 20_000])
def test_a_csv_overwritten_midway_is_an_error(cli, monkeypatch, rows):
    os.utime(write("n.csv", b"x\n" + b"1\n" * 20_000), (0, 0))
    after_the_first_batch(monkeypatch, lambda: write("n.csv", b"x\n" + b"9\n" * rows))
    assert "changed while" in cli("predict model.npz n.csv -o o.csv --threads 1", code=1).err
    assert "o.csv" not in files_here()


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_joined_streams_are_read_whole_or_refused(cli, compress):
    first, second = compress(b"x\n1\n"), compress(b"9\n")
    for between in (b"", b"\0" * 8):
        write("n", first + between + second + between)
        assert cli("predict model.npz n").out == "prediction\na\nb\n"
    for damaged in (b"?" + second[1:], second[:-9], second[:14] + b"\xff\xff" + second[16:]):
        assert "Cannot read" in cli("predict model.npz", write("n", first + damaged), code=1).err


def test_ordinary_archives(cli):
    with zipfile.ZipFile("n.zip", "w") as archive:
        for name in (".DS_Store", "__MACOSX/._n.csv", "n.csv"):
            archive.writestr(name, "x\n9\n")
    frame = pa.compress(b"x\n9\n", "zstd", asbytes=True)
    write("n.zst", struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame)  # as pzstd begins
    cli("predict model.npz n.zip --keep x -o n.parquet.gz")
    for name in ("n.zip", "n.zst", "n.parquet.gz"):
        assert cli("predict model.npz", name).out == "prediction\nb\n"


def test_deflate64_and_an_unknown_zone_get_a_message(cli):
    with zipfile.ZipFile("n.zip", "w") as archive:
        archive.writestr("n.csv", "x\n9\n")
        archive.infolist()[0].compress_type = 9
    assert "Deflate64" in cli("predict model.npz n.zip", code=1).err
    moments = pa.array([0, 1], pa.timestamp("ms", "Mars/Olympus"))
    pq.write_table(pa.table({"x": [1, 9], "at": moments, "y": ["a", "b"]}), "n.parquet")
    for command in ("fit n.parquet -t y -k 1", "predict model.npz n.parquet --keep-all"):
        assert "Mars/Olympus" in cli(command, code=1).err


def test_file_names_that_are_not_utf8():
    part("n.parquet", 9)
    Path("n.parquet").rename(name := os.fsdecode(b"caf\xe9.parquet"))
    assert process(f"predict model.npz {name}").stdout == b"prediction\nb\n"
    assert process(f"fit t.csv -t y -k 1 -o {name}.npz").returncode == 0
    done = process(f"evaluate model.npz {name}")
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)


def test_predictions_sent_to_a_closed_output_are_an_error():
    def closed(*words):
        return subprocess.run(
            ["sh", "-c", '"$@" >&-', "sh", *PROGRAM, *words], stderr=subprocess.PIPE
        )

    done = closed("predict", "model.npz", "t.csv")
    assert (done.returncode, b"Cannot write (standard output)" in done.stderr) == (1, True)
    assert closed("predict", "model.npz", "t.csv", "-o", "o.csv").returncode == 0


@pytest.fixture
def _usual_umask():
    earlier = os.umask(0o022)
    yield
    os.umask(earlier)


@pytest.mark.usefixtures("_usual_umask")
@pytest.mark.parametrize("command", ["fit", "cv --folds 2"])
@pytest.mark.parametrize(
    ("file_mode", "folder_mode", "expected"),
    [
        (0o644, 0o755, 0o644),
        (0o600, 0o755, 0o600),
        (0o640, 0o755, 0o640),
        (0o644, 0o700, 0o600),
        (0o604, 0o755, 0o600),
    ],
)
def test_a_new_model_is_as_private_as_its_training_files(
    cli, command, file_mode, folder_mode, expected
):
    Path("data").mkdir(folder_mode)
    write("data/t.csv", "x,y / 1,a / 2,a / 8,b / 9,b").chmod(file_mode)
    Path("t.csv").chmod(0o644)
    cli(command, "t.csv data/t.csv -t y -k 1 -o new.npz")
    assert Path("new.npz").stat().st_mode & 0o777 == expected


@pytest.mark.usefixtures("_usual_umask")
def test_a_model_from_a_pipe_is_private():
    process("fit - -t y -k 1 -o new.npz", input=b"x,y\n1,a\n9,b\n")
    assert Path("new.npz").stat().st_mode & 0o777 == 0o600


def test_a_guessed_id_is_copied_but_stored_only_when_asked_for(cli):
    write(
        "t.csv", "email,x,y / " + " / ".join(f"p{n}@example.org,{n * 3},{n % 2}" for n in range(30))
    )
    for option, neighbour in (("", "1"), ("--id email", "p0@example.org")):
        cli("fit t.csv -t y", option)
        assert (b"example.org" in Path("model.npz").read_bytes()) == bool(option)
        first = cli("predict model.npz t.csv --neighbors").table.iloc[0]
        assert (first.email, first.neighbor_1) == ("p0@example.org", neighbour)
