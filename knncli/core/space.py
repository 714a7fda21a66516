"""The space in which distance is measured: medians, scaling and anything that tuning learned."""

from dataclasses import dataclass, replace

import numpy as np

from knncli.core.arrays import Array, Floats, Points, row_spans
from knncli.core.metrics import Distance, unit_vectors
from knncli.core.profile import Profile, rank_knots
from knncli.core.threads import parallel_map
from knncli.settings import Settings

LARGEST_SCALED = 1e200  # keeps a far query's coordinates finite when they are mixed


@dataclass(frozen=True)
class Emphasis:
    """What tuning learns on top of a scaling."""

    weights: Floats  # (number columns, then category columns): each difference's multiplier
    mixing: Floats | None = None  # (number columns, coordinates): a linear map


@dataclass(frozen=True)
class Space:
    medians: Floats  # (number columns,)
    scales: Floats  # (number columns,); infinite for a column that does not count
    mismatch: Floats  # (category columns,); 0 for a column that does not count
    knots: Floats | None = None  # under rank scaling
    mixing: Floats | None = None

    @classmethod
    def learn(cls, points: Points, scale: str, profile: Profile | None = None) -> "Space":
        profile = profile or Profile.of(points.numbers)
        counts, category_counts = profile.varying(points)
        if scale == "none":
            counts, category_counts = profile.missing < 1, np.ones_like(category_counts)
        sizes = {"range": profile.high - profile.low, "standard": profile.deviation}.get(scale, 1.0)
        scales = np.where(counts, np.maximum(sizes, np.finfo(float).smallest_subnormal), np.inf)
        knots = rank_knots(points.numbers) if scale == "rank" else None
        return cls(profile.median, scales, category_counts.astype(np.float64), knots)

    @classmethod
    def as_given(cls, width: int) -> "Space":
        return cls(np.zeros(width), np.ones(width), np.empty(0))

    def with_emphasis(self, emphasis: Emphasis) -> "Space":
        numbers, categories = np.split(emphasis.weights, [len(self.scales)])
        scales, mismatch = self.scales / numbers, self.mismatch * categories
        return replace(self, scales=scales, mismatch=mismatch, mixing=emphasis.mixing)

    def distance(self, settings: Settings) -> Distance:
        """The distance between rows that `place` returned."""
        scales = self.scales if self.mixing is None else np.ones(self.mixing.shape[1])
        if settings.metric == "cosine":
            scales = np.ones(len(scales) + 2)
        return Distance(settings.metric, settings.p, scales, self.mismatch)

    def place(self, points: Points, metric: str, *, are_queries: bool) -> Points:
        """Rows ready to be measured. Plain scaling is left to `Distance`, which spares a copy."""
        numbers = points.numbers
        has_gaps = numbers.dtype.kind == "f" and np.isnan(numbers.min(initial=0))
        if not has_gaps and self.knots is None and self.mixing is None and metric != "cosine":
            return points

        def transform(span: slice) -> Floats:
            values: Floats
            if self.mixing is not None:
                # Unlike BLAS, einsum rounds a row the same in a batch of any size.
                values = np.einsum("ij,kj->ik", self.centred(numbers[span]), self.mixing.T.copy())
            elif metric == "cosine":
                values = self._scaled(self.filled(numbers[span]))
            else:
                values = self.filled(numbers[span])
            return unit_vectors(values, are_queries=are_queries) if metric == "cosine" else values

        placed = np.empty((len(numbers), transform(slice(0)).shape[1]))
        parallel_map(
            lambda span: np.copyto(placed[span], transform(span)),
            row_spans(len(numbers), min(numbers.shape[1], 32), 1 << 17),
        )
        return Points(placed, points.codes)

    def filled(self, numbers: Array) -> Floats:
        """Numbers with medians for gaps, as ranks from 0 to 1 under rank scaling."""
        values = np.ascontiguousarray(
            np.where(np.isnan(numbers), self.medians, numbers), np.float64
        )
        if self.knots is not None:
            for column, knots in zip(values.T, self.knots, strict=True):
                column[:] = _ranks(column, knots)
        return values

    def centred(self, numbers: Array) -> Floats:
        """Each column's scaled difference from its median, before any mixing."""
        return self._scaled(self.filled(numbers) - self.filled(self.medians[None]))

    def _scaled(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.clip(values / self.scales, -LARGEST_SCALED, LARGEST_SCALED)


def _ranks(values: Floats, knots: Floats) -> Floats:
    distinct, first, count = np.unique(knots, return_index=True, return_counts=True)
    middles = (first + (count - 1) / 2) / (len(knots) - 1)
    if len(distinct) == 1:
        return np.full(len(values), middles[0])
    # Not np.interp, whose slopes overflow between knots that are very close.
    inside = values.clip(distinct[0], distinct[-1])
    below = np.searchsorted(distinct[1:-1], inside, side="right")
    share = (inside - distinct[below]) / np.diff(distinct)[below]
    ranks: Floats = middles[below] + share * np.diff(middles)[below]
    return ranks
