"""The docs, configs, sample data and packaging work as they say."""

import os
import re
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from command_reference import reference
from conftest import ROOT, SAMPLES

from knncli import limits

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def shell(script, programs=Path(sys.executable).parent):
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def _project_files(_in_scratch_folder):
    for name in ("sample_data", "configs"):
        shutil.copytree(ROOT / name, name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "sh")], ids=lambda page: page.name
)
def test_examples_run(page):
    """Blocks marked `sh`, `cron` and `python` run; `console` ones need the outside world."""
    shown = shell("".join(blocks(page, "sh")))
    for report in blocks(page, "text"):
        assert report in shown
    for entry in blocks(page, "cron"):
        command = entry.splitlines()[-1].split(maxsplit=5)[5]
        assert shell(command.replace("/srv/scoring", str(Path.cwd())) + " 2>&1") == ""
    for script in blocks(page, "python"):
        subprocess.run([sys.executable, "-c", script], check=True)


CONFIG_EFFECTS = {
    "diabetes-cv.yaml": ["60 settings", "passed  rmse is"],
    "penguins-audit.yaml": ["passed  rows is 258", "passed  label_issues", "passed  missing"],
    "penguins-fit.yaml": ["k=7, euclidean, distance weights", "in --ignore", "from --id"],
}


@pytest.mark.parametrize("config", sorted((ROOT / "configs").iterdir()), ids=lambda path: path.name)
def test_each_config_takes_effect_by_the_command_in_its_first_line(config):
    shown = shell(config.read_text().splitlines()[0].lstrip("# "))
    assert [effect for effect in CONFIG_EFFECTS[config.name] if effect not in shown] == []


def test_the_demo_uses_all_the_sample_data():
    recipe = (ROOT / "Makefile").read_text().split("\ndemo:")[1].split("\n\n")[0].split("\n", 1)[1]
    assert "Confusion matrix" in shell(recipe.replace("$(BIN)/", ""))
    assert [path.name for path in SAMPLES.glob("*.csv") if path.name not in recipe] == []


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make docs`"


def test_links_and_limits_are_current():
    for page in PAGES:
        links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
        assert [link for link in links if not (page.parent / link).exists()] == []
    stated = (ROOT / "docs/input.md").read_text()
    sizes = [
        value for name, value in vars(limits).items() if name.isupper() and isinstance(value, int)
    ]
    assert [size for size in sizes if f"{size:,}" not in stated] == []


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(origin):
    Path("source").mkdir()
    shutil.copytree(ROOT / "knncli", "source/knncli", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    if origin == "wheel":
        shell("python -m build --no-isolation --outdir dist source")
        package = next(Path("dist").glob("*.whl"))
    else:
        shell(
            "cd source; git init -q; git add .; git -c user.name=test -c "
            "user.email=test@example.invalid commit -qm test"
        )
        package = f"git+file://{Path('source').resolve()}"

    # Dependencies are borrowed, to spare a download. An editable knncli does not come along.
    venv.create("env")
    next(Path("env").glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        site.getsitepackages()[0]
    )
    programs = Path("env/bin").resolve()
    shell(
        f"python -m pip install -q --no-deps --no-build-isolation --ignore-installed {package}",
        programs,
    )
    assert str(programs.parent) in shell(
        "python -c 'import knncli; print(knncli.__file__)'", programs
    )
    job = (
        "knncli fit sample_data/iris-train.csv -t species; knncli evaluate "
        "model.npz sample_data/iris-test.csv"
    )
    assert "100.00%" in shell(job, programs)
