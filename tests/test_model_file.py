import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES, write

import knncli
from knncli.files.model_file import FORMAT_VERSION

FIXTURES = Path(__file__).parent / "fixtures"


def members():
    with np.load("model.npz", allow_pickle=False) as archive:
        return dict(archive)


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_model_of_every_released_format_opens_whole(cli, version):
    """Each is a tuned penguin model with rank scaling, a linear map, categories, gaps and ids."""
    model = FIXTURES / f"format-{version}.npz"
    scored = cli("predict --proba --neighbors", model, FIXTURES / "penguins.csv").out
    expected = pd.read_csv(FIXTURES / f"format-{version}.csv")
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(scored)), expected, rtol=1e-9)
    report = cli("inspect --json", model).json
    assert (report["rows"], report["learned"], len(report["features"])) == (
        258,
        "linear map",
        6,
    )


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
        (lambda arrays: {"scales": arrays["scales"] * 0}, "scales"),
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
