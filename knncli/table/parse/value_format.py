"""How one file spells its numbers, dates and missing values."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from knncli.parsers import TWO_WAY_MARKER


@dataclass(frozen=True)
class ValueFormat:
    decimal: str | None = None  # None until the file shows it
    thousands: str | None = None
    na: tuple[str, ...] = ()  # the user's markers of a missing value, as given
    date_format: str | None = None  # the user's
    # By column. More than one, while day and month have not been told apart.
    date_formats: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    durations_in_ticks: bool = False  # rather than seconds, for models trained that way

    def with_decimal(self, mark: str) -> ValueFormat:
        thousands = None if self.thousands == mark else self.thousands
        return replace(self, decimal=mark, thousands=thousands)

    def with_dates(self, column: str, patterns: tuple[str, ...]) -> ValueFormat:
        return replace(self, date_formats={**self.date_formats, column: patterns})

    @property
    def two_way_markers(self) -> list[str]:
        return [marker for marker in self.na if re.fullmatch(TWO_WAY_MARKER, marker)]

    @property
    def markers(self) -> tuple[str, ...]:
        """`99,0` is one number where the comma marks decimals, and two markers elsewhere."""
        most = None if self.decimal == "." else 1
        return tuple(part for marker in self.na for part in marker.split(",")[:most])
