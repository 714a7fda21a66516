"""The real process, when things go wrong around it."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import PROGRAM, files_here, process, write

ROWS = b"1.5,2.5\n" * 200_000


@pytest.fixture(autouse=True)
def _job(cli, _in_scratch_folder):
    cli("fit -t y -k 1", write("t.csv", "a,b,y / 1,2,low / 8,9,high"))
    write("n.csv", b"a,b\n" + ROWS)
    write("out.csv", "yesterday")


def assert_nothing_changed():
    assert Path("out.csv").read_text() == "yesterday\n"
    assert files_here() == ["model.npz", "n.csv", "out.csv", "t.csv"]


def job_in_mid_write(rows=ROWS):
    """Its input stays open, and part of its output is on disk."""
    earlier = set(Path().glob(".*.tmp"))
    job = subprocess.Popen(
        [*PROGRAM, "predict", "model.npz", "-o", "out.csv"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )
    job.stdin.write(b"a,b\n" + rows)
    job.stdin.flush()
    deadline = time.monotonic() + 60
    while not any(path.stat().st_size for path in set(Path().glob(".*.tmp")) - earlier):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return job


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_a_signal_in_mid_write(number, code):
    inherited = signal.signal(
        signal.SIGINT, signal.default_int_handler
    )  # a background shell ignores it
    with job_in_mid_write() as job:
        signal.signal(signal.SIGINT, inherited)
        job.send_signal(number)
        assert (job.wait(30), job.stderr.read()) == (code, b"")
    if number == signal.SIGKILL:
        next(Path().glob(".*.tmp")).unlink()
    assert_nothing_changed()


@pytest.mark.parametrize("module", ["typer", "numpy", "pandas"])
def test_an_interrupt_during_start_up(module):
    script = f"""
import os, signal, sys
me = os.getpid()
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(lambda event, on: (event, *on[:1]) == ("import", "{module}") and os.kill(me, 2))
import knncli.__main__
"""
    done = subprocess.run(
        [PROGRAM[0], "-c", script, "predict", "model.npz", "n.csv", "-o", "out.csv"],
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (130, b"")
    assert_nothing_changed()


def test_two_jobs_writing_one_path_do_not_mix():
    with job_in_mid_write() as first, job_in_mid_write(b"8.5,9.5\n" * 200_000) as second:
        for job, label in ((second, "high"), (first, "low")):
            job.stdin.close()
            assert job.wait(30) == 0
            assert Path("out.csv").read_text() == "prediction\n" + f"{label}\n" * 200_000


@pytest.mark.parametrize(
    "command",
    [
        "predict model.npz n.csv",
        "predict model.npz n.csv --format parquet --keep-all",
        "fit t.csv -t y -k 1",
    ],
)
def test_a_full_disk(command):
    done = process(
        f"{command} -o out.csv",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert (done.returncode, done.stderr) == (1, b"Error: Cannot write out.csv: File too large.\n")
    assert_nothing_changed()


@pytest.mark.parametrize(
    "command",
    ["predict model.npz n.csv", "inspect model.npz", "inspect model.npz --json", "--help"],
)
def test_standard_output_closed_or_full(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = process(command, stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")
    with Path("/dev/full").open("wb") as full:
        done = process(command, stdout=full)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)


@pytest.mark.parametrize("command", ["predict model.npz", "fit -t y", "cv -t y", "audit -t y"])
@pytest.mark.parametrize("output", ["nowhere/out.csv", "t.csv/out.csv", "."])
def test_an_unwritable_output_is_found_before_any_input_is_read(cli, command, output):
    assert "Cannot write" in cli(command, write("n.csv", b"\xff"), "-o", output, code=1).err


def test_an_output_that_is_an_input_is_refused(cli):
    Path("link.csv").symlink_to("n.csv")
    for output in ("n.csv", "link.csv", "./model.npz"):
        assert "also an input" in cli("predict model.npz n.csv -o", output, code=2).err
    with Path("n.csv").open("rb") as reading, Path("n.csv").open("ab") as appending:
        assert process("predict model.npz -o n.csv", stdin=reading).returncode == 2
        assert process("predict model.npz n.csv", stdout=appending).returncode == 2
    assert Path("n.csv").read_bytes() == b"a,b\n" + ROWS


def test_replacing_keeps_links_and_permissions(cli):
    Path("out.csv").chmod(0o640)
    Path("latest.csv").symlink_to("out.csv")
    cli("predict model.npz t.csv -o latest.csv")
    assert Path("out.csv").read_text() == "prediction\nlow\nhigh\n"
    assert Path("out.csv").stat().st_mode & 0o777 == 0o640


def test_dev_stdout_appends_and_named_pipes_work():
    with Path("out.csv").open("ab") as appending:
        process("predict model.npz t.csv -o /dev/stdout", stdout=appending)
    assert Path("out.csv").read_text() == "yesterday\nprediction\nlow\nhigh\n"
    os.mkfifo("in")
    os.mkfifo("out")
    with (
        subprocess.Popen([*PROGRAM, "predict", "model.npz", "in", "-o", "out"]),
        Path("out").open() as scored,
    ):
        Path("in").write_text("a,b\n8,9\n")
        assert scored.read() == "prediction\nhigh\n"


@pytest.mark.parametrize("command", ["fit - -t y", "predict model.npz"])
@pytest.mark.parametrize("start", ["", 'a,b,y\n1,2,"'])
def test_an_endless_row_is_refused(command, start):
    endless = f"printf '{start}'; yes {'a' * 60}" + " | tr -d '\\n'" * (not start)
    with subprocess.Popen(["sh", "-c", endless], stdout=subprocess.PIPE) as source:
        done = process(command, stdin=source.stdout)
    assert (done.returncode, b"longer than the limit" in done.stderr) == (1, True)
