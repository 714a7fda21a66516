"""Reports and pictures, and users' text in them."""

import html
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from conftest import PROGRAM, SAMPLES, files_here, process, write
from markdown_it import MarkdownIt

LABELS = ["[/x]", "_$a_b$", "\x1b[31mred", "long " * 30 + "end"]


@pytest.fixture
def awkward(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size [cm]": rng.normal(size=80),
            "$x$": rng.choice([":smile:", "b"], 80),
            "y": LABELS * 20,
        }
    )
    frame.to_csv("t.csv", index=False)
    cli("fit t.csv -t y")


def on_a_terminal(command):
    controller, terminal = pty.openpty()
    environment = os.environ | {"COLUMNS": "80", "TERM": "xterm"}
    environment.pop("NO_COLOR", None)
    with subprocess.Popen(
        [*PROGRAM, *command.split()], stdout=terminal, stderr=terminal, env=environment
    ):
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while data := os.read(controller, 4096):
                shown += data
    os.close(controller)
    return shown.decode()


@pytest.mark.usefixtures("awkward")
@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("inspect model.npz", "size [cm]"),
        ("evaluate model.npz t.csv", "y predicted"),
        ("cv t.csv -t y", "y cross-validated"),
    ],
)
def test_text_is_shown_as_written_and_whole(cli, command, name):
    shown = cli(command).out
    assert "\x1b" not in shown
    assert all(label.replace("\x1b", "\\x1b") in shown for label in LABELS)
    assert name in shown


@pytest.mark.usefixtures("awkward")
def test_a_terminal_gets_colour_and_progress_but_no_escape_from_the_data():
    shown = on_a_terminal("evaluate model.npz t.csv")
    assert "\x1b[1m" in shown
    assert "Scored 80 rows" in shown
    assert "Commonest confusions" in shown
    assert "\x1b[31mred" not in shown + on_a_terminal("predict model.npz t.csv --proba")


def test_an_ascii_locale(cli):
    Path("t.csv").write_text("größe,y\n1,é\n2,日本\n", encoding="utf-8")
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert b"gr\\xf6\\xdfe" in process("fit t.csv -t y -k 1", env=environment).stdout
    assert (
        process("predict model.npz t.csv", env=environment).stdout.decode()
        == "prediction\né\n日本\n"
    )


def test_the_cv_report_ranks_and_sketches(cli):
    shown = cli("cv -t species -k 1..9 --weights uniform,distance", SAMPLES / "iris-train.csv").out
    assert all(
        part in shown
        for part in (
            "18 settings",
            "best",
            "within 1 SE",
            "k from 1 to 9",
            "95% interval",
            "baseline",
        )
    )


@pytest.mark.usefixtures("awkward")
@pytest.mark.parametrize(
    ("command", "texts"),
    [
        (
            "plot model.npz t.csv -o",
            ["_$a_b$", "[/x]", "principal component 1", "full space", "wrong ("],
        ),
        ("plot model.npz --columns=$x$,size_[cm] -o", [">$x$<", ":smile:", "size [cm]"]),
        ("evaluate model.npz t.csv --plot", ["_$a_b$", "predicted"]),
        ("cv t.csv -t y -k 1..5 --metric euclidean,manhattan --plot", ["manhattan", "best: k="]),
    ],
)
def test_pictures_draw_labels_as_written(cli, command, texts):
    cli([word.replace("_", " ") for word in command.split()], "p.svg")
    drawn = Path("p.svg").read_text()
    assert [text for text in texts if text not in drawn] == []


def test_a_notebooks_backend_and_missing_glyphs(cli):
    cli("fit -t y -k 1", write("t.csv", "a,b,y / 1,2,猫 / 8,9,犬"))
    done = process("plot model.npz", env=os.environ | {"MPLBACKEND": "module://absent.inline"})
    assert (done.returncode, b"The font lacks" in done.stderr) == (0, True)
    done = process("plot model.npz -o p.svg", env=os.environ | {"MPLBACKEND": "inline"})
    assert (done.returncode, done.stderr) == (0, b"")


def test_pictures_of_regression_in_every_format(cli):
    cli("fit -t progression --task regression", data := SAMPLES / "diabetes.csv")
    cli("plot model.npz -o p.png", data)
    cli("evaluate model.npz --plot p.pdf", data)
    assert (Path("p.png").read_bytes()[1:4], Path("p.pdf").read_bytes()[1:4]) == (b"PNG", b"PDF")
    assert ".png, .svg or .pdf" in cli("plot model.npz -o p.gif", code=2).err
    assert "Did you mean 'bmi'" in cli("plot model.npz --columns bmj,age", code=2).err


@pytest.mark.parametrize(
    ("module", "command", "extra"),
    [
        ("matplotlib", "plot model.npz", "[plot]"),
        ("distributed", "predict model.npz new.csv --scheduler 127.0.0.1:1", "[cluster]"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(cli, penguins, monkeypatch, module, command, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"pip install '.{extra}'" in cli(command, code=1).err
    assert files_here() == ["model.npz", "new.csv"]


HOSTILE = [
    "<script>alert(1)</script>",
    "a|b`c*d* [x](http://example.invalid) ![y](z)",
    "@someone #12 www.example.invalid :smile: &amp;",
    "]]>\x01\ufffe\n# heading",
]


@pytest.mark.parametrize(
    "command",
    [
        "audit t.csv -t y",
        "audit n.csv --against model.npz",
        "evaluate model.npz t.csv",
        "cv t.csv -t y",
        "predict model.npz n.csv -o out.csv",
    ],
)
def test_report_files_are_written_after_a_failed_gate_and_keep_text_as_text(cli, command):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": rng.normal(size=80), "<i>": HOSTILE * 20, "y": rng.choice(HOSTILE, 80)}
    )
    frame.to_csv("t.csv", index=False)
    frame.assign(x=0, **{"<i>": frame["<i>"] + "!"}).to_csv("n.csv", index=False)
    pd.concat([frame, frame[:4]]).to_csv("t.csv", index=False)
    cli("fit t.csv -t y")
    reports = "--report r.md --report r.html --report r.xml"
    cli(command, reports, "--min rows=1 --max rows=3", code=3)

    cases = ElementTree.parse("r.xml").findall(".//testcase")
    assert [len(case.findall("failure")) for case in cases] == [0, 1]
    rendered = MarkdownIt("commonmark").enable("table").render(Path("r.md").read_text())
    allowed = {"h2", "h3", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    page = {"html", "meta", "style", "title", "h1", "div", "span", "img"}
    for text, tags in ((rendered, allowed), (Path("r.html").read_text(), allowed | page)):
        assert set(re.findall(r"<(\w+)", text)) <= tags
        words = html.unescape(text).replace("\u200b", "")
        assert "1 of 2 gates failed" in words
        assert all(one in words for one in HOSTILE[:3])
    assert not re.search(r"@\w|(?<!&)#12|://|www\.|:smile:", Path("r.md").read_text())
    assert re.findall(r'src="(\w+)', Path("r.html").read_text()) == ["data"]


@pytest.mark.parametrize(
    "command", ["predict model.npz", "evaluate model.npz", "audit --against model.npz"]
)
def test_reports_on_no_rows_and_bad_report_names(cli, penguins, command):
    write("e.csv", penguins.read_text().splitlines()[0])
    cli(command, "e.csv --report r.html --report r.md")
    assert "The input has no rows." in Path("r.md").read_text()
    assert ".md, .html or .xml" in cli(command, "e.csv --report r.pdf", code=2).err
    assert "Cannot write" in cli(command, "e.csv --report no/r.md", code=1).err
