"""Flags and configs."""

import re
import subprocess
import sys

import pytest
from conftest import SAMPLES, write

import knncli
from knncli import limits

IRIS = SAMPLES / "iris-train.csv"


def test_flags_beat_the_config_whose_values_are_text(cli):
    write("t.csv", 'no,010,"a,b",x / p,1,2,3 / q,4,5,6')
    write(
        "c.yaml",
        'target: no / features: [010, "a,b"] / k: 2 / p: 5e-1 / '
        "class-weight: balanced / json: yes / scale:",
    )
    report = cli("fit t.csv -c c.yaml -k 1").json
    assert [one["name"] for one in report["features"]] == ["010", "a,b"]
    assert (
        report["settings"].items()
        >= {"k": 1, "metric": "minkowski", "p": 0.5, "class_weight": "balanced"}.items()
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("metirc: cosine", "Did you mean 'metric'"),
        ("metric: cosin", "Did you mean 'cosine'"),
        ("k: 1 / k: 2", "line 2: 'k' is given twice"),
        ("features: &a [*a]", "single value"),
        ("target: [a, b]", "one value"),
        ("tune: maybe", "'true'"),
        ("- k", "option: value"),
        ("k: [1", "not valid YAML"),
        ("k: " + "[" * 5000, "nests too deeply"),
        ("#" * (limits.CONFIG_BYTES + 1), "larger than the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_configs(cli, config, message):
    assert message in cli("fit -c", write("c.yaml", config), IRIS, code=2).err


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit", "--target"),
        ("fit -t species -k 0", "from 1 up"),
        ("fit -t species -k 1,3", "use cv or --tune"),
        ("fit -t species -p nan", "finite"),
        ("fit -t species --scael none", "--scale"),
        ("fit -t species --weights distanse", "Did you mean 'distance'"),
        ("fit -t species --encoding rot13", "text encoding"),
        ("fit -t species --date-format %Q", "--date-format"),
        ("fit -t species --task regression --class-weight balanced", "classification"),
        ("fit -t species -c absent.yaml", "Cannot read the config"),
        ("cv -t species -k 1..999999999", "at most 5,000"),
        ("cv -t species --folds 3 --holdout 0.2", "not both"),
        ("cv -t species --select rmse", "--select"),
        ("fti", "fit"),
    ],
)
def test_bad_usage(cli, command, message):
    assert message in cli(command, IRIS, code=2).err


def test_quiet(cli):
    assert cli("fit -t y -k 1 --quiet", write("t.csv", "x,y / 1,a / 2,a")) == (0, "", "")


@pytest.mark.parametrize("arguments", ["--version", "--help", "predict -h"])
def test_help_and_version_load_neither_numpy_nor_pandas(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "knncli", *arguments.split()],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0
    assert ("Example" if "h" in arguments else knncli.__version__) in done.stdout
    assert not {"numpy", "pandas"} & set(done.stderr.split())


@pytest.mark.parametrize(
    ("command", "usage"),
    [("", "COMMAND"), ("fit", "[OPTIONS] DATA... "), ("predict", "[OPTIONS] MODEL [DATA...] ")],
)
def test_help_shows_no_python_types(cli, command, usage):
    shown = cli(command, "--help").out
    assert usage in shown
    assert not re.search(r"<(bool|list|str)|BOOLEAN|TEXT ", shown)
