"""Flatten rows to two coordinates, and predict over the plane that they span."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from knncli.core.arrays import Array, Floats, Points
from knncli.core.predictor import Predictor
from knncli.core.profile import Profile
from knncli.core.search.projection import principal_directions
from knncli.core.space import Space
from knncli.core.targets import Targets
from knncli.settings import Settings

MOST_INDICATORS = 12  # levels per category column that shape the components
PIXELS = 240  # along each axis


@dataclass(frozen=True)
class Plane:
    locate: Callable[[Points], Floats]  # (rows, 2)
    units: Floats  # (2,): the length along each axis that counts as 1
    variance_shares: Floats | None = None  # (2,), for principal components


def principal_plane(predictor: Predictor, sample: Points) -> Plane:
    distance = predictor.index.distance
    commonest = [
        np.argsort(-np.bincount(codes), kind="stable")[:MOST_INDICATORS] for codes in sample.codes.T
    ]

    def coordinates(points: Points) -> Floats:
        # Two unequal levels differ in two indicators, and must come out one mismatch apart.
        indicators = [
            (codes[:, None] == levels) * (mismatch / np.sqrt(2))
            for codes, levels, mismatch in zip(
                points.codes.T, commonest, distance.mismatch, strict=True
            )
        ]
        numbers = predictor.place(points).numbers / distance.scales
        return np.hstack([numbers, *indicators, np.zeros((len(points), 1))])  # at least two columns

    rows = coordinates(sample)
    centre = rows.mean(axis=0)
    directions = principal_directions(rows, min(rows.shape[1], 16))[0][:, :2]
    directions *= np.where(directions.max(axis=0) < -directions.min(axis=0), -1, 1)
    shares = ((rows - centre) @ directions).var(axis=0) / (rows.var(axis=0).sum() or 1)
    return Plane(lambda points: (coordinates(points) - centre) @ directions, np.ones(2), shares)


def column_plane(space: Space, columns: list[int], profile: Profile) -> Plane:
    """Two columns in their own units; a category is placed by its code."""

    def locate(points: Points) -> Floats:
        numbers = np.where(np.isnan(points.numbers), space.medians, points.numbers)
        return np.hstack([numbers, points.codes], dtype=np.float64)[:, columns]

    is_plain = space.knots is None and space.mixing is None
    scales = space.scales if is_plain else np.maximum(profile.high - profile.low, 1e-300)
    return Plane(locate, np.concatenate([scales, np.ones(len(space.mismatch))])[columns])


def regions(
    plane: Plane, training: Floats, targets: Targets, others: Floats, settings: Settings
) -> tuple[tuple[float, float, float, float], Array]:
    """The bounds of the picture, and what neighbours on the plane alone predict at each pixel."""
    every = np.vstack([training, others])
    low, high = every.min(axis=0), every.max(axis=0)
    margin = np.where(high > low, 0.05 * (high - low), np.maximum(np.abs(low) / 100, 0.5))
    low, high = low - margin, high + margin
    pixels = np.stack(np.meshgrid(*np.linspace(low, high, PIXELS).T), axis=-1).reshape(-1, 2)
    metric = "euclidean" if settings.metric == "cosine" else settings.metric
    flat = replace(settings, k=min(settings.k, len(training)), metric=metric)
    predictor = Predictor(
        Points.of_numbers(training), targets, Space(np.zeros(2), plane.units, np.empty(0)), flat
    )
    shading = predictor.predict(Points.of_numbers(pixels))["prediction"].reshape(PIXELS, PIXELS)
    return (low[0], high[0], low[1], high[1]), shading
