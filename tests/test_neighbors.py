"""neighbors, places on the globe, and vectors."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import process, write
from sklearn.neighbors import BallTree, KNeighborsClassifier, NearestNeighbors

import knncli
from knncli.commands import neighbors as command
from knncli.files.csv import reader as delimited

RADIUS = 6371.0088


def numbers(done):
    return done.table.apply(
        lambda cells: pd.to_numeric(cells) if cells.str.match(r"[\d-]").all() else cells
    )


def saved(frame, name):
    frame.to_csv(name, index=False) if name.endswith("csv") else frame.to_parquet(name, index=False)
    return frame


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("has_queries", [True, False])
def test_it_equals_scikit_learn_in_any_batches(cli, monkeypatch, metric, has_queries):
    monkeypatch.setattr(delimited, "HEAD_BYTES", 2048)
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr(delimited, "BYTES_PER_COLUMN", 1)
    monkeypatch.setattr(command, "MOST_PAIRS", 900)
    rng = np.random.default_rng(0)
    old, new = (
        pd.DataFrame(rng.normal(size=(size, 4)), columns=list("abcd")) for size in (1500, 4000)
    )
    saved(old, "r.csv")
    write("q.csv", new.to_csv(index=False).replace("\n", "\n\n", 700))  # blank lines are no rows
    found = numbers(
        cli("neighbors r.csv", "q.csv" * has_queries, f"-k 3 --scale none --metric {metric}")
    )
    distances, rows = (
        NearestNeighbors(n_neighbors=3, metric=metric)
        .fit(old)
        .kneighbors(new if has_queries else None)
    )
    assert list(found) == ["row", "rank", "neighbor_row", "distance"]
    assert found.row.tolist() == (np.arange(len(rows)).repeat(3) + 1).tolist()
    assert found["rank"].tolist() == [1, 2, 3] * len(rows)
    assert (found.neighbor_row == rows.ravel() + 1).all()
    np.testing.assert_allclose(found.distance, distances.ravel(), atol=1e-12)


def places(size, seed):
    """All over the globe, and crowded at the poles and the date line."""
    rng = np.random.default_rng(seed)
    lat, lon = np.degrees(np.arcsin(rng.uniform(-1, 1, size))), rng.uniform(-180, 180, size)
    lat[::5] = np.sign(lat[::5]) * (90 - rng.random(len(lat[::5])) / 10)
    lon[1::5] = np.sign(lon[1::5]) * (180 - rng.random(len(lon[1::5])) / 10)
    return pd.DataFrame({"lat": lat, "lon": lon})


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["lat", "lon"], ""),
        (["Start_Lat", "EndLng"], ""),
        (["decimallatitude", "decimallongitude"], ""),
        (["north", "east"], "--features north,east"),
    ],
)
def test_haversine_equals_a_ball_tree(cli, names, options):
    old, new = places(3000, 0), places(1500, 1)
    for frame, name in ((old, "r.csv"), (new, "q.csv")):
        saved(frame.set_axis(names, axis=1).iloc[:, ::-1], name)
    found = numbers(cli("neighbors r.csv q.csv --metric haversine -k 2", options))
    arcs, rows = BallTree(np.radians(old), metric="haversine").query(np.radians(new), 2)
    assert (found.neighbor_row == rows.ravel() + 1).all()
    np.testing.assert_allclose(found.distance, RADIUS * arcs.ravel(), rtol=1e-7)
    model = knncli.KNN(2, "haversine").fit(old, np.zeros(len(old)))
    assert (model.kneighbors(new)[1] == rows).all()


def test_one_place_under_two_names_and_places_that_are_none(cli):
    write("r.csv", "lat,lon,y / 10,180,a / 90,20,b / 0,0,c")
    cli("fit r.csv -t y --metric haversine -k 1")
    scored = cli(
        "predict model.npz --neighbors", write("q.csv", "lon,lat / -180,10 / -70,90 / 180,0")
    ).table
    assert scored.distance_1.astype(float).tolist() == [0, 0, pytest.approx(RADIUS * np.pi / 18)]
    write("q.csv", "lat,lon / 1,2 / 120,5 / ,3")
    assert (
        "line 3, column 'lat': '120.0' is not a latitude"
        in cli("neighbors model.npz q.csv", code=1).err
    )
    assert "the latitude is missing" in cli("predict model.npz q.csv --keep-going").table.error[2]
    assert "Row 2, column 'lat'" in cli("neighbors q.csv --metric haversine -k 1", code=1).err
    assert "two number columns" in cli("neighbors r.csv --metric haversine", code=2).err


@pytest.mark.parametrize("command", ["cv r.csv -t y", "fit r.csv -t y --tune"])
def test_haversine_in_the_other_commands(cli, command):
    saved(places(400, 0).assign(y=lambda frame: frame.lon.abs() > 90), "r.csv")
    assert "haversine" in cli(command, "--metric haversine -o model.npz").out
    for other in (
        "explain model.npz r.csv",
        "plot model.npz r.csv",
        "audit r.csv --against model.npz",
    ):
        cli(other)


@pytest.fixture
def houses():
    write(
        "sold.csv",
        "house_id,town,area,price / h1,A,50,100 / h2,A,60,120 / h3,B,61,300 / h4,B,90,400 "
        "/ h5,A,95,",
    )
    write("new.csv", "listing_id,town,area / n1,A,62 / n2,C,62 / n3,B,88")


@pytest.mark.usefixtures("houses")
def test_comparable_sales_from_a_model_or_a_table(cli):
    cli("fit sold.csv -t price --task regression -k 2")
    assert cli("neighbors model.npz new.csv --match town --keep area -k 3").table.drop(
        columns="distance"
    ).to_csv(index=False).split() == [
        "row,listing_id,rank,neighbor_row,neighbor_house_id,neighbor_area,neighbor_price",
        "1,n1,1,2,h2,60,120.0",
        "1,n1,2,1,h1,50,100.0",
        "3,n3,1,4,h4,90,400.0",
        "3,n3,2,3,h3,61,300.0",
    ]
    found = cli(
        "neighbors sold.csv new.csv -t price --match town --scale none --radius 27 -k 3"
    ).table
    assert found[["neighbor_house_id", "distance", "neighbor_price"]].agg(
        " ".join, axis=1
    ).tolist() == [
        "h2 2.0 120",
        "h1 12.0 100",
        "h4 2.0 400",
        "h3 27.0 300",
    ]
    piped = process("neighbors - new.csv", input=Path("model.npz").read_bytes())
    assert piped.stdout.decode() == cli("neighbors model.npz new.csv").out


@pytest.mark.usefixtures("houses")
@pytest.mark.parametrize(
    ("options", "code", "message"),
    [
        ("sold.csv -k 5", 1, "has only 4 rows"),
        ("sold.csv -k 1,2", 2, "one value of each"),
        ("sold.csv new.csv -k 1", 1, "no column 'price'"),
        ("sold.csv -k 1 --id nobody", 1, "neither table"),
        ("model.npz new.csv --metric manhattan", 2, "A model decides"),
        ("model.npz new.csv --keep areas", 2, "Did you mean 'area'"),
    ],
)
def test_bad_requests(cli, options, code, message):
    cli("fit sold.csv -t price --task regression -k 2")
    assert message in cli("neighbors", options, code=code).err


@pytest.mark.parametrize("has_queries", [True, False])
def test_match_equals_a_search_within_each_group(cli, has_queries):
    rng = np.random.default_rng(0)
    old, new = (
        pd.DataFrame(
            {
                "g": rng.zipf(1.7, size),
                "h": rng.choice(["u", "v"], size),
                "x": rng.integers(400, size=size),
            }
        )
        for size in (1500, 300)
    )
    saved(old, "r.csv"), saved(new, "q.csv")
    found = numbers(cli("neighbors r.csv", "q.csv" * has_queries, "--match g,h --scale none -k 4"))
    pairs = (new if has_queries else old).reset_index().merge(old.reset_index(), on=["g", "h"])
    pairs = pairs.assign(distance=(pairs.x_x - pairs.x_y).abs())[
        has_queries | (pairs.index_x != pairs.index_y)
    ]
    best = pairs.sort_values(["index_x", "distance", "index_y"]).groupby("index_x").head(4)
    assert (
        found[["row", "neighbor_row"]].to_numpy() == best[["index_x", "index_y"]].to_numpy() + 1
    ).all()


def embedded(size, seed):
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=size)
    vectors = (rng.normal(size=(size, 24)) + np.eye(24)[y] * 3) * np.linspace(1, 3, 24)
    vectors[:, 5] = 1
    return pd.DataFrame({"text": list(vectors.astype(np.float32)), "y": y})


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_vector_keeps_its_shape(cli, metric):
    old, new = saved(embedded(600, 0), "t.parquet"), saved(embedded(200, 1), "n.parquet")
    new.to_json("n.jsonl", orient="records", lines=True)
    report = cli("fit t.parquet -t y --weights distance --json --metric", metric).json
    assert report["features"] == [{"name": "text", "kind": "vector", "size": 24}]
    theirs = KNeighborsClassifier(weights="distance", metric=metric).fit(
        np.stack(old.text).astype(float), old.y
    )
    expected = theirs.predict_proba(np.stack(new.text).astype(float))
    for name in ("n.parquet", "n.jsonl"):
        np.testing.assert_allclose(
            numbers(cli("predict model.npz --proba", name)).iloc[:, 1:], expected, atol=1e-7
        )
    np.testing.assert_allclose(knncli.load("model.npz").predict_proba(new), expected, atol=1e-7)


@pytest.mark.parametrize("options", ["", "--metric manhattan --scale standard", "--tune"])
def test_a_vector_counts_as_one_column_in_every_command(cli, options):
    frame = embedded(400, 0).assign(
        kind=lambda frame: np.where(frame.y == 0, "p", "q"), x=np.arange(400) % 7
    )
    saved(frame, "t.parquet")
    cli("fit t.parquet -t y", options)
    explained = cli("explain model.npz t.parquet --json").json
    assert {one["name"] for one in explained["columns"]} == {"text", "kind", "x"}
    assert explained["neighbors"][0]["values"]["text"].endswith(", ...]")
    if not options:
        distances = numbers(cli("neighbors t.parquet --features text -k 399")).distance
        assert np.sqrt(np.mean(distances**2)) == pytest.approx(0.5**0.5, rel=0.01)
        assert cli("cv t.parquet -t y --json").json["metrics"]["accuracy"] > 0.85
        cli("audit t.parquet -t y -o findings.csv --max bad_cells=0")
        cli("impute t.parquet -o filled.parquet")
    for other in (
        "inspect model.npz",
        "explain model.npz t.parquet",
        "plot model.npz",
        "audit t.parquet --against model.npz --report r.html",
        "fit t.parquet --from model.npz -o again.npz",
    ):
        cli(other)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([1.0], "has 1 number, not 24"),
        (None, "is missing"),
        ([np.nan] * 24, "holds a gap"),
        ([], "is not a list of 24"),
    ],
)
def test_a_bad_vector_is_named_by_its_row(cli, cell, message):
    frame = saved(embedded(60, 0), "t.parquet")
    cli("fit t.parquet -t y")
    saved(
        frame.assign(text=[*frame.text[:6].map(list), cell, *frame.text[7:].map(list)]),
        "bad.parquet",
    )
    for job in ("fit bad.parquet -t y", "predict model.npz bad.parquet", "neighbors bad.parquet"):
        error = cli(job, code=1).err
        assert "bad.parquet, row 7, column 'text'" in error
        assert message in error
    assert (cli("predict model.npz bad.parquet --keep-going").table.error != "").sum() == 1


def test_a_small_reference_and_what_was_guessed_about_it(cli):
    done = cli("neighbors --metric haversine", write("r.csv", "p,q / 1,2 / 3,4 / 5,6"))
    assert (len(done.table), "Took 'p' as the latitude" in done.err) == (6, True)
    assert "Left out 'q'" in cli("neighbors", write("r.csv", "p,q / 1,2 / 3,2")).err
    assert "only one row" in cli("neighbors --scale none", write("r.csv", "p,q / 1,2"), code=1).err
