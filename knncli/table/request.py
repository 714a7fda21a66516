"""The columns that a job asks a table for, and where that table has them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from knncli import limits
from knncli.errors import KnnError, did_you_mean, listed, quoted
from knncli.table.infer.column_names import has_id_name
from knncli.table.names import is_unnamed, match_names
from knncli.table.parse.value_format import ValueFormat


@dataclass(frozen=True)
class Request:
    """The columns to read."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()  # required too, and wanted as written
    keep_all: bool = False
    keep_ids: bool = False  # any further columns that are named like an id
    is_whole: bool = False  # for training, where every column may be a feature
    numbers: tuple[str, ...] = ()  # that may hold numbers, and so may show the decimal mark
    parsed: frozenset[str] = frozenset()  # of those, the ones whose text is not needed
    summed: tuple[str, ...] = ()  # of those, the ones that may show a row of totals
    dates: Mapping[str, str | None] = field(default_factory=dict)  # with training's formats
    stored: ValueFormat = field(default_factory=ValueFormat)  # how training spelled its values
    without_target: tuple[str, ...] = ()  # what a headerless file this wide calls its columns

    def keeping(self, names: tuple[str, ...], keep_all: bool) -> Request:
        return replace(self, kept=names, keep_all=keep_all)

    def locate(self, header: Sequence[str], source: str, advice: str = "") -> Located:
        if len(header) > limits.COLUMNS:
            raise KnnError(
                f"{source} has {len(header):,} columns; the limit is {limits.COLUMNS:,}."
            )
        if repeated := [name for name, count in Counter(header).items() if count > 1]:
            raise KnnError(
                f"{source} has more than one column named "
                f"{listed(repeated)}.{advice or ' Rename one.'}"
            )
        names = match_names(self.required + self.optional, header)
        kept = match_names(self.kept, header)
        absent = [name for name in self.required if name not in names]
        if absent := absent + [name for name in self.kept if name not in kept]:
            spare = set(header) - set(names.values())
            hint = advice or did_you_mean(absent[0], spare) or f" It has {listed(header, 30)}."
            subject = (
                f"column {quoted(absent[0])}"
                if len(absent) == 1
                else f"columns {listed(absent, 200)}"
            )
            raise KnnError(f"{source} has no {subject}.{hint}")
        kept |= {name: name for name in header if self.keep_all}
        kept = {name: kept[name] for name in (header if self.keep_all else self.kept)}
        if self.keep_ids:
            kept |= {name: name for name in header if has_id_name(name) and not is_unnamed(name)}
        return Located(tuple(header), names, kept)


@dataclass(frozen=True)
class Located:
    """Where a request's columns are. Each dict maps a name that was asked for to the table's."""

    header: tuple[str, ...]
    names: dict[str, str]
    kept: dict[str, str]

    @property
    def used(self) -> list[str]:
        wanted = {*self.names.values(), *self.kept.values()}
        return [name for name in self.header if name in wanted]

    @cached_property
    def asked_as(self) -> dict[str, str]:
        return {own: name for name, own in self.names.items()}

    def parsable(self, request: Request) -> set[str]:
        """The table's columns that a reader may hand over as floats, which is faster."""
        as_written = {own for name, own in self.names.items() if name not in request.parsed}
        return set(self.names.values()) - as_written - set(self.kept.values())
