"""The errors that users are meant to see, each with its exit code."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_ACTIVE = re.compile(
    "[\\x00-\\x1f\\x7f-\\x9f\\u2028-\\u202e\\u2066-\\u2069\\ud800-\\udfff\\ufffe\\uffff]"
)


class KnnError(ValueError):
    """Bad data, a bad model or failed I/O. The message is complete without a traceback."""

    exit_code = 1


class UsageError(KnnError):
    """A bad option or config file."""

    exit_code = 2


def printable(text: object) -> str:
    """Spell out the characters that a terminal would act on, such as escapes and line breaks."""
    return _ACTIVE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def quoted(text: object, limit: int = 60) -> str:
    """Quote a user's text for a message, cut short if it would swamp the line."""
    spelled = str(text)
    return f"'{spelled}'" if len(spelled) <= limit else f"'{spelled[:limit]}...'"


def listed(names: Iterable[object], limit: int = 8) -> str:
    """Quote the first few names and count the rest."""
    every = list(names)
    shown = ", ".join(quoted(name) for name in every[:limit])
    return shown if len(every) <= limit else f"{shown} and {len(every) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """Spell '1 row' or '1,200 rows'."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{count:,} {noun if count == 1 else plural}"


def did_you_mean(typed: str, choices: Iterable[str]) -> str:
    """A sentence that suggests the closest choice, or nothing when none is close."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = get_close_matches(typed.casefold()[:200], by_folded, n=1)
    return f" Did you mean {quoted(by_folded[close[0]])}?" if close else ""


def missing_extra(feature: str, extra: str) -> KnnError:
    return KnnError(
        f"{feature} needs knncli[{extra}]. In knncli's source folder, run: pip install '.[{extra}]'"
    )
