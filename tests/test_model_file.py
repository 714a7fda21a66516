import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES, files_here, write

import knncli
from knncli.core.transforms import fitting
from knncli.core.transforms.impute import Impute
from knncli.files.model.file import FORMAT_VERSION, write_model

FIXTURES = Path(__file__).parent / "fixtures"


def members():
    with np.load("model.npz", allow_pickle=False) as archive:
        return dict(archive)


SORTS = {
    "penguins": "linear map",
    "map": "linear map",
    "weights": "column weights",
    "penguins-embedding": "embedding",
}


@pytest.mark.parametrize(
    "model", sorted(FIXTURES.glob("format-*/*.npz")), ids=lambda path: path.stem
)
def test_a_model_of_every_released_format_answers_as_it_did(cli, model):
    """The expected rows were written by the release that saved the model."""
    expected = pd.read_csv(model.with_suffix(".csv"))
    new = FIXTURES / ("new-penguins.csv" if "penguins" in model.stem else "new-orders.csv")
    options = "--novelty" * ("novelty" in expected), "--proba" * ("regression" not in model.stem)
    with Path("again.npz").open("wb") as stream:
        write_model(knncli.load(model), stream)
    for path in (model, "again.npz"):
        scored = pd.read_csv(io.StringIO(cli("predict --neighbors", path, new, *options).out))
        pd.testing.assert_frame_equal(scored, expected, rtol=1e-9)
    report = cli("inspect --json", model).json
    assert (report["learned"], f"format-{report['format_version']}") == (
        SORTS.get(model.stem),
        model.parent.name,
    )


def test_a_model_that_would_not_load_is_never_saved(cli, monkeypatch):
    monkeypatch.setattr(fitting, "Impute", lambda medians: Impute(medians[1:]))
    assert "inconsistent medians" in cli("fit -t species", SAMPLES / "iris-train.csv", code=1).err
    assert files_here() == []


def test_tuning_among_metrics_that_use_different_columns(cli):
    pd.read_csv(SAMPLES / "iris-train.csv").assign(constant=3).to_csv("t.csv", index=False)
    cli("fit t.csv -t species --tune --metric euclidean,cosine -q")
    assert cli("evaluate model.npz t.csv --json").json["metrics"]["accuracy"] > 0.9


def test_the_same_input_gives_the_same_bytes_under_any_name(cli, penguins):
    cli(
        "fit -t species -o plain --threads 1",
        write("copy.csv", (SAMPLES / "penguins-train.csv").read_bytes()),
    )
    assert Path("plain").read_bytes() == Path("model.npz").read_bytes()
    assert members()["numbers"].shape == (258, 4)


def edited_header(arrays, edit):
    header = json.loads(arrays["header"].tobytes())
    edit(header)
    return {"header": np.frombuffer(json.dumps(header).encode(), np.uint8)}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda arrays: {"format_version": np.array(FORMAT_VERSION + 1)}, "newer knncli"),
        (lambda arrays: {"targets": np.array([print], object)}, "pickled"),
        (lambda arrays: {"targets": arrays["targets"] + 1}, "targets"),
        (lambda arrays: {"numbers": arrays["numbers"][1:]}, "inconsistent"),
        (lambda arrays: {"numbers": arrays["numbers"] + np.inf}, "numbers"),
        (lambda arrays: {"codes": -arrays["codes"]}, "codes"),
        (lambda arrays: {"step2_scales": arrays["step2_scales"] * 0}, "scales"),
        (lambda arrays: {"mismatch": arrays["mismatch"][1:]}, "pipeline"),
        (lambda arrays: {"row_weights": np.zeros(258)}, "row weights"),
        (lambda arrays: {"id_ends": arrays["id_ends"] * 9}, "damaged"),
        (
            lambda arrays: edited_header(arrays, lambda header: header["settings"].update(k=999)),
            "settings",
        ),
        (
            lambda arrays: edited_header(
                arrays, lambda header: header["schema"]["classes"].reverse()
            ),
            "classes",
        ),
    ],
)
def test_an_inconsistent_model_is_refused(cli, penguins, change, message):
    np.savez("bad.npz", **members() | change(members()))
    assert message in cli("predict bad.npz new.csv", code=1).err


def test_foreign_files_and_huge_declared_sizes_are_refused(cli, penguins):
    np.savez("foreign.npz", x=np.arange(3))
    np.savez_compressed("bomb.npz", **members() | {"numbers": np.zeros(20_000_000)})
    with zipfile.ZipFile("liar.npz", "w") as archive, archive.open("numbers.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
        )
    for name in ("foreign.npz", "bomb.npz", "liar.npz", "new.csv", write("empty.npz", b"")):
        with pytest.raises(knncli.KnnError, match="not a knncli model, or is damaged"):
            knncli.load(name)
