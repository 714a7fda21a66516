import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import SAMPLES
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from knncli import KNNClassifier, KnnError, KNNRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@parametrize_with_checks([KNNClassifier(), KNNRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.fixture
def birds():
    train, test = (pd.read_csv(SAMPLES / f"penguins-{part}.csv") for part in ("train", "test"))
    return train.drop(columns="species"), train.species, test


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({}, ""),
        (
            {"k": 9, "metric": "manhattan", "ignore": ["sex"], "class_weight": "balanced"},
            "-k 9 --metric manhattan --ignore sex --class-weight balanced",
        ),
        ({"tune": True, "recall": {"Chinstrap": 0.9}}, "--tune --recall Chinstrap=0.9"),
    ],
)
def test_it_gives_the_commands_answers_and_saves_a_model(cli, birds, settings, flags):
    X, y, test = birds
    cli("fit -t species", SAMPLES / "penguins-train.csv", flags)
    expected = cli("predict model.npz --proba", SAMPLES / "penguins-test.csv")
    model = KNNClassifier(**settings).fit(X, y)
    for one in (model, pickle.loads(pickle.dumps(model))):
        assert one.predict(test).tolist() == expected.table.prediction.tolist()
        np.testing.assert_allclose(
            one.predict_proba(test), expected.table.filter(like="proba").astype(float), 1e-15
        )
    model.save("python.npz")
    assert cli("predict python.npz --proba", SAMPLES / "penguins-test.csv") == expected
    assert cli("evaluate python.npz --json", SAMPLES / "penguins-test.csv").json["metrics"][
        "accuracy"
    ] == model.score(test, test.species)
    assert Path("python.npz").stat().st_mode & 0o077 == 0


def test_a_regressor_on_an_array_scores_a_headerless_file(cli):
    X = np.random.default_rng(0).normal(size=(200, 12))
    model = KNNRegressor(weights="distance").fit(X[:150], X[:150, 0] + X[:150, 11])
    model.save("model.npz")
    np.savetxt("new.csv", X[150:], delimiter=",")
    assert (
        cli("predict model.npz new.csv --no-header").table.prediction.astype(float).tolist()
        == model.predict(X[150:]).tolist()
    )
    assert load("model.npz").settings.task == "regression"


@pytest.mark.parametrize(
    "labels",
    [[9, 10, -1], [True, False], [2.0, 10.0], ["NA", "01", "1", "x"], pd.Categorical(["x", "y"])],
)
def test_labels_come_back_as_they_were_given(labels):
    y = np.asarray(labels).repeat(5)
    X = np.arange(len(y))[:, None] // 5
    model = KNNClassifier(k=3).fit(X, y)
    assert (model.predict(X).tolist(), model.predict(X).dtype) == (y.tolist(), y.dtype)
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == y).all()


def test_in_scikit_learns_tools(birds):
    X, y, _ = birds
    assert cross_val_score(KNNClassifier(), X, y, scoring="neg_log_loss").mean() > -0.3
    search = GridSearchCV(KNNClassifier(), {"k": np.array([1, 150])}, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"k": 1}
    numbers = X.select_dtypes("number").fillna({"body_mass_g": 4000})
    assert (
        clone(make_pipeline(StandardScaler(), KNNClassifier())).fit(numbers, y).score(numbers, y)
        > 0.95
    )
    assert repr(clone(KNNRegressor(k=3))) == "KNNRegressor(k=3)"


def test_the_frames_and_labels_that_pandas_makes():
    X = pd.get_dummies(pd.DataFrame({"c": list("ab") * 5}), sparse=True).assign(x=[0.5, 9] * 5)
    X.columns, y = pd.MultiIndex.from_product([["p"], X.columns]), pd.cut([1, 9] * 5, 2)
    assert KNNClassifier().fit(X, y).predict(X).tolist() == y.tolist()


def test_it_needs_no_scikit_learn():
    script = "import sys, knncli; knncli.KNNRegressor(k=1).fit([[1], [2]], [1, 2]).predict([[1]]);"
    script += " sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: KNNClassifier(metric="manhatan").fit(X, y), "Did you mean 'manhattan'"),
        (lambda X, y: KNNClassifier(k=[1, 3]).fit(X, y), "one value of each"),
        (lambda X, y: KNNClassifier().set_params(kk=3), "Did you mean 'k'"),
        (lambda X, y: KNNClassifier().fit(X, y.mask(y.index == 3)), "gaps"),
        (lambda X, y: KNNRegressor().fit(X, y), "finite numbers"),
        (lambda X, y: KNNClassifier().fit(X, y).predict(X.drop(columns="sex")), "no column 'sex'"),
    ],
)
def test_bad_calls_are_refused(birds, call, message):
    with pytest.raises(KnnError, match=message):
        call(*birds[:2])
