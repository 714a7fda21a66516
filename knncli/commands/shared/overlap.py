"""Warn when a stream of test rows copies training rows, exactly or but for rounding."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Floats, Points, merged_sample, spread_sample
from knncli.core.diagnostics.leakage import may_be_copies, rounded_copies, usual_rounded_share
from knncli.core.predict.predictor import Prediction
from knncli.model import Model

NOTABLE = 0.05  # of the rows
MOST_SAMPLED = 500


@dataclass(frozen=True)
class Overlap:
    rows: int
    copies: int  # exact ones
    sample: Floats  # a row's numbers and codes, and then whether it may be a rounded copy

    @classmethod
    def of(cls, model: Model, points: Points, found: Prediction) -> Overlap:
        rows = spread_sample(len(points), MOST_SAMPLED)
        own, nearest = points[rows], model.data.points[found.nearest_row[rows]]
        is_suspect = may_be_copies(own, nearest, model.profile.deviation) & (
            found.nearest[rows] > 0
        )
        sample = np.column_stack([own.numbers, own.codes, is_suspect])
        return cls(len(points), int(np.count_nonzero(found.nearest == 0)), sample)

    def __add__(self, other: Overlap) -> Overlap:
        sample = merged_sample(self.sample, self.rows, other.sample, other.rows, MOST_SAMPLED)
        return Overlap(self.rows + other.rows, self.copies + other.copies, sample)

    def warnings(self, model: Model) -> list[str]:
        if self.rows < 2:
            return []
        share, usual = self.copies / self.rows, model.predictor.searcher.duplicated_share
        suspects, rounded = self.sample[self.sample[:, -1] > 0, :-1], 0.0
        if self._is_notable(share + len(suspects) / len(self.sample), usual):
            numbers, codes = np.hsplit(suspects, [len(model.schema.numeric)])
            is_copy, _ = rounded_copies(
                model.plain_searcher, Points(numbers, codes.astype(np.int32))
            )
            rounded = int(is_copy.sum()) / len(self.sample)
        if rounded and self._is_notable(share + rounded, usual):
            usual += usual_rounded_share(model.plain_searcher)
        if not self._is_notable(share + rounded, usual):
            return []
        return [
            f"Possible leakage: {min(share + rounded, 1):.0%} of these rows copy a training row"
            f"{', allowing for rounding' * bool(rounded)}, against {usual:.0%} within the training "
            "set. The scores may be too high."
        ]

    def _is_notable(self, share: float, usual: float) -> bool:
        chance = 3 * (usual * max(1 - usual, 0) / self.rows) ** 0.5
        return bool(share * self.rows > 1.5 and share - usual > max(NOTABLE, chance))
