"""Match the columns that a job needs to the ones that a table has."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from knncli import limits
from knncli.errors import KnnError, did_you_mean, listed, quoted


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def folded(name: str) -> str:
    return tidy(name).casefold()


def header_names(fields: Iterable[str]) -> list[str]:
    """Tidy names. A column without one is called what pandas would call it."""
    return [tidy(text) or f"Unnamed: {place}" for place, text in enumerate(fields)]


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", name))


def match_names(wanted: Iterable[str], available: Sequence[str]) -> dict[str, str]:
    """Exactly first, then ignoring case and surrounding spaces, where that leaves one choice."""
    names, exact = list(dict.fromkeys(wanted)), set(available)
    found = {name: name for name in names if name in exact}
    if len(found) < len(names):
        spare = defaultdict(list)
        for name in available:
            if name not in found:
                spare[folded(name)].append(name)
        claims = Counter(folded(name) for name in names if name not in found)
        for name in names:
            if name not in found and len(spare[folded(name)]) == claims[folded(name)] == 1:
                found[name] = spare[folded(name)][0]
    return found


@dataclass(frozen=True)
class Request:
    """The columns to read."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()  # required too, and wanted as written
    keep_all: bool = False
    # Columns that may arrive parsed, which is faster. The caller may change this between batches.
    numbers: set[str] = field(default_factory=set)

    def locate(self, header: Sequence[str], source: str, advice: str = "") -> "Located":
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
