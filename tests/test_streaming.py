"""Worker processes, slow pipes and many small files."""

import os
import select
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import PROGRAM, files_here, write

from knncli.core.quota import cpu_quota
from knncli.execution import local, workers
from knncli.files.csv import reader as delimited
from knncli.table.infer import build

needs_workers = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="no worker is forked"
)


@pytest.fixture
def rows(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(5, size=(20_000, 2)).round(3), columns=["a", "b"])
    frame["kind"] = rng.choice(["p", "q,r", 'say "s"'], len(frame))
    frame["y"] = np.where(frame.a + rng.normal(size=len(frame)) > 5, "up", "down")
    frame[:3000].to_csv("t.csv", index=False)
    cli("fit t.csv -t y")
    return frame


@pytest.fixture
def forks(monkeypatch):
    """Small blocks, and the number of times that workers were started."""
    monkeypatch.setattr(delimited, "HEAD_BYTES", 4096)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 17)
    monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(local, "SLOW_ROW", 1)
    started, real = [], workers.forked
    monkeypatch.setattr(workers, "forked", lambda *given: started.append(1) or real(*given))
    return started


@needs_workers
@pytest.mark.parametrize(
    "command",
    [
        "predict model.npz n.csv --proba --neighbors --novelty --keep-all",
        "predict model.npz n.csv n.csv --keep note --format jsonl --coverage 0.9",
        "evaluate model.npz n.csv --json",
    ],
)
def test_workers_write_the_bytes_of_one_thread(cli, rows, forks, command):
    rows.assign(note=np.where(rows.index % 7 | (rows.index < 9000), "x", "two\nlines")).to_csv(
        "n.csv", index=False
    )
    assert cli(command, "--threads 2") == cli(command, "--threads 1")
    assert forks == [1]


@needs_workers
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda lines: lines.insert(15_000, "1,oops,p,up"), "line 15001, column 'b'"),
        (lambda lines: lines.insert(15_000, "1,2"), "line 15001: the row has 2 fields"),
        (lambda lines: lines.insert(15_000, '1,2,"p,up'), "line 15001"),
    ],
)
def test_a_worker_names_the_line_at_fault(cli, rows, forks, change, message):
    change(lines := rows.to_csv(index=False).splitlines())
    write("n.csv", "\n".join(lines))
    assert message in cli("predict model.npz n.csv -o out.csv --threads 2", code=1).err
    assert (forks, Path("out.csv").exists()) == ([1], False)


def test_totals_are_found_across_blocks_and_among_small_files(cli, rows, forks):
    for name, part in (("n.csv", rows), ("small.csv", rows[:30])):
        write(name, part.to_csv(index=False) + f"{part.a.sum():.3f},{part.b.sum():.3f},,")
    assert (
        "n.csv, line 20002: this row holds the totals" in cli("predict model.npz n.csv", code=1).err
    )
    rows[:40].to_csv("fine.csv", index=False)
    for command in ("predict model.npz", "fit -t y"):
        assert "small.csv, line 32" in cli(command, "fine.csv small.csv fine.csv", code=1).err


def children(job):
    return [
        int(one)
        for path in Path(f"/proc/{job.pid}/task").glob("*/children")
        for one in path.read_text().split()
    ]


def is_running(process):
    status = Path(f"/proc/{process}/status")
    try:
        return "zombie" not in status.read_text()
    except OSError:
        return False


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@needs_workers
@pytest.mark.parametrize(
    ("victim", "number", "code"),
    [("worker", signal.SIGKILL, 0), ("group", signal.SIGTERM, 143), ("parent", signal.SIGKILL, -9)],
)
def test_no_worker_outlives_the_job_and_a_lost_one_costs_no_row(cli, rows, victim, number, code):
    header, body = rows.to_csv(index=False).encode().split(b"\n", 1)
    command = [*PROGRAM, "predict", "model.npz", "-o", "out.csv", "--threads", "2"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
    ) as job:
        job.stdin.write(header + b"\n" + body * 3)
        job.stdin.flush()
        until(lambda: len(children(job)) == 2)
        started = children(job)
        os.kill({"worker": started[0], "group": -job.pid, "parent": job.pid}[victim], number)
        assert job.communicate(None if code else body * 3, 60)[1] == b""
    assert job.returncode == code
    until(lambda: not any(map(is_running, started)))
    if victim == "worker":
        expected = cli(
            "predict model.npz", write("n.csv", header + b"\n" + body * 6), "--threads 1"
        ).out
        assert Path("out.csv").read_text() == expected
    elif victim == "group":
        assert files_here() == ["model.npz", "t.csv"]


@pytest.mark.parametrize("title", [b"", b"A title\n\n"])
def test_each_row_on_a_slow_pipe_is_answered_before_the_next_is_sent(cli, rows, title):
    lines = rows[:12].to_csv(index=False).encode().splitlines(keepends=True)
    expected = cli("predict model.npz", write("n.csv", b"".join(lines))).out.splitlines()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*PROGRAM, "predict", "model.npz"], **pipes) as job:
        for part in (title, lines[0]):
            job.stdin.write(part)
            time.sleep(0.4)
        answers = b""
        for count, line in enumerate(lines[1:], 2):
            job.stdin.write(line[:4])
            time.sleep(0.01)
            job.stdin.write(line[4:])
            while answers.count(b"\n") < count:
                assert select.select([job.stdout], [], [], 30)[0]
                answers += job.stdout.read(4096) or pytest.fail("the job ended")
        job.stdin.close()
    assert (job.returncode, answers.decode().splitlines()) == (0, expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_many_small_files_are_read_as_one_and_named_one_by_one(cli, rows, suffix):
    def save(frame, name):
        getattr(frame, f"to_{suffix}")(f"{name}.{suffix}", index=False)
        return f"{name}.{suffix}"

    rows = rows[:600].assign(id=np.arange(600) % 20 + 100)  # each file numbers its rows afresh
    names = [save(rows[start : start + 20], f"part{start}") for start in range(0, 600, 20)]
    whole = cli("predict model.npz --proba --keep-all", save(rows, "whole")).out
    assert cli("predict model.npz --proba --keep-all", names).out == whole
    assert cli("fit -t y --json -o other.npz", names).json["ids"] == ["id"]
    save(rows[40:60].assign(b=np.where(np.arange(20) == 3, np.inf, 1.0)), "part40")
    where = f"part40.{suffix}, {'line 5' if suffix == 'csv' else 'row 4'}, column 'b'"
    assert where in cli("predict model.npz", names, code=1).err
    assert where in cli("fit -t y", names, code=1).err


@pytest.mark.parametrize(("different", "is_feature"), [(20_000, False), (3000, True)])
def test_free_text_is_counted_and_not_kept(cli, rows, monkeypatch, different, is_feature):
    rows.assign(note=[f"note number {row % different}" for row in rows.index]).to_csv(
        "t.csv", index=False
    )
    held, real = [], build._number_matrix
    monkeypatch.setattr(
        build,
        "_number_matrix",
        lambda schema, table, *rest: (
            held.extend(table.batches[0].frame) or real(schema, table, *rest)
        ),
    )
    names = [one["name"] for one in cli("fit t.csv -t y --json").json["features"]]
    assert ("note" in names, "note" in held) == (is_feature, is_feature)


@pytest.mark.parametrize(
    ("group", "files", "cores"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "max 100000"}, None),
        (
            "3:cpu,cpuacct:/gone",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            1,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_a_containers_quota(tmp_path, group, files, cores):
    for name, text in (
        {f"sys/fs/cgroup/{name}": files[name] for name in files} | {"proc/self/cgroup": group}
    ).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text + "\n")
    assert cpu_quota(tmp_path) == cores
