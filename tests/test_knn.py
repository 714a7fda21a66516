import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

from knncli import KNN, KnnError


def test_two_blobs_agree_with_scikit_learn():
    X, y = make_blobs(100, centers=2, random_state=0)
    assert (KNN().fit(X, y).predict(X) == KNeighborsClassifier().fit(X, y).predict(X)).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "minkowski", "cosine"])
def test_without_ties_it_equals_scikit_learn(metric):
    rng = np.random.default_rng(0)
    X, new, y = rng.normal(size=(1500, 6)), rng.normal(size=(1100, 6)), rng.integers(12, size=1500)
    shared = {"metric": metric, "weights": "distance", "p": 3 if metric == "minkowski" else 2}
    ours, theirs = KNN(7, **shared).fit(X, y), KNeighborsClassifier(7, **shared).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(new), theirs.predict_proba(new))
    for mine, other in zip(ours.kneighbors(new), theirs.kneighbors(new), strict=True):
        np.testing.assert_allclose(mine, other)
    assert ours.score(new, y[:1100]) == theirs.score(new, y[:1100])
    ours, theirs = KNN(7, task="regression", **shared), KNeighborsRegressor(7, **shared)
    assert ours.fit(X, y).score(new, y[:1100]) == pytest.approx(
        theirs.fit(X, y).score(new, y[:1100])
    )


def test_one_query_alone_or_among_many_gets_the_same_answer():
    rng = np.random.default_rng(0)
    X, new = 10_000 + rng.normal(size=(3000, 16)), 10_000 + rng.normal(size=(2000, 16))
    model = KNN(weights="distance").fit(X, rng.integers(3, size=len(X)))
    alone = model.predict_proba(new[:1])
    assert (model.predict_proba(np.repeat(new[:1], 10_000, axis=0)) == alone).all()
    assert (model.predict_proba(new)[0] == alone).all()


@pytest.mark.parametrize("rows", ["equal", "tied"])
def test_memory_stays_small_when_every_row_ties(rows):
    if rows == "equal":
        X, new = np.ones((200_000, 3)), np.random.default_rng(0).normal(size=(20_000, 3))
    else:  # every row is 1,000 away in the first column, and less in the other
        X = np.column_stack([np.zeros(20_000), np.arange(20_000) / 1e4])
        new = np.column_stack([1000 + np.arange(600), np.zeros(600)])
    model = KNN(metric="chebyshev").fit(X, np.arange(len(X)) % 4 > 0)
    tracemalloc.start()
    shares = model.predict_proba(new)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(shares, np.tile([0.25, 0.75], (len(new), 1)))
    assert peak < 300e6


def test_near_ties_do_not_chain():
    distances, _ = (
        KNN(40).fit(1 + 6e-10 * np.arange(40)[::-1, None], np.zeros(40)).kneighbors([[0]])
    )
    assert (np.maximum.accumulate(distances[0]) - distances[0]).max() <= 1e-9


def test_the_last_tie_goes_by_code_point_and_labels_keep_their_type():
    model = KNN(2).fit([[-1], [1]], [9, 10])
    assert model.predict([[0]]).tolist() == [10]
    assert model.classes_.tolist() == [9, 10]
    assert model.predict(np.empty((0, 1))).shape == (0,)


def test_a_model_survives_pickling_and_a_refused_refit():
    X = np.arange(20)[:, None]
    model = KNN(1).fit(X, X[:, 0] % 2)
    expected = model.predict(X).tolist()
    with pytest.raises(KnnError):
        model.fit(X[:3], [7, 8, np.nan])
    assert pickle.loads(pickle.dumps(model)).predict(X).tolist() == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: KNN(0), "whole number from 1"),
        (lambda: KNN(2.5), "whole number from 1"),
        (lambda: KNN(metric="manhatan"), "Did you mean 'manhattan'"),
        (lambda: KNN().predict([[1]]), "call fit"),
        (lambda: KNN().fit([[1], [2], [3]], [0, 1, 0]), "k is 5.*3 rows"),
        (lambda: KNN(1).fit([[np.nan]], [0]), "NaN"),
        (lambda: KNN(1).fit([1, 2], [0, 1]), "shape"),
        (lambda: KNN(1).fit([["a"]], [0]), "real numbers"),
        (lambda: KNN(1).fit([[1], [2]], [0]), "one value for each"),
        (lambda: KNN(1).fit([[1], [2]], ["a", None]), "gaps"),
        (lambda: KNN(1).fit([[1]], [0]).predict([[1, 2]]), "2 columns"),
    ],
)
def test_bad_calls_are_refused(call, message):
    with pytest.raises(KnnError, match=message):
        call()
