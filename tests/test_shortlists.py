"""Every shortlist, forced in turn, gives the reference answer on hostile data."""

from functools import cache

import numpy as np
import pytest
from reference import Reference

from knncli import KNN
from knncli.core.arrays import Points
from knncli.core.search import join, plan
from knncli.core.search.cells import Cells
from knncli.core.search.coordinates import SearchCoordinates
from knncli.core.search.dense import Dense
from knncli.core.search.distances import Distance
from knncli.core.search.flat import Flat
from knncli.core.search.kernels.base import Rows
from knncli.core.search.kernels.chebyshev import ChebyshevKernel
from knncli.core.search.kernels.manhattan import ManhattanKernel
from knncli.core.search.kernels.packed import PackedKernel
from knncli.core.search.projection import Projection, principal_directions
from knncli.core.search.searcher import Searcher
from knncli.core.search.signatures import Signatures
from knncli.core.transforms.fitting import fit_pipeline
from knncli.settings import Settings

SHAPES = {
    "noise": lambda rng, size: rng.normal(size=size),
    "grid": lambda rng, size: rng.integers(0, 3, size).astype(float),
    "duplicates": lambda rng, size: (rng.random(size) < 0.08).astype(float),
    "offset": lambda rng, size: 1.7e9 + rng.integers(0, 12, size),
    "outliers": lambda rng, size: rng.normal(size=size) * np.where(rng.random(size) < 0.01, 1e7, 1),
    "far clusters": lambda rng, size: (
        rng.normal(size=size) + 1e8 * rng.integers(0, 3, (size[0], 1))
    ),
    "long tails": lambda rng, size: rng.standard_cauchy(size),
    "tiny": lambda rng, size: rng.normal(size=size) * 1e-170,
    "huge": lambda rng, size: rng.normal(size=size) * 1e148,
}
METRICS = [
    ("euclidean", 2), ("cosine", 2), ("manhattan", 2), ("chebyshev", 2),
    ("minkowski", 0.5), ("minkowski", 1.5), ("minkowski", 3), ("minkowski", 100),
]  # fmt: skip


def trees(space, rows):
    return plan.tree_maker(space, Points(rows.numbers(slice(None)), rows.codes))


def projection(space, rows, k):
    directions, _ = principal_directions(rows.numbers(slice(None)), 3)
    kernel = plan.float_kernels(space)[0]
    return Projection(rows, directions, lambda points: plan.tree_maker(space, points)(kernel))


def staged(space, rows, k):
    tree = trees(space, rows)(plan.float_kernels(space)[0])
    tree._is_staged = True
    return tree


def cells(space, rows, k):
    usual = trees(space, rows)(plan.float_kernels(space)[1])
    return Cells(usual, space, rows.numbers(slice(None)), 64)


def rounded(space, rows, k):
    return Flat(
        {1: ManhattanKernel, 2: PackedKernel}.get(space.power, ChebyshevKernel)(space, rows), k
    )


PATHS = {
    "flat32": lambda space, rows, k: Flat(plan.float_kernels(space)[0](rows), k),
    "flat64": lambda space, rows, k: Flat(plan.float_kernels(space)[1](rows), k),
    "flat columns": lambda space, rows, k: Flat(plan.float_kernels(space)[-1](rows), k),
    "dense32": lambda space, rows, k: Dense(plan.float_kernels(space)[0](rows)),
    "dense64": lambda space, rows, k: Dense(plan.float_kernels(space)[1](rows)),
    "tree32": lambda space, rows, k: trees(space, rows)(plan.float_kernels(space)[0]),
    "tree64": lambda space, rows, k: trees(space, rows)(plan.float_kernels(space)[1]),
    "slabs": lambda space, rows, k: plan.with_slabs(
        trees(space, rows)(plan.float_kernels(space)[0]), space, rows, k
    ),
    "staged tree": staged,
    "cells": cells,
    "rounded": rounded,
    "projection": projection,
    "scan": None,
}
MIXED_PATHS = PATHS | {"signatures": lambda space, rows, k: Signatures(space, rows)}


def force(monkeypatch, path):
    monkeypatch.setattr(plan, "MOST_SCANNED", 10**9 if path == "scan" else 0)
    monkeypatch.setattr(
        plan,
        "shortlists",
        lambda space, rows, sample, k, indexed: iter([MIXED_PATHS[path](space, rows, k)]),
    )


def applies(path, metric, p):
    if path in ("projection", "slabs", "cells"):
        return metric in ("euclidean", "cosine") or p == 3
    return path != "rounded" or p >= 1


@cache
def problem(shape, metric, p):
    rng = np.random.default_rng([list(SHAPES).index(shape), METRICS.index((metric, p))])
    width, k = int(rng.integers(4, 8)), int(rng.choice([1, 4, 9]))
    rows = SHAPES[shape](rng, (712, width))
    train, queries = rows[:700], np.vstack([rows[700:], rows[:2], -2.77 * rows[:1]])
    if shape in ("noise", "grid", "duplicates"):
        offsets = np.outer([3, -40, 1e3, 1e6, -1.7e9, 1e13], np.eye(width)[1])
        queries = np.vstack([queries, rows[700:706] + offsets, rows[706:708] * [[1e4], [1e12]]])
    labels = rng.integers(0, 3, len(train))
    reference = Reference(train.tolist(), labels.tolist(), k=k, metric=metric, p=p)
    answers = [reference.classify(query) for query in queries.tolist()]
    distances = [sorted(reference.distances(query))[:k] for query in queries.tolist()]
    return k, train, labels, queries, answers, distances


@pytest.mark.parametrize(
    ("path", "metric", "p"),
    [(path, *metric) for metric in METRICS for path in PATHS if applies(path, *metric)],
)
def test_path_gives_the_reference_answer(monkeypatch, path, metric, p):
    force(monkeypatch, path)
    for shape in SHAPES:
        if metric == "cosine" and shape in ("offset", "far clusters"):
            continue  # angles this small are below float64's grasp, in any implementation
        k, train, labels, queries, answers, distances = problem(shape, metric, p)
        model = KNN(k, metric, p).fit(train, labels)
        shares = [[share.get(label, 0) for label in range(3)] for _, share in answers]
        found = np.sort(model.kneighbors(queries)[0])
        np.testing.assert_allclose(found, distances, rtol=2e-9, err_msg=shape)
        np.testing.assert_allclose(model.predict_proba(queries), shares, atol=1e-12, err_msg=shape)
        assert model.predict(queries).tolist() == [winner for winner, _ in answers], shape


@pytest.mark.parametrize(
    ("path", "metric"),
    [
        (path, metric)
        for path in PATHS
        for metric in ("euclidean", "manhattan")
        if path != "projection" and applies(path, metric, 2)
    ],
)
def test_path_copes_with_tiny_tables_and_k_up_to_every_row(monkeypatch, path, metric):
    force(monkeypatch, path)
    rng = np.random.default_rng(1)
    for size, k in [(1, 1), (2, 2), (3, 1), (7, 7), (40, 39), (300, 300), (300, 130)]:
        train, queries = rng.integers(0, 9, (size, 2)), rng.integers(-2, 12, (6, 2))
        reference = Reference(train.tolist(), [0] * size, k=k, metric=metric)
        found = KNN(k, metric).fit(train, np.zeros(size)).kneighbors(queries)[1]
        assert found.tolist() == [reference.neighbours(query) for query in queries.tolist()]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize(("width", "rank"), [(2, 2), (9, 9), (30, 30), (30, 3), (140, 5)])
def test_the_chosen_path_agrees_with_brute_force(metric, width, rank):
    rng = np.random.default_rng(width + rank)
    rows = rng.normal(size=(5200, rank)) @ rng.normal(size=(rank, width))
    train, queries = rows[:4000], rows[4000:]
    distances, _ = KNN(6, metric).fit(train, np.zeros(len(train))).kneighbors(queries)
    order = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}[metric]
    for query, found in zip(queries[::20], distances[::20], strict=True):
        np.testing.assert_allclose(found, np.sort(np.linalg.norm(train - query, order, axis=1))[:6])


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("shape", ["noise", "far clusters", "long tails", "tiny", "huge"])
def test_cells_take_over_from_many_queries_and_change_no_answer(monkeypatch, shape, width):
    rows = SHAPES[shape](np.random.default_rng(width), (14_000, width))
    train, queries = rows[:1000], rows[1000:]
    asked, usual = [], Cells.pairs
    monkeypatch.setattr(Cells, "pairs", lambda *given: asked.append(1) or usual(*given))
    distances, _ = KNN(4).fit(train, np.zeros(len(train))).kneighbors(queries)
    assert asked or shape != "noise"
    unit = np.abs(train).max()
    every = np.linalg.norm((train - queries[::5, None]) / unit, axis=2)
    np.testing.assert_allclose(distances[::5], np.sort(every)[:, :4] * unit, rtol=2e-9)


@pytest.mark.parametrize("block", [40, 60, 150, 400])  # an odd and an even number of them, and one
@pytest.mark.parametrize("shape", SHAPES)
def test_a_self_join_gives_the_reference_neighbours(monkeypatch, shape, block):
    force(monkeypatch, "flat32")
    monkeypatch.setattr(plan, "FEWEST_JOINED", 0)
    monkeypatch.setattr(plan, "JOINED_WIDTH", 0)
    monkeypatch.setattr(join, "BLOCK", block)
    asked, usual = [], join.SelfJoin.pairs
    monkeypatch.setattr(join.SelfJoin, "pairs", lambda *given: asked.append(1) or usual(*given))
    rows = SHAPES[shape](np.random.default_rng(block), (300, 7))
    points = Points.of_numbers(rows)
    searcher = Searcher(points, fit_pipeline(points, Settings(scale="none")), "euclidean", 2)
    found = searcher.nearest(np.arange(len(rows)), 4).rows
    assert asked or shape not in ("noise", "grid", "duplicates")
    reference = Reference(rows.tolist(), [0] * len(rows), k=5)
    for row in range(0, len(rows), 3):
        others = [one for one in reference.neighbours(rows[row].tolist()) if one != row]
        assert found[row].tolist() == others[:4]


@pytest.mark.parametrize("shape", ["noise", "long tails", "outliers"])
def test_manhattan_bytes_add_up_over_many_columns_and_long_tails(monkeypatch, shape):
    force(monkeypatch, "rounded")
    train, queries = np.split(SHAPES[shape](np.random.default_rng(0), (640, 150)), [600])
    queries[:2] = train.max(axis=0), train.min(axis=0)
    for asked in (queries, queries[2:]):
        found, _ = KNN(5, "manhattan").fit(train, np.zeros(len(train))).kneighbors(asked)
        every = np.abs(train - asked[:, None]).sum(axis=2)
        np.testing.assert_allclose(found, np.sort(every)[:, :5])


@pytest.mark.parametrize("width", [7, 40, 150])
@pytest.mark.parametrize("has_corner_row", [False, True])
def test_manhattan_bytes_never_overflow_in_a_bell_curves_finer_steps(width, has_corner_row):
    train, queries = np.split(np.random.default_rng(width).normal(size=(4012, width)), [4000])
    queries[:2] = train.max(axis=0), train.min(axis=0)
    if has_corner_row:
        train[1] = queries[0]
    train, queries = (Points(one, np.empty((len(one), 0), int)) for one in (train, queries))
    space = SearchCoordinates(train, Distance("manhattan", 1, np.ones(width), np.empty(0)))
    kernel = ManhattanKernel(space, Rows.of(train))
    encoded, swept = kernel.encode(queries), kernel.new_minima(len(train), len(queries))
    for query in range(len(queries)):
        one = slice(query, query + 1)
        kernel.minima(encoded, slice(0, len(train)), one, swept[:, one])
    steps = np.abs(queries.numbers[:, None] - train.numbers).sum(axis=2) * 120
    steps /= np.ptp(train.numbers, axis=0).max()
    assert (np.abs(swept[..., 0].T - steps) <= encoded.slack[:, None]).all()
