"""Name the columns that give the target away."""

from knncli.core.diagnostics.target_leaks import find_target_leaks
from knncli.errors import listed, quoted
from knncli.table.dataset import Dataset


def leaking_columns(data: Dataset) -> list[str]:
    places = find_target_leaks(data.points, data.targets)
    return list(dict.fromkeys(data.schema.measured[place].name for place in places))


def warn_of_leaks(data: Dataset, warnings: list[str]) -> None:
    if leaks := leaking_columns(data):
        warnings.append(
            f"Possible target leak: {'each of ' * (len(leaks) > 1)}{listed(leaks)} alone all but "
            f"gives {quoted(data.schema.target)} away. If it is not known before the target is, "
            "use --ignore."
        )
