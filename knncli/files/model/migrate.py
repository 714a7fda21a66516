"""Bring the members of an earlier format up to today's. They are checked only afterwards."""

from typing import Any

import numpy as np

from knncli.core.arrays import Array, Points
from knncli.core.transforms.rank import Rank


def from_format_1(header: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Its preprocessing was a fixed set of optional arrays."""
    schema, is_cosine = header["schema"], header["settings"]["metric"] == "cosine"
    schema["value_format"] = {
        "na": schema.pop("na"),
        "decimal": None,
        "thousands": None,
        "durations_in_ticks": True,
    }
    for feature in schema["features"]:
        feature["is_duration"] = False
    header["settings"] |= {"temperature": None, "smoothing": None}
    schema["row_weight"] = None
    header["stored_ids"] = schema["ids"]

    arrays["profile"] = arrays["profile"][[0, 1, 2, 3, 4, 0, 2]]  # nothing was trimmed
    centres = medians = arrays["profile"][1]
    steps: dict[str, dict[str, Array]] = {"impute": {"medians": medians}}
    if header["settings"]["scale"] == "rank":
        steps["rank"] = {"knots": arrays["knots"]}
        with np.errstate(all="ignore"):
            centres = Rank(arrays["knots"]).transform(Points.of_numbers(medians[None])).numbers[0]
    steps["scale"] = {"centres": centres * (not is_cosine), "scales": arrays["scales"]}
    learned = "column weights" if arrays["weights"].size else None
    if arrays["mixing"].size:
        steps["linear"], learned = {"components": arrays["mixing"].T.copy()}, "linear map"
    if is_cosine:
        steps["sphere"] = {}
    header["pipeline"] = {"steps": list(steps), "learned": learned}
    for place, fields in enumerate(steps.values()):
        arrays |= {f"step{place}_{name}": values for name, values in fields.items()}


MIGRATIONS = {1: from_format_1}  # each gives the version after its own
