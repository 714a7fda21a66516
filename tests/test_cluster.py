"""predict and evaluate on a real cluster of two workers, on loopback."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from conftest import PROGRAM, files_here, process, write
from distributed import Client, LocalCluster

import knncli
from knncli.core.selection import training
from knncli.execution import cluster


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    os.chdir(tmp_path_factory.mktemp("workers"))
    with LocalCluster(**options) as local, Client(local) as client:
        yield client


@pytest.fixture
def scheduler(cli, client):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(300_000, 2)).round(3), columns=["a", "b"])
    frame["y"] = np.where(frame.a + rng.normal(size=len(frame)) > 0, "up", "down")
    frame[:2000].to_csv("t.csv", index=False)
    frame.to_csv("n.csv", index=False, sep=";", decimal=",")
    frame.to_parquet("n.parquet", row_group_size=50_000)
    cli("fit t.csv -t y")
    client.wait_for_workers(2, timeout=60)
    return f"--scheduler {client.scheduler.address}"


@pytest.mark.parametrize(
    "command",
    [
        "predict model.npz n.csv --proba --keep a",
        "predict model.npz n.parquet --neighbors --novelty --format parquet",
        "evaluate model.npz n.parquet --json",
        "predict model.npz n.parquet --coverage 0.9 --threshold up=0.3",
        "evaluate model.npz n.parquet --json --coverage 0.9 --versus model.npz",
    ],
)
def test_the_bytes_equal_a_local_runs(scheduler, command):
    local, remote = process(command), process(f"{command} {scheduler}")
    assert (remote.returncode, remote.stderr) == (0, local.stderr)
    assert remote.stdout == local.stdout


def test_an_embedding_gives_the_same_bytes(cli, scheduler, monkeypatch):
    monkeypatch.setattr(training, "MOST_STEPS", 100)
    frame = pd.read_csv("t.csv")[:400]
    frame.assign(y=np.sin(3 * frame.a + 3 * frame.b) > 0, noise=np.arange(400) % 37).to_csv(
        "t.csv", index=False
    )
    assert cli("fit t.csv -t y --tune --json").json["learned"] == "embedding"
    pd.read_parquet("n.parquet")[:20_000].assign(noise=3).to_csv("n.csv", index=False)
    command = "predict model.npz n.csv --proba"
    assert process(f"{command} {scheduler}").stdout.decode() == cli(command, "--threads 1").out


def test_a_worker_killed_midway_changes_nothing(client, scheduler):
    data = Path("n.csv").read_bytes()
    command = [*PROGRAM, *f"predict model.npz --proba -o out.csv {scheduler}".split()]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as job:
        job.stdin.write(data[:2_000_000])
        job.stdin.flush()
        deadline = time.monotonic() + 60
        while not (
            holders := [
                held for key, held in client.who_has().items() if "Shipment" in key and held
            ]
        ):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        os.kill(client.run(os.getpid)[holders[0][0]], signal.SIGKILL)
        job.communicate(data[2_000_000:], timeout=100)
    assert job.returncode == 0
    assert Path("out.csv").read_bytes() == process("predict model.npz n.csv --proba").stdout


def test_a_bad_row_on_a_worker_is_the_same_error(scheduler):
    command = f"predict model.npz {write('bad.csv', 'a,b / 1,2 / x,3')} -o out.csv"
    assert process(f"{command} {scheduler}").stderr == process(command).stderr
    assert "out.csv" not in files_here()


def test_a_worker_with_another_version_is_refused(client, scheduler):
    def pretend(version):
        __import__("knncli").__version__ = version

    client.run(pretend, "0.0.1", workers=list(client.nthreads())[:1])
    done = process(f"predict model.npz n.csv -o out.csv {scheduler}")
    client.run(pretend, knncli.__version__)
    assert (done.returncode, b"version '0.0.1'" in done.stderr) == (1, True)
    assert "out.csv" not in files_here()


def test_another_python_is_refused_before_any_function_is_sent(cli, scheduler, monkeypatch):
    monkeypatch.setattr(cluster, "sys", SimpleNamespace(version_info=(3, 99, 0)))
    monkeypatch.setattr(Client, "run", lambda *_, **__: pytest.fail("a function was sent"))
    assert "this is Python 3.99" in cli("predict model.npz n.csv", scheduler, code=1).err


def test_a_scheduler_lost_midway(penguins):
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as own:
        command = [
            *PROGRAM,
            "predict",
            "model.npz",
            "-o",
            "out.csv",
            "--scheduler",
            own.scheduler_address,
        ]
        job = subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        header, rows = penguins.read_bytes().split(b"\n", 1)
        job.stdin.write(header + b"\n" + rows * 200)
        job.stdin.flush()  # returns once the job is connected and reading
    _, errors = job.communicate(rows * 200, timeout=100)
    assert (job.returncode, errors.count(b"\n")) == (1, 1)
    assert errors.startswith(b"Error: The cluster at")
    assert "out.csv" not in files_here()


def test_no_scheduler(penguins):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))  # bound but not listening, so it refuses
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        done = process(f"predict model.npz new.csv -o out.csv --scheduler {address}")
    assert (done.returncode, done.stderr.decode()) == (
        1,
        f"Error: No Dask scheduler answers at {address}.\n",
    )
    assert files_here() == ["model.npz", "new.csv"]
