"""The settings that define a model's answers, and the grids of them that users ask for."""

import math
from dataclasses import dataclass, fields
from itertools import product
from typing import Any

from knncli import limits
from knncli.errors import UsageError, quoted
from knncli.options import TASKS, option
from knncli.parsers import Parser, number, one_of, parsed, whole_number

# Each metric is, or grows with, a p-norm of the differences; None means the user's p.
METRICS: dict[str, float | None] = {
    "euclidean": 2.0,
    "manhattan": 1.0,
    "chebyshev": math.inf,
    "minkowski": None,
    "cosine": 2.0,
    "haversine": 2.0,
}

_CHECKS: dict[str, Parser] = {
    "k": whole_number(1),
    "metric": one_of(METRICS),
    "p": number(f"a finite number from {limits.SMALLEST_P} up", lambda p: p >= limits.SMALLEST_P),
    "weights": one_of(("uniform", "distance", "softmax")),
    "scale": one_of(("trimmed", "range", "standard", "rank", "none")),
    "class_weight": one_of(("none", "balanced")),
    "task": one_of(TASKS),
}
_TEMPERATURE = number("a number above 0", lambda temperature: temperature > 0)


@dataclass(frozen=True)
class Settings:
    k: int = 5
    metric: str = "euclidean"
    p: float = 2.0
    weights: str = "uniform"
    scale: str = "trimmed"
    class_weight: str = "none"
    task: str = "classification"
    temperature: float | None = None  # of softmax weights; None means the rows' typical gap
    smoothing: float | None = None  # the share of each vote that tuning spreads over all classes

    def __post_init__(self) -> None:
        for name, check in _CHECKS.items():
            object.__setattr__(self, name, parsed(name, check, getattr(self, name)))
        if self.temperature is not None:
            object.__setattr__(
                self, "temperature", parsed("temperature", _TEMPERATURE, self.temperature)
            )
        if self.smoothing is not None and not 0 <= self.smoothing < 1:
            raise UsageError("smoothing must be a share.")
        if self.class_weight != "none" and self.task == "regression":
            raise UsageError("--class-weight applies to classification, not to regression.")


def _each(name: str) -> Parser:
    return lambda text: tuple(_CHECKS[name](part) for part in text.split(","))


def _k_values(text: str) -> tuple[int, ...]:
    values: list[int] = []
    for part in text.split(","):
        first, dots, last = part.partition("..")
        run = range(_CHECKS["k"](first), _CHECKS["k"](last if dots else first) + 1)
        if not 0 < len(run) <= limits.GRID_SETTINGS - len(values):
            most = f"{limits.GRID_SETTINGS:,}"
            raise ValueError(f"must run upwards, over at most {most} values, not {quoted(text)}.")
        values += run
    return tuple(values)


@dataclass(frozen=True)
class Distances:
    """The settings that decide which rows are nearest."""

    heading = "Settings"

    k: tuple[int, ...] = option(
        f"How many neighbours. Default: {Settings.k}.", "N", _k_values, default=(), short="-k"
    )
    metric: tuple[str, ...] = option(
        f"{', '.join(METRICS)}. Default: {Settings.metric}.", "NAME", _each("metric"), default=()
    )
    p: float | None = option(
        "The power of the minkowski metric. Default: 2.",
        "P",
        _CHECKS["p"],
        default=None,
        short="-p",
    )
    scale: tuple[str, ...] = option(
        "trimmed (the default), range, standard, rank or none (the default for cosine).",
        "NAME",
        _each("scale"),
        default=(),
    )

    def __post_init__(self) -> None:
        if self.p is not None and not self.metric:
            object.__setattr__(self, "metric", ("minkowski",))

    def settings(self, task: str) -> list[Settings]:
        return Grid(**vars(self)).settings(task)


@dataclass(frozen=True)
class Grid(Distances):
    """The settings that a user gave: one value of each, or several to compare."""

    weights: tuple[str, ...] = option(
        "uniform (the default), distance or softmax.", "NAME", _each("weights"), default=()
    )
    temperature: float | None = option(
        "The T in softmax weights, exp(-distance / T). Default: from the rows' spacing.",
        "T",
        _TEMPERATURE,
        default=None,
    )
    class_weight: str | None = option(
        "none, or balanced to make rare classes count as much as common ones.",
        "NAME",
        _CHECKS["class_weight"],
        default=None,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.temperature is not None and not self.weights:
            object.__setattr__(self, "weights", ("softmax",))
        size = math.prod(max(len(set(values)), 1) for values in self.lists.values())
        if size > limits.GRID_SETTINGS:
            raise UsageError(
                f"The grid has {size:,} settings; the limit is {limits.GRID_SETTINGS:,}."
            )

    @property
    def lists(self) -> dict[str, tuple[Any, ...]]:
        """The values given for each setting that takes a list; empty where none was given."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.default == ()}

    def settings(self, task: str) -> list[Settings]:
        """Every combination, with defaults for what was not given."""
        grid = []
        for metric in self.metric or (Settings.metric,):
            p = self.p if self.p and metric == "minkowski" else Settings.p
            grid += [
                Settings(
                    k,
                    metric,
                    p,
                    weights,
                    scale,
                    self.class_weight or Settings.class_weight,
                    task,
                    self.temperature if weights == "softmax" else None,
                )
                for scale, k, weights in product(
                    ("none",)
                    if metric == "haversine"
                    else self.scale or ("none" if metric == "cosine" else Settings.scale,),
                    sorted(self.k) or (Settings.k,),
                    self.weights or (Settings.weights,),
                )
            ]
        return list(dict.fromkeys(grid))
