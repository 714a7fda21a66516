"""The errors that users are meant to see, each with its exit code."""

from collections.abc import Iterable
from difflib import get_close_matches


class KnnError(ValueError):
    """Bad data, a bad model or failed I/O. The message is complete without a traceback."""

    exit_code = 1


class UsageError(KnnError):
    """A bad option or config file."""

    exit_code = 2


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
