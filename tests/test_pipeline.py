"""Transformed spaces and row weights, against the reference; and learning's gradients."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from reference import Reference, quantile

import knncli
from knncli import KNN
from knncli.core.arrays import Points
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Labels, Quantities
from knncli.core.search import plan
from knncli.core.selection import nca
from knncli.core.transforms.fitting import fit_pipeline, with_learned_metric
from knncli.settings import Settings


def mixed_points(rng, size):
    numbers = np.column_stack(
        [rng.lognormal(size=size), rng.integers(4, size=size), rng.normal(size=size)]
    )
    numbers[rng.random(size) < 0.15, 2] = np.nan
    return Points(numbers, rng.integers(3, size=(size, 1)).astype(np.int32))


def as_rows(numbers, codes):
    return [
        [*(None if np.isnan(value) else value for value in row), *map(str, levels)]
        for row, levels in zip(numbers.tolist(), codes.tolist(), strict=True)
    ]


def assert_answers_match(predictor, queries, reference, rows):
    found = predictor.predict(queries, ["neighbours", "proba"])
    for place, row in enumerate(rows):
        assert found.neighbours[place].tolist() == reference.neighbours(row)
        assert found.distances[place] == pytest.approx(
            sorted(reference.distances(row))[: reference.k]
        )
        winner, shares = reference.classify(row)
        assert found.values[place] == winner
        assert found.proba[place] == pytest.approx([shares.get(label, 0) for label in range(3)])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_rank_scaling_matches_the_reference(metric):
    rng = np.random.default_rng(0)
    train, new, labels = mixed_points(rng, 90), mixed_points(rng, 20), rng.integers(3, size=90)
    columns = list(zip(*as_rows(train.numbers, train.codes), strict=True))

    def ranked(points):
        return [
            [*(quantile(row[place], columns[place]) for place in range(3)), row[3]]
            for row in as_rows(points.numbers, points.codes)
        ]

    settings = Settings(k=4, metric=metric, scale="rank")
    predictor = Predictor(train, Labels(labels, 3), fit_pipeline(train, settings), settings)
    reference = Reference(ranked(train), labels.tolist(), k=4, metric=metric)
    assert_answers_match(predictor, new, reference, ranked(new))


@pytest.mark.parametrize("mixes", [False, True])
def test_a_learned_metric_matches_the_reference(mixes):
    rng = np.random.default_rng(1)
    train, new, labels = mixed_points(rng, 150), mixed_points(rng, 20), rng.integers(3, size=150)
    weights, components = rng.uniform(0.2, 3, 4), rng.normal(size=(2, 3)) if mixes else np.eye(3)
    medians, deviations = np.nanmedian(train.numbers, axis=0), np.nanstd(train.numbers, axis=0)

    def coordinates(points):
        numbers = np.where(np.isnan(points.numbers), medians, points.numbers) / deviations
        indicators = np.eye(3)[points.codes[:, 0]] * weights[3] / 2**0.5
        return np.hstack([numbers * weights[:3] @ components.T, indicators]).tolist()

    settings = Settings(k=5, scale="standard", weights="distance")
    pipeline = with_learned_metric(
        fit_pipeline(train, settings), weights, components if mixes else None
    )
    reference = Reference(coordinates(train), labels.tolist(), k=5, weights="distance")
    predictor = Predictor(train, Labels(labels, 3), pipeline, settings)
    assert_answers_match(predictor, new, reference, coordinates(new))


@pytest.mark.parametrize("sort", ["quantities", "labels", "balanced"])
@pytest.mark.parametrize("levels", [3, 1000])
def test_row_weights_match_the_reference_with_and_without_each_row(sort, levels):
    rng = np.random.default_rng(2)
    points = Points.of_numbers(rng.integers(levels, size=(60, 2)).astype(float))
    values, weights = rng.integers(3, size=60), rng.uniform(0.1, 5, 60)
    targets = (
        Quantities(values * 1.0, weights=weights)
        if sort == "quantities"
        else Labels(values, 3, weights=weights)
    )
    settings = Settings(
        k=7, scale="none", class_weight="balanced" if sort == "balanced" else "none"
    )
    predictor = Predictor(points, targets, fit_pipeline(points, settings), settings)
    for queries in (points, np.arange(60)):
        found = predictor.predict(queries, ["proba"])
        for row, query in enumerate(points.numbers.tolist()):
            kept = (np.arange(60) != row) | (queries is points)
            reference = Reference(
                points.numbers[kept].tolist(),
                values[kept].tolist(),
                k=7,
                balanced=sort == "balanced",
                row_weights=weights[kept].tolist(),
            )
            if sort == "quantities":
                assert found.values[row] == pytest.approx(reference.regress(query))
            else:
                shares = reference.classify(query)[1]
                assert found.proba[row] == pytest.approx(
                    [shares.get(label, 0) for label in range(3)]
                )


@pytest.mark.parametrize(("power", "mixes"), [(1, False), (2, False), (2, True)])
@pytest.mark.parametrize("has_classes", [True, False])
def test_metric_learning_gradients_match_finite_differences(power, mixes, has_classes):
    rng, anchors = np.random.default_rng(3), 6
    numbers, codes = rng.normal(size=(20, 3)), rng.integers(3, size=(2, 20))
    values = rng.integers(3, size=20) if has_classes else 3 * rng.normal(size=20)
    targets, row_weights = Labels(values, 3) if has_classes else Quantities(values), rng.random(20)
    training = nca.TrainingSet(numbers, np.ones(3), codes, targets, row_weights)

    def loss(parameters):
        weights, total = np.exp(parameters[:5]), 0
        placed = numbers * weights[:3] @ (parameters[5:].reshape(3, 2) if mixes else np.eye(3))
        for row in range(anchors):
            distances = (np.abs(placed - placed[row]) ** power).sum(axis=1)
            distances += weights[3:] ** power @ (codes != codes[:, row, None])
            votes = np.exp(-distances) * (np.arange(20) != row)
            outcome = np.average(values == values[row] if has_classes else values, weights=votes)
            error = abs(outcome - values[row])
            huber = error**2 if error < nca.HUBER else nca.HUBER * (2 * error - nca.HUBER)
            total += row_weights[row] * (-np.log(outcome + nca.LOG_FLOOR) if has_classes else huber)
        return total / anchors

    start, rows = rng.normal(size=11 if mixes else 5) / 3, np.arange(20)
    components = start[5:].reshape(3, 2) if mixes else None
    distances, backward = nca.powered_distances(
        training, rows, anchors, np.exp(start[:5]), components, power
    )
    found = np.concatenate(
        [part.ravel() for part in backward(nca.loss_gradient(training, rows, distances))]
    )
    expected = [
        (loss(start + step) - loss(start - step)) / 2e-6 for step in 1e-6 * np.eye(len(start))
    ]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_planner_falls_back_to_a_precise_kernel_when_margins_admit_too_much(monkeypatch):
    made = []

    def recorded(*arguments, shortlists=plan.shortlists, **options):
        for shortlist in shortlists(*arguments, **options):
            made.append(shortlist)
            yield shortlist

    monkeypatch.setattr(plan, "shortlists", recorded)
    rng = np.random.default_rng(4)
    for apart, falls_back in ((0, False), (1e7, True)):  # float32 cannot see inside far clusters
        made.clear()
        rows = rng.normal(size=(3100, 8)) + apart * rng.integers(3, size=(3100, 1))
        train, queries = rows[:3000], rows[3000:]
        model = KNN(3).fit(train, np.zeros(3000))
        expected = np.sort(np.linalg.norm(train - queries[:, None], axis=2))[:, :3]
        for _ in range(2):
            np.testing.assert_allclose(model.kneighbors(queries)[0], expected)
        assert (len(made) > 1) == falls_back


def test_first_searches_at_once_build_one_index(monkeypatch):
    built, together = [], threading.Barrier(4)

    class Counted(plan.Planner):
        def __init__(self, *arguments):
            built.append(self)
            threading.Event().wait(0.05)
            super().__init__(*arguments)

    def search(_):
        together.wait()
        return model.kneighbors(rows[:50])[1][:, 0].tolist()

    monkeypatch.setattr(plan, "Planner", Counted)
    rows = np.random.default_rng(5).normal(size=(2000, 3))
    model = KNN(1).fit(rows, np.zeros(2000))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(search, range(4))) == [list(range(50))] * 4
    assert len(built) == 1


def test_a_loaded_model_survives_pickling_after_use(penguins):
    frame, model = pd.read_csv(penguins), knncli.load("model.npz")
    expected = model.predict(frame).tolist()
    assert pickle.loads(pickle.dumps(model)).predict(frame).tolist() == expected
