import json
import os
import subprocess
import sys
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import pytest

from knncli.cli.main import run
from knncli.core.search.index import Index

ROOT = Path(__file__).parent.parent
SAMPLES = ROOT / "sample_data"
PUBLIC = Path(os.environ.get("KNNCLI_DATA", ROOT.parent / "shared" / "data"))
PUBLIC_TABLES = sorted(PUBLIC.glob("tables/*.gz")) or [PUBLIC / "tables/absent.csv.gz"]
PROGRAM = [sys.executable, "-m", "knncli"]
# Once the folder is named, a test that needs it fails rather than skips.
needs_public_data = pytest.mark.skipif(
    "KNNCLI_DATA" not in os.environ and not PUBLIC.is_dir(), reason="KNNCLI_DATA is not set"
)


class Done(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=lambda name: pytest.fail(f"{name} in JSON"))

    @property
    def table(self):
        return pd.read_csv(StringIO(self.out), dtype=str, keep_default_na=False)


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capfd):
    """Run a command line in this process. Strings are split at spaces; paths and lists are not."""

    def call(*parts, code=0):
        words = []
        for part in parts:
            words += (
                part.split()
                if isinstance(part, str)
                else part
                if isinstance(part, list)
                else [str(part)]
            )
        done = Done(run(words), *capfd.readouterr())
        assert code in (None, done.code), done.err
        if done.code in (1, 2):
            assert done.err.startswith("Error: ")
            assert done.err.count("\n") == 1
        return done

    return call


@pytest.fixture
def searched(monkeypatch):
    """How many queries each search was given."""
    sizes, usual = [], Index.search_each

    def search_each(index, queries, *rest):
        sizes.append(len(queries))
        return usual(index, queries, *rest)

    monkeypatch.setattr(Index, "search_each", search_each)
    return sizes


def write(name, text):
    """' / ' separates lines."""
    Path(name).write_bytes(
        text if isinstance(text, bytes) else text.replace(" / ", "\n").encode() + b"\n"
    )
    return Path(name)


def process(command, **options):
    """Run a command line as a process of its own."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 120} | options
    return subprocess.run([*PROGRAM, *command.split()], **options)


def files_here():
    return sorted(path.name for path in Path().iterdir())


@pytest.fixture
def predictions(cli):
    """Fit on one table, whose target is y, and return the scored rows of another."""

    def call(train, new, fit="-k 1", predict="--proba"):
        cli("fit", write("train.csv", train), "-t y", fit)
        return cli("predict model.npz", write("new.csv", new), predict).table

    return call


@pytest.fixture
def penguins(cli):
    """Leaves model.npz and new.csv in the scratch folder."""
    cli("fit", SAMPLES / "penguins-train.csv", "-t species")
    return write("new.csv", (SAMPLES / "penguins-test.csv").read_bytes())
