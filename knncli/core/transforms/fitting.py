"""The one way to fit a pipeline to training rows."""

import numpy as np

from knncli.core.arrays import Floats, Points
from knncli.core.profile import Profile
from knncli.core.search.distances import norm
from knncli.core.transforms.clip import Clip
from knncli.core.transforms.globe import Globe
from knncli.core.transforms.impute import Impute
from knncli.core.transforms.linear import Linear
from knncli.core.transforms.pipeline import Pipeline
from knncli.core.transforms.rank import Rank
from knncli.core.transforms.scale import LARGEST_SCALED, Scale
from knncli.core.transforms.select import Select
from knncli.core.transforms.sphere import Sphere
from knncli.core.transforms.step import Step
from knncli.settings import METRICS, Settings


def varying_columns(points: Points, profile: Profile) -> Select:
    return Select(profile.low < profile.high, (points.codes != points.codes[0]).any(axis=0))


def fit_pipeline(points: Points, settings: Settings, profile: Profile | None = None) -> Pipeline:
    """The plain pipeline for these settings. `profile` is that of `points`, if it is at hand."""
    profile = profile or Profile.of(points.numbers)
    counting = varying_columns(points, profile)
    steps: list[Step] = []
    if settings.scale == "none":
        counting = Select(profile.missing < 1, np.ones_like(counting.categories))
    elif not counting.keeps_all and (counting.numbers.any() or counting.categories.any()):
        # Where nothing varies, the columns stay and count for nothing, so that every row ties.
        steps.append(counting)
        points, profile = counting.transform(points), profile[counting.numbers]
        counting = varying_columns(points, profile)

    steps.append(Impute(profile.median))
    in_vector = False if points.vectors is None else points.vectors >= 0
    centres, span = profile.median, profile.trimmed_high - profile.trimmed_low
    if settings.scale == "trimmed":
        reach = np.where(in_vector, LARGEST_SCALED, span)
        steps.append(clip := Clip(profile.trimmed_low - reach, profile.trimmed_high + reach))
        centres = centres.clip(clip.low, clip.high)
    if settings.scale == "rank":
        steps.append(rank := Rank.fit(points.numbers))
        centres = rank.transform(Points.of_numbers(centres[None])).numbers[0]
    sizes = {"trimmed": span, "range": profile.high - profile.low, "standard": profile.deviation}
    sizes_used = np.maximum(sizes.get(settings.scale, 1.0), np.finfo(float).smallest_subnormal)
    if settings.scale != "none":
        sizes_used = _with_whole_vectors(sizes_used, points, profile, settings)
    steps += _scaling(centres, np.where(counting.numbers, sizes_used, np.inf), settings)
    return Pipeline(tuple(steps), counting.categories.astype(np.float64))


def _with_whole_vectors(
    sizes: Floats, points: Points, profile: Profile, settings: Settings
) -> Floats:
    """A vector's numbers share one scale, so that it keeps its shape and counts as one column."""
    if points.vectors is None:
        return sizes
    deviations = (
        np.full(len(points.vectors), 12**-0.5) if settings.scale == "rank" else profile.deviation
    )
    sizes = sizes * np.ones(len(deviations))
    for vector in np.unique(points.vectors[points.vectors >= 0]):
        own = points.vectors == vector
        spread = norm(deviations[None, own], METRICS[settings.metric] or settings.p)[0]
        sizes[own] = max(spread * (1 if settings.scale == "standard" else 2), 1e-300)
    return sizes


def pipeline_in_units(scales: Floats, settings: Settings) -> Pipeline:
    """For numbers that have no gaps, in units that are given rather than fitted."""
    return Pipeline(_scaling(np.zeros(len(scales)), scales, settings), np.empty(0))


def _scaling(centres: Floats, scales: Floats, settings: Settings) -> tuple[Step, ...]:
    if settings.metric == "haversine":
        return (Globe(),)
    if settings.metric == "cosine":  # an angle is measured from the origin
        return Scale(np.zeros(len(scales)), scales), Sphere()
    return (Scale(centres, scales),)


def with_learned_metric(plain: Pipeline, weights: Floats, components: Floats | None) -> Pipeline:
    """Multiply each column's difference by its weight, and perhaps map the numbers after that."""
    scale = plain.final_scale
    assert scale is not None
    numbers, categories = np.split(weights, [len(scale.scales)])
    steps = (*plain.steps[:-1], Scale(scale.centres, scale.scales / numbers))
    if components is None:
        return Pipeline(steps, plain.mismatch * categories, "column weights")
    return Pipeline((*steps, Linear(components)), plain.mismatch * categories, "linear map")
