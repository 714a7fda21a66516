"""Flatten rows to two coordinates, and predict over the plane that they span."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knncli.core.arrays import Array, Floats, Points
from knncli.core.predict.predictor import Predictor
from knncli.core.predict.targets import Targets
from knncli.core.predict.threshold import Threshold
from knncli.core.profile import Profile
from knncli.core.search.projection import principal_directions
from knncli.core.search.searcher import Searcher
from knncli.core.transforms.fitting import pipeline_in_units
from knncli.core.transforms.pipeline import Pipeline
from knncli.core.transforms.rank import Rank
from knncli.settings import Settings

MOST_INDICATORS = 12  # levels per category column that shape the components
FADE = 0.04  # of the picture's width
PIXELS = 240  # along each axis


@dataclass(frozen=True)
class Plane:
    locate: Callable[[Points], Floats]  # (rows, 2)
    units: Floats  # (2,): the length along each axis that counts as 1
    variance_shares: Floats | None = None  # (2,), for principal components


class Regions(NamedTuple):
    """The arrays have a value for each pixel, bottom row first."""

    extent: tuple[float, float, float, float]
    predictions: Array
    nearness: Floats  # 1 among the rows, falling to 0 where there are none


def principal_plane(predictor: Predictor, sample: Points) -> Plane:
    distance = predictor.searcher.distance
    transform = predictor.searcher.transform
    commonest = [
        np.argsort(-np.bincount(codes), kind="stable")[:MOST_INDICATORS]
        for codes in transform(sample).codes.T
    ]

    def coordinates(points: Points) -> Floats:
        points = transform(points)
        # Two unequal levels differ in two indicators, and must come out one mismatch apart.
        indicators = [
            (codes[:, None] == levels) * (mismatch / np.sqrt(2))
            for codes, levels, mismatch in zip(
                points.codes.T, commonest, distance.mismatch, strict=True
            )
        ]
        numbers = points.numbers / distance.scales
        return np.hstack([numbers, *indicators, np.zeros((len(points), 1))])  # at least two columns

    rows = coordinates(sample)
    centre = rows.mean(axis=0)
    directions = principal_directions(rows, min(rows.shape[1], 16))[0][:, :2]
    directions *= np.where(directions.max(axis=0) < -directions.min(axis=0), -1, 1)
    shares = ((rows - centre) @ directions).var(axis=0) / (rows.var(axis=0).sum() or 1)
    return Plane(lambda points: (coordinates(points) - centre) @ directions, np.ones(2), shares)


def column_plane(pipeline: Pipeline, columns: list[int], profile: Profile) -> Plane:
    """Two columns in their own units; a category is placed by its code."""

    def locate(points: Points) -> Floats:
        numbers = np.where(np.isnan(points.numbers), profile.median, points.numbers)
        return np.hstack([numbers, points.codes], dtype=np.float64)[:, columns]

    scale, units = pipeline.final_scale, np.maximum(profile.high - profile.low, 1e-300)
    if scale and not any(isinstance(step, Rank) for step in pipeline.steps):
        units = scale.scales
    lengths = [units[column] if column < len(units) else 1.0 for column in columns]
    return Plane(locate, np.array(lengths))


def regions(
    plane: Plane,
    training: Floats,
    targets: Targets,
    others: Floats,
    settings: Settings,
    threshold: Threshold | None,
) -> Regions:
    """The bounds of the picture, and what neighbours on the plane alone predict at each pixel."""
    every = np.vstack([training, others])
    low, high = every.min(axis=0), every.max(axis=0)
    margin = np.where(high > low, 0.05 * (high - low), np.maximum(np.abs(low) / 100, 0.5))
    low, high = low - margin, high + margin
    pixels = np.stack(np.meshgrid(*np.linspace(low, high, PIXELS).T), axis=-1).reshape(-1, 2)
    metric = "euclidean" if settings.metric in ("cosine", "haversine") else settings.metric
    flat = replace(settings, k=min(settings.k, len(training)), metric=metric, temperature=None)
    predictor = Predictor(
        Points.of_numbers(training), targets, pipeline_in_units(plane.units, flat), flat, threshold
    )
    shading = predictor.predict(Points.of_numbers(pixels)).values.reshape(PIXELS, PIXELS)
    # In shares of the picture, as the eye measures it.
    dots = Searcher(
        Points.of_numbers(training), pipeline_in_units(high - low, Settings()), "euclidean", 2
    )
    gaps = dots.nearest(Points.of_numbers(pixels), 1).distances.reshape(PIXELS, PIXELS)
    reach = max(FADE, 0.7 / len(training) ** 0.5)
    return Regions(
        (low[0], high[0], low[1], high[1]), shading, np.exp(-np.square(gaps / reach) / 2)
    )
