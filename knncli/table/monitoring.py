"""Notice when new rows are unlike the training rows in ways that mean a broken feed."""

from collections import Counter
from dataclasses import dataclass, field
from math import log

import numpy as np

from knncli.core.arrays import Array, Mask, any_in_row
from knncli.core.profile import Profile
from knncli.core.selection.scores import Metrics, ratio
from knncli.errors import counted, quoted
from knncli.table.dataset import Dataset
from knncli.table.encode import Encoded
from knncli.table.schema import DATE

SIGNS = ("missing", "unseen", "out_of_range", "errors")
MOST_WARNINGS = 20
LATER = 20 * 365 * 86_400  # seconds by which dates may move on
FEWEST_DEAD_ROWS = 50
NEARLY_ALWAYS = 0.9  # the share of training rows that had a value


@dataclass
class InputStatistics:
    """Counts over the rows so far. Columns are named by their place in `Schema.measured`."""

    rows: int = 0
    rows_with: Counter[str] = field(default_factory=Counter)
    cells: Counter[tuple[str, int]] = field(default_factory=Counter)
    unseen_examples: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, encoded: Encoded, profile: Profile) -> InputStatistics:
        numbers, width = encoded.points.numbers, len(profile.low)
        span = profile.high - profile.low
        statistics = cls(len(numbers), unseen_examples=encoded.unseen_examples)
        statistics.rows_with["errors"] = int(encoded.bad.sum())
        statistics._count("missing", encoded.missing)
        statistics._count("unseen", encoded.unseen, width)
        reach = np.where([one.kind == DATE for one in encoded.schema.numeric], LATER, 0)
        outside = (numbers < profile.low - span) | (
            numbers > profile.high + np.maximum(span, reach)
        )
        statistics._count(
            "out_of_range", outside & np.isfinite(numbers) if outside.any() else outside
        )
        # Values divided by 1,000 stay within a range's reach of a column that starts near 0.
        if len(far_from_zero := np.flatnonzero(profile.low > span / 100)):
            values = numbers[:, far_from_zero]
            shrunk = np.zeros(numbers.shape, bool)
            shrunk[:, far_from_zero] = np.abs(values) < profile.low[far_from_zero] / 5
            statistics._count("shrunk", shrunk & ~outside)
        return statistics

    def _count(self, sign: str, found: Mask, first_column: int = 0) -> None:
        if found.any():
            self.rows_with[sign] = int(any_in_row(found).sum())
            counts: Array = np.count_nonzero(found, axis=0)
            for column in np.flatnonzero(counts).tolist():
                self.cells[sign, first_column + column] = int(counts[column])

    def add(self, other: InputStatistics) -> None:
        self.rows += other.rows
        self.rows_with += other.rows_with
        self.cells += other.cells
        self.unseen_examples = other.unseen_examples | self.unseen_examples

    def metrics(self) -> Metrics:
        return {"rows": self.rows} | {
            sign: ratio(self.rows_with[sign], self.rows) for sign in SIGNS
        }

    def dead_columns(self, data: Dataset, profile: Profile) -> list[str]:
        """Features that training nearly always had, and that none of these rows has."""
        return [
            data.schema.measured[column].name
            for (sign, column), count in sorted(self.cells.items())
            if sign == "missing"
            and count == self.rows >= FEWEST_DEAD_ROWS
            and data.missing_share(column, profile) <= 1 - NEARLY_ALWAYS
        ]

    def warnings(self, data: Dataset, profile: Profile) -> list[str]:
        return capped(list(self.warnings_by_sign(data, profile).values()))

    def warnings_by_sign(self, data: Dataset, profile: Profile) -> dict[tuple[str, int], str]:
        # One warning serves all of a vector's numbers.
        firsts = {
            (sign, data.schema.measured[column].name): column
            for sign, column in sorted(self.cells, reverse=True)
        }
        keys = sorted(
            ((sign, column) for (sign, _), column in firsts.items()), key=lambda key: key[::-1]
        )
        return {key: text for key in keys if (text := self._warning(*key, data, profile))}

    def _warning(self, sign: str, column: int, data: Dataset, profile: Profile) -> str | None:
        feature, count = data.schema.measured[column], self.cells[sign, column]
        subject = f"Column {quoted(feature.name)}"
        if sign == "unseen":
            example = quoted(self.unseen_examples[feature.name])
            return f"{subject} has {counted(count, 'value')} unseen in training, such as {example}."
        if sign == "missing":
            usual = data.missing_share(column, profile)
            has_risen = count / self.rows > usual + 0.1 * (1 - usual)
            if not (has_risen and _beyond_chance(count, self.rows, usual)):
                return None
            return (
                f"{subject} is missing in {count / self.rows:.0%} of rows, against "
                f"{usual:.0%} in training."
            )
        if sign == "shrunk" and (count < self.rows / 2 or count < 10):
            return None
        low, high = (feature.spelled(bound[column], 6) for bound in (profile.low, profile.high))
        return (
            f"{subject} has {counted(count, 'value')} far outside the training "
            f"range, {low} to {high}. "
            "Have its units changed?"
        )


def _beyond_chance(count: int, rows: int, usual: float) -> bool:
    """A G-test at three standard errors. The normal approximation cries wolf on a few rows."""
    cells = ((count, rows * usual), (rows - count, rows * (1 - usual)))
    return usual == 0 or 2 * sum(seen * log(seen / due) for seen, due in cells if seen) > 3**2


def far_value_warnings(data: Dataset, profile: Profile) -> list[str]:
    """Name the training values that trimmed scaling sets aside."""
    warnings = []
    is_low, is_high = profile.low < profile.trimmed_low, profile.high > profile.trimmed_high
    for column in np.flatnonzero(is_low | is_high).tolist():
        feature, values = data.schema.numeric[column], data.points.numbers[:, column]
        if feature.size:  # which is not trimmed
            continue
        low, high = profile.trimmed_low[column], profile.trimmed_high[column]
        count = counted(int(np.count_nonzero((values < low) | (values > high))), "value")
        example = (profile.low if is_low[column] else profile.high)[column]
        warnings.append(
            f"Column {quoted(feature.name)} has {count} far outside the rest, such as "
            f"{feature.spelled(example)}, so it is scaled by {feature.spelled(low, 6)} to "
            f"{feature.spelled(high, 6)}. If that means missing, use --na."
        )
    return capped(warnings)


def capped(warnings: list[str]) -> list[str]:
    if len(warnings) <= MOST_WARNINGS:
        return warnings
    return [
        *warnings[:MOST_WARNINGS],
        f"And {len(warnings) - MOST_WARNINGS:,} more warnings like these.",
    ]
