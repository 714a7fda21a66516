"""Which columns are watched for drift, and what is said when one drifts or sticks."""

from knncli.core.diagnostics.drift import FEWEST_STUCK, Drift
from knncli.errors import UsageError, did_you_mean, quoted
from knncli.model import Model
from knncli.table.monitoring import capped
from knncli.table.names import match_names

Watched = list[str | None]  # the names of `Schema.measured` and the target; None for an ignored one
NOTABLE_DRIFT = 0.15


def watched_columns(model: Model, ignored: tuple[str, ...]) -> Watched:
    schema = model.schema
    names = [*(one.name for one in schema.measured), str(schema.target)]
    known = [*names, *(name for name, _ in schema.left_out)]
    found = match_names(ignored, known)
    for name in ignored:
        if name not in found:
            raise UsageError(
                f"--ignore names {quoted(name)}, which the model lacks.{did_you_mean(name, known)}"
            )
    return [None if name in found.values() else name for name in names]


def fault_warnings(model: Model, drift: Drift) -> list[str]:
    """Of the columns that are stuck or swapped."""
    stuck = [
        f"Column {quoted(one.name)} is stuck: every row has {quoted(value)}. "
        "If that is right, use --ignore."
        for one in drift.stuck
        if (value := model.schema.measured[one.place].spelled(one.stuck_on or 0))
    ]
    swapped = [
        f"Columns {quoted(one.name)} and {quoted(one.swapped_with)} seem to have changed places: "
        "each has the values that the other had in training."
        for one in drift.columns
        if one.swapped_with is not None and one.name < one.swapped_with
    ]
    return capped(stuck + swapped)


def drift_warnings(drift: Drift, reported: set[int]) -> list[str]:
    """`reported` are the places of columns that have a warning which says more."""
    return capped(
        [
            f"Column {quoted(one.name)} has drifted from the training rows, by "
            f"{one.drift:.2f} on a scale of 0 to 1."
            for one in drift.columns
            if drift.new.rows >= FEWEST_STUCK
            and (one.drift or 0) > NOTABLE_DRIFT
            and one.stuck_on is None
            and one.swapped_with is None
            and one.place not in reported
        ]
    )
