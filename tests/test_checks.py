"""Faults planted in a table or a feed, and what must be left alone."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import PUBLIC_TABLES, needs_public_data, write

from knncli.core.diagnostics.bad_cells import find_bad_cells
from knncli.core.diagnostics.swaps import find_swaps
from knncli.files.csv import reader as delimited


def people(size=800, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({
        "customer_id": [f"c{seed}-{n}" for n in range(size)],
        "age": rng.integers(18, 80, size),
        "height": rng.normal(170, 9, size),
        "income": rng.lognormal(10, 1, size),
        "debt": rng.lognormal(8, 1, size) * (rng.random(size) < 0.2),
        "score": rng.normal(size=size),
        "plan": rng.choice(["basic", "plus", "pro"], size),
    })  # fmt: skip
    return frame.assign(y=np.where(frame.score + rng.normal(size=size) > 0, "yes", "no"))


@pytest.fixture
def audit(cli):
    def call(frame, options="-t y", code=0):
        frame.to_csv("t.csv", index=False)
        call.shown = cli("audit t.csv", options, code=code).out
        report = cli("audit t.csv --json -o findings.csv", options, code=code).json
        return report, pd.read_csv("findings.csv", dtype=str, keep_default_na=False)

    return call


def having(found, issue):
    return found.index[found.issues.str.split(";").map(lambda issues: issue in issues)].tolist()


def test_a_clean_table_has_none_of_these_faults(audit):
    report, _ = audit(people())
    names = ("bad_cells", "near_duplicates", "duplicate_ids", "target_leaks")
    assert ([report["metrics"][name] for name in names], report["leaks"]) == ([0] * 4, [])


@pytest.mark.parametrize(
    ("column", "count", "change"),
    [
        ("age", 1, lambda _: 9999),
        ("age", 200, lambda _: 999),
        ("age", 3, lambda _: -1),
        ("age", 1, lambda _: 340),
        ("income", 5, lambda _: -999),
        ("debt", 5, lambda _: 9999999),
        ("height", 8, lambda values: values * 60),
        ("height", 8, lambda values: values / 100),
        ("score", 1, lambda _: 1e149),
    ],
)
def test_bad_cells_are_found_with_their_column(audit, column, count, change):
    frame = people()
    frame.loc[: count - 1, column] = change(frame[column][:count])
    _, found = audit(frame)
    assert having(found, "bad_cell") == list(range(count))
    assert set(found.column[:count]) == {column}
    assert "the others are" in audit.shown


def test_a_sentinel_date_and_two_bad_cells_in_a_row(audit):
    frame = people().assign(born=pd.date_range("1990-01-01", periods=800, freq="5D").astype(str))
    frame.loc[4, ["born", "age"]] = "9999-12-31", 999
    _, found = audit(frame)
    assert (having(found, "bad_cell"), found.column[4]) == ([4], "age;born")


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.lognormal(0, 2, 2000),
        lambda rng: rng.pareto(1.2, 2000),
        lambda rng: rng.exponential(1, 2000),
        lambda rng: rng.poisson(0.1, 2000),
        lambda rng: rng.integers(-1, 30, 2000),
        lambda rng: rng.normal(size=2000) + 100 * (rng.random(2000) < 0.3),
    ],
)
def test_a_columns_own_tail_is_not_bad(draw):
    columns = {seed: draw(np.random.default_rng(seed)) for seed in range(20)}
    assert len(find_bad_cells(columns, 2000).rows) <= 2


def test_near_duplicates_and_repeated_ids(audit):
    frame = people()
    copies = frame[:4].assign(customer_id=["a", "b", "c", "d"])
    copies.loc[0, ["height", "income"]] = copies.loc[0, ["height", "income"]].astype(float).round(1)
    copies.loc[1, "plan"], copies.loc[2, "age"] = "other", 99
    frame.loc[[20, 30, 31], "customer_id"] = [frame.customer_id[10], None, None]
    report, found = audit(pd.concat([frame, copies]))
    assert having(found, "near_duplicate") == [800, 801, 802]
    assert (having(found, "duplicate"), having(found, "duplicate_id")) == ([803], [20])
    assert found.duplicate_of[[20, 800, 801, 802, 803]].tolist() == ["11", "1", "2", "3", "4"]
    assert report["metrics"]["near_duplicates"] == 3 / 804
    assert "like row 2, but plan other against" in audit.shown
    assert audit(frame, "-t y --id customer_id,height")[0]["metrics"]["duplicate_ids"] == 0


@pytest.mark.parametrize("width", [1, 2, 3])
def test_close_neighbours_in_a_dense_table_are_not_near_duplicates(audit, width):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(5000, width))).add_prefix("x")
    assert audit(frame, "")[0]["metrics"]["near_duplicates"] < 0.005


@pytest.mark.parametrize(
    ("task", "copy"),
    [
        ("classification", lambda frame: frame.y.map({"yes": "left", "no": "stayed"})),
        ("classification", lambda frame: (frame.y == "yes") * 100 + frame.age),
        ("classification", lambda frame: frame.height.where(frame.y == "yes")),
        ("classification", lambda frame: (frame.y == "yes") ^ (frame.index % 100 == 0)),
        ("regression", lambda frame: np.exp(frame.y / 10)),
        ("regression", lambda frame: frame.y > 175),
        ("regression", lambda frame: pd.qcut(frame.y, 5).astype(str)),
    ],
)
def test_a_copy_of_the_target_is_named_by_audit_fit_and_cv(cli, audit, task, copy):
    frame = people()
    if task == "regression":
        frame["y"] = frame.pop("height")
    options = f"-t y --task {task}"
    report, _ = audit(frame.assign(extra=copy(frame)), f"{options} --max target_leaks=0", code=3)
    assert (report["leaks"], report["metrics"]["target_leaks"]) == (["extra"], 1)
    for command in ("fit", "cv"):
        assert "Possible target leak: 'extra'" in cli(command, "t.csv", options).err
        assert cli(command, "t.csv --ignore extra", options).err == ""


@needs_public_data
@pytest.mark.parametrize("path", PUBLIC_TABLES, ids=lambda path: path.name)
def test_real_tables_have_no_leak_and_a_random_split_no_drift(cli, path):
    frame = pd.read_csv(path, engine="pyarrow").sample(frac=1, random_state=1)[:6000]
    frame[500:].to_parquet("t.parquet", index=False)
    frame[:500].to_parquet("n.parquet", index=False)
    texts = frame.iloc[:, :-1].select_dtypes(exclude="number").columns
    target = "-t target --task regression" if "target" in frame else "-t label"
    assert (
        "leak" not in cli("fit t.parquet", target, [f"--categorical={name}" for name in texts]).err
    )
    assert "drift" not in cli("predict model.npz n.parquet --max drift=0.1 --max stuck=0").err


@pytest.mark.parametrize("options", ["", "--scale rank --metric manhattan -k 1"])
@pytest.mark.parametrize("rounded", ["training", "new"])
@pytest.mark.parametrize(
    "change",
    [lambda frame: frame.round(1), lambda frame: frame.astype({"height": "f4", "score": "f4"})],
)
def test_overlap_survives_rounding(cli, change, rounded, options):
    train, fresh = people(), people(300, 1)
    new = pd.concat([fresh, train[:100]])
    (change(train) if rounded == "training" else train).to_parquet("t.parquet", index=False)
    cli("fit t.parquet -t y", options)
    for rows, leakage in ((new, 0.25), (fresh, 0)):
        (change(rows) if rounded == "new" else rows).to_parquet("n.parquet", index=False)
        report = cli("audit n.parquet --against model.npz --json").json
        assert report["metrics"]["leakage"] == pytest.approx(leakage, abs=0.015)
        assert ("Possible leakage" in cli("evaluate model.npz n.parquet").err) == bool(leakage)


def dated(frame, start):
    return frame.assign(day=pd.Timestamp(start) + pd.to_timedelta(frame.index % 200, "D"))


@pytest.mark.parametrize(
    ("change", "column", "sign"),
    [
        (lambda new: new, None, None),
        (lambda new: new.assign(age=0), "age", "stuck"),
        (lambda new: new.assign(debt=0), "debt", "stuck"),
        (lambda new: new.assign(plan="pro"), "plan", "stuck"),
        (lambda new: new.assign(income=new.income / 10), "income", "drifted"),
        (lambda new: new.assign(debt=new.debt / 100), "debt", "drifted"),
        (lambda new: new.assign(income=new.debt, debt=new.income), "income", "drifted"),
        (lambda new: dated(new, "2023-08-01"), "day", "drifted"),
    ],
)
def test_predict_notices_a_broken_feed(cli, change, column, sign):
    dated(people(3000), "2024-01-01").to_csv("t.csv", index=False)
    change(dated(people(500, 1), "2024-07-20")).to_csv("n.csv", index=False)
    cli("fit t.csv -t y")
    job = "predict model.npz n.csv -o out.csv --max drift=0.1 --max stuck=0"
    done = cli(job, code=3 if column else 0)
    assert Path("out.csv").exists() == (column is None)
    if column:
        assert any(f"'{column}'" in line and sign in line for line in done.err.splitlines())
        cli(job, f"--ignore {column},debt")
        cli(f"audit n.csv --against model.npz --max drift=0.1 --ignore {column},debt")
    else:
        assert done.err == ""


def test_a_swap_of_columns_with_the_same_values_fails_the_drift_gate(cli, monkeypatch):
    rng = np.random.default_rng(0)
    a, b, noise, idle = rng.normal(size=(4, 3000))
    frame = pd.DataFrame({"a": a, "b": b, "c": 50 + a + noise, "idle": idle, "y": a > b}).round(4)
    frame[:1500].to_csv("t.csv", index=False)
    cli("fit t.csv -t y")
    monkeypatch.setattr("knncli.files.csv.reader.BLOCK_BYTES", 1 << 12)
    job, new = "predict model.npz n.csv -o out.csv --max drift=0.1", frame[1500:]
    new.to_csv("n.csv", index=False)
    assert cli(job).err == ""
    new.assign(a=new.b, b=new.a).to_csv("n.csv", index=False)
    for command in (job, "audit n.csv --against model.npz --max drift=0.1"):
        assert "Columns 'a' and 'b' seem to have changed places" in cli(command, code=3).err
    cli(job, "--ignore a,b")
    new.assign(c=100 - new.c).to_csv("n.csv", index=False)  # other correlations, but no swap
    assert "changed places" not in cli(job, code=None).err


@pytest.mark.parametrize("seed", range(40))
def test_amounts_that_share_a_long_tailed_scale_do_not_seem_swapped(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(2500, 1)) @ rng.normal(size=(1, 30)) + rng.normal(size=(2500, 30)) / 2
    rows *= np.exp(1.5 * rng.normal(size=(2500, 1)))
    assert find_swaps(rows[:2000], rows[2000:]) == {}
    assert find_swaps(rows[:2000], rows[2000:2025].repeat(20, axis=0)) == {}


def test_float32_is_no_drift_and_close_values_are_not_stuck(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"rate": rng.choice([0.1, 0.2, 0.7], 600), "y": rng.integers(2, size=600)})
    frame.assign(size=rng.uniform(1e9, 2e9, 600)).to_csv("t.csv", index=False)
    cli("fit t.csv -t y")
    new = frame.astype({"rate": "float32"}).assign(size=1.5e9 + rng.integers(9, size=600))
    new.to_parquet("n.parquet")
    cli("predict model.npz n.parquet --max drift=0 --ignore size")
    cli("predict model.npz n.parquet --max stuck=0")


def test_streamed_drift_is_the_kolmogorov_smirnov_statistic(cli, monkeypatch):
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=3000), rng.normal(0.5, size=2000)
    pd.DataFrame({"x": old, "y": "a"}).to_csv("t.csv", index=False)
    pd.DataFrame({"x": new}).to_csv("n.csv", index=False)
    cli("fit t.csv -t y")
    gap = max(abs(np.mean(old <= value) - np.mean(new <= value)) for value in [*old, *new])
    report = cli("audit n.csv --against model.npz --json").json
    assert report["columns"][0]["gap"] == pytest.approx(gap, abs=0.003)
    monkeypatch.setattr(delimited, "HEAD_BYTES", 512)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 4096)
    drift = report["metrics"]["drift"]
    cli(f"predict model.npz n.csv --min drift={drift} --max drift={drift}")
    assert "Did you mean 'x'" in cli("predict model.npz n.csv --ignore xx", code=2).err


NAMES = "bad_cells label_issues duplicates near_duplicates conflicts duplicate_ids outliers missing"
STRICT = "-t y --baseline accepted.csv " + " ".join(f"--max {name}=0" for name in NAMES.split())


@pytest.fixture
def accepted(audit):
    frame = people().astype({"age": float})
    frame.loc[[1, 2, 3], "age"] = 9999, np.nan, 400
    frame = pd.concat([frame, frame[5:8], frame[8:9].assign(y="maybe")], ignore_index=True)
    assert audit(frame)[0]["metrics"]["bad_cells"] > 0
    Path("findings.csv").rename("accepted.csv")
    return frame


def test_a_baseline_accepts_rows_wherever_they_move(cli, audit, accepted):
    moved = accepted.sample(frac=0.7, random_state=0).iloc[:, ::-1]
    report, found = audit(moved.assign(height=np.nextafter(moved.height, 0)), STRICT)
    assert (report["new_rows"], set(found.issues)) == (0, {""})
    assert found.accepted.str.contains("bad_cell").any()
    moved.to_parquet("t.parquet")
    assert cli("audit t.parquet --json", STRICT).json["new_rows"] == 0


@pytest.mark.parametrize(
    ("new", "issue"),
    [
        (lambda frame: people(1, 5).assign(age=9999), "bad_cell"),
        (lambda frame: frame[50:51].assign(customer_id="new"), "duplicate"),
        (lambda frame: frame[5:6], "duplicate"),
        (lambda frame: people(1, 5).assign(customer_id=frame.customer_id[9]), "duplicate_id"),
    ],
)
def test_one_new_bad_row_fails_a_baseline(audit, accepted, new, issue):
    report, found = audit(pd.concat([new(accepted), accepted]), STRICT, code=3)
    assert (report["new_rows"], len(having(found, issue)), (found.issues != "").sum()) == (1, 1, 1)


def test_a_baseline_against_a_model_and_bad_baselines(cli, audit, accepted):
    people(seed=2).to_csv("train.csv", index=False)
    cli("fit train.csv -t y")
    gates = "--against model.npz --max bad_cells=0 --max novel=0 --max missing=0"
    _, found = audit(accepted, gates, code=3)
    assert "age 9999; the nearest, training row" in audit.shown
    assert found.column[1] == "age"
    audit(accepted[::-1], f"{gates} --baseline accepted.csv")
    assert "No row is in the baseline" in audit(people(seed=3), STRICT, code=None)[0]["warnings"][0]
    assert "also an input" in cli("audit t.csv -o accepted.csv", STRICT, code=2).err
    write("accepted.csv", "row,issues / 1,label")
    assert "Write it anew" in cli("audit t.csv", STRICT, code=1).err
    write("accepted.csv", "row,fingerprint / 1,12")
    assert "line 2" in cli("audit t.csv", STRICT, code=1).err
