"""Match the columns that a job needs to the ones that a table has."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())


def folded(name: str) -> str:
    return tidy(name).casefold()


def header_names(fields: Iterable[str]) -> list[str]:
    """Tidy names. A column without one is called what pandas would call it."""
    return [tidy(text) or f"Unnamed: {place}" for place, text in enumerate(fields)]


def is_unnamed(name: str) -> bool:
    return bool(re.fullmatch(r"Unnamed: \d+(\.\d+)*|__index_level_\d+__", name))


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
