"""Tables of categories, where rows are found by signature and thousands may tie."""

import numpy as np
import pytest
from reference import Reference
from test_shortlists import force

from knncli import KNN
from knncli.core.arrays import Points
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Quantities
from knncli.core.search import far, index
from knncli.core.search.by_level import ByLevel
from knncli.core.search.distances import Distance
from knncli.core.transforms.fitting import fit_pipeline, with_learned_metric
from knncli.settings import Settings

# The levels of each category, the values of each number column, and the metric.
TABLES = [
    ([300], [], "euclidean"),
    ([300, 2], [], "euclidean"),
    ([200, 150], [], "manhattan"),
    ([300], [2], "minkowski"),
    ([5, 5, 5, 5], [], "chebyshev"),
    ([6, 6, 6], [50], "chebyshev"),
]


def table(rng, size, levels, values):
    codes = rng.integers(0, levels, (size, len(levels))).astype(np.int32)
    return Points(rng.integers(0, values or 1, (size, len(values))).astype(float), codes)


def cells(points):
    return [
        [*numbers, *map(str, codes)]
        for numbers, codes in zip(points.numbers.tolist(), points.codes, strict=True)
    ]


@pytest.fixture
def pooled_queries(monkeypatch):
    counts, real = [], index.with_pools
    monkeypatch.setattr(
        index, "with_pools", lambda listed, *rest: counts.append(listed.size) or real(listed, *rest)
    )
    return counts


@pytest.mark.parametrize("leave_out", [False, True])
@pytest.mark.parametrize("classes", [0, 3, 40])
@pytest.mark.parametrize("case", range(len(TABLES)))
def test_pooled_rows_vote_as_listed_ones_do(pooled_queries, case, classes, leave_out):
    (levels, values, metric), rng = TABLES[case], np.random.default_rng([case, classes, leave_out])
    train, new = table(rng, 600, levels, values), table(rng, 12, levels, values)
    new.codes[0, 0] = -1
    y = rng.permutation(600) % classes if classes else rng.normal(size=600)
    row_weights = rng.integers(1, 4, 600) / 3 if case % 2 else None
    options = {
        "k": int(rng.integers(1, 9)),
        "metric": metric,
        "p": 3,
        "scale": "range",
        "weights": rng.choice(["uniform", "distance"]),
    }
    settings = Settings(**options)
    targets = (
        Labels(y, classes, weights=row_weights) if classes else Quantities(y, weights=row_weights)
    )
    predictor = Predictor(train, targets, fit_pipeline(train, settings), settings)
    found = predictor.predict(np.arange(12) if leave_out else new, ["proba", "neighbours"])
    assert sum(pooled_queries) >= 10

    labels = [f"{one:02}" for one in y] if classes else y.tolist()
    for place, query in enumerate(cells(train[:12] if leave_out else new)):
        kept = [row for row in range(600) if not (leave_out and row == place)]
        rows, weights = (
            cells(train[np.array(kept)]),
            None if row_weights is None else row_weights[kept].tolist(),
        )
        reference = Reference(rows, [labels[row] for row in kept], row_weights=weights, **options)
        assert found.neighbours[place].tolist() == [
            kept[row] for row in reference.neighbours(query)
        ]
        if classes:
            winner, shares = reference.classify(query)
            assert found.values[place] == int(winner)
            assert found.proba[place] == pytest.approx(
                [shares.get(f"{one:02}", 0) for one in range(classes)]
            )
        else:
            assert found.values[place] == pytest.approx(reference.regress(query))


@pytest.mark.parametrize("weights", ["uniform", "softmax"])
@pytest.mark.parametrize("offset", [1e6, 1.5e9, -1e14])
def test_rows_that_tie_from_far_away(monkeypatch, pooled_queries, offset, weights):
    rng = np.random.default_rng(0)
    train, new = table(rng, 900, [2], [3, 1000]), table(rng, 20, [2], [3, 1000])
    new.numbers[::2, 0] += offset
    settings = Settings(scale="range", weights=weights)

    def predicted():
        targets = Quantities(np.arange(900.0) ** 2)
        return Predictor(train, targets, fit_pipeline(train, settings), settings).predict(
            new, ["neighbours"]
        )

    found = predicted()
    assert sum(pooled_queries) == 10
    monkeypatch.setattr(far, "FEWEST_POOLED", 10**9)
    listed = predicted()
    assert found.values == pytest.approx(listed.values, rel=1e-12)
    assert (found.neighbours == listed.neighbours).all()
    assert (found.distances == listed.distances).all()


@pytest.mark.parametrize("seed", range(24))
def test_signatures_agree_with_brute_force(monkeypatch, seed):
    force(monkeypatch, "signatures")
    rng = np.random.default_rng(seed)
    levels = rng.choice([2, 3, 7, 30, 400], rng.integers(1, 14)).tolist()
    values, size = [10**6] * (seed % 3), int(rng.choice([3, 40, 4000]))
    train, new = (
        table(rng, size, levels, values),
        table(rng, 150, [one + 1 for one in levels], values),
    )
    settings = Settings(
        k=int(rng.integers(1, min(size, 90) + 1)),
        metric=["euclidean", "manhattan"][seed % 2],
        scale="none" if seed > 20 else "range",
    )
    pipeline = fit_pipeline(train, settings)
    if seed % 4 > 1:
        width = len(pipeline.final_scale.scales) + len(pipeline.mismatch)
        pipeline = with_learned_metric(pipeline, 10 ** rng.uniform(-3, 0, width), None)
    searcher = Predictor(train, Quantities(np.zeros(size)), pipeline, settings).searcher
    found, queries = searcher.nearest(new, settings.k).distances, searcher.transform(new)
    for place, distances in enumerate(found):
        every = Distance.between(
            searcher.distance, searcher.index.points, queries[place : place + 1]
        )
        np.testing.assert_allclose(np.sort(distances), np.sort(every)[: settings.k], rtol=2e-9)


@pytest.mark.parametrize("offset", [3e8, -1.7e9, 4e9])
def test_a_window_of_far_rows_ties_with_the_kth(monkeypatch, pooled_queries, offset):
    rng = np.random.default_rng(0)
    train, new = (rng.uniform(-2, 2, (size, 3)) for size in (3000, 40))
    new[:, 1] += offset * rng.uniform(1, 1.01, len(new))
    model = KNN(task="regression").fit(train, y := rng.normal(size=len(train)))
    found = model.predict(new)
    assert sum(pooled_queries) > 30
    reference = Reference(train.tolist(), y.tolist(), k=5)
    assert found == pytest.approx([reference.regress(query) for query in new.tolist()])
    assert model.kneighbors(new[:5])[1].tolist() == [
        reference.neighbours(query) for query in new[:5].tolist()
    ]


@pytest.mark.parametrize("seed", range(30))
def test_rows_on_the_edge_of_a_far_tie_are_decided_as_if_all_were_listed(
    monkeypatch, pooled_queries, seed
):
    rng = np.random.default_rng(seed)
    train, new = (rng.normal(size=(size, 3)).round(1 + seed % 3) for size in (3000, 30))
    train[:200], train[-1, 0] = train[200:400], 9 * (seed % 2)  # copies, and a row far ahead
    new[:, 0] += rng.choice([3e9, -4e9, 5e9]) * rng.uniform(1, 1 + seed % 5 / 20, len(new))
    labels, k = rng.integers(4, size=len(train)), int(rng.integers(2, 12))

    def answers():
        model = KNN(k, weights=["uniform", "distance"][seed % 4 // 2]).fit(train, labels)
        return model.predict(new), *model.kneighbors(new), model.predict_proba(new)

    *found, shares = answers()
    assert sum(pooled_queries) > len(new)
    monkeypatch.setattr(far, "FEWEST_POOLED", 10**9)
    *listed, listed_shares = answers()
    assert all(map(np.array_equal, found, listed, strict=True))
    assert shares == pytest.approx(listed_shares, rel=1e-8)


@pytest.mark.parametrize("seed", range(12))
def test_rare_levels_beside_numbers_agree_with_the_reference(monkeypatch, seed):
    asked, usual = [], ByLevel.pairs
    monkeypatch.setattr(ByLevel, "pairs", lambda *given: asked.append(1) or usual(*given))
    rng, metric = np.random.default_rng(seed), ["euclidean", "manhattan"][seed % 2]
    levels, values = [[900], [3, 900], [2000, 800]][seed % 3], [[10**6], [999, 50, 9]][seed // 6]
    train, new = table(rng, 3000, levels, values), table(rng, 1100, [n + 9 for n in levels], values)
    new.codes[:3, -1], new.numbers[3:6, 0] = -1, 3e6
    settings = Settings(k=int(rng.integers(1, 12)), metric=metric, scale="range")
    targets = Quantities(np.zeros(len(train)))
    searcher = Predictor(train, targets, fit_pipeline(train, settings), settings).searcher
    found = searcher.nearest(new, settings.k).rows
    assert asked
    reference = Reference(
        cells(train), [0] * len(train), k=settings.k, metric=metric, scale="range"
    )
    assert found[:20].tolist() == [reference.neighbours(query) for query in cells(new[:20])]


def test_a_tied_vote_from_far_away_is_broken_as_the_reference_does():
    train, query = np.arange(1000.0)[:, None], [1.995e11]
    labels = ((train >= 796) & (train < 880) | (train >= 982)).ravel().astype(int)
    winner, shares = Reference(train.tolist(), labels.tolist(), k=5).classify(query)
    assert shares[0] == pytest.approx(shares[1])
    assert KNN().fit(train, labels).predict([query]).tolist() == [winner]
