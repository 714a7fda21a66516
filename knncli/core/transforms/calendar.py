"""Add the parts of a date that repeat: its hour, weekday and season."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Array, Floats, Ints, Mask, Points
from knncli.core.transforms.step import Shape, Step

DAY = 86_400.0
# Each part's period, and the steps that it moves in, in seconds.
PARTS = np.array([[DAY, 60], [7 * DAY, DAY], [365.2425 * DAY, DAY]])
MONDAY = 4 * DAY  # the first after 1 January 1970
FEWEST_CYCLES = 1.5  # with fewer, a part only stands in for the date itself


@dataclass(frozen=True, eq=False)
class Calendar(Step):
    name = "calendar"
    keeps_columns = False

    kept: Mask  # (number columns,): those that go on as they are
    sources: Ints  # for each new column, its date column
    parts: Ints  # and its place in PARTS

    @classmethod
    def fit(cls, numbers: Array, dates: list[int], without: int | None) -> Calendar:
        """The parts that vary. The column `without` gives only its parts."""
        found = []
        for column in dates:
            seconds = numbers[~np.isnan(numbers[:, column]), column].astype(np.float64)
            for part, (period, _) in enumerate(PARTS if len(seconds) else ()):
                if np.ptp(seconds) >= FEWEST_CYCLES * period and np.ptp(_part(seconds, part)):
                    found.append((column, part))
        sources, parts = np.array(found, np.intp).reshape(-1, 2).T.copy()
        return cls(np.arange(numbers.shape[1]) != without, sources, parts)

    def transform(self, rows: Points) -> Points:
        added = _part(rows.numbers[:, self.sources].astype(np.float64), self.parts)
        return rows.with_numbers(np.hstack([rows.numbers[:, self.kept], added]))

    def checked_shape(self, given: Shape) -> Shape:
        kept, sources = (
            self.require("kept", (given.numbers,), "b"),
            self.require("sources", (None,), "i"),
        )
        parts = self.require("parts", sources.shape, "i")
        self.check(((sources >= 0) & (sources < given.numbers)).all(), "sources")
        self.check(((parts >= 0) & (parts < len(PARTS))).all(), "parts")
        return given._replace(numbers=int(kept.sum()) + len(parts))


def _part(seconds: Floats, part: int | Ints) -> Floats:
    period, step = PARTS[part].T
    position: Floats = (seconds - MONDAY) % period // step
    return position
