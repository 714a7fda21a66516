"""Predict a class from some probability up, rather than only when it leads the vote."""

from dataclasses import dataclass

import numpy as np

from knncli.core.arrays import Floats, Mask
from knncli.core.search.distances import TIE


@dataclass(frozen=True)
class Threshold:
    label: int
    probability: float
    # What it gave on the unseen rows that chose it.
    recall: float | None = None
    precision: float | None = None


def choose_threshold(
    label: int, probabilities: Floats, is_label: Mask, figure: str, wanted: float
) -> Threshold | float:
    """The highest threshold that reaches a recall, or the lowest that reaches a precision.

    If none does, short of flagging every row, the best figure that one reaches.
    """
    order = np.argsort(-probabilities, kind="stable")
    ordered = probabilities[order]
    ends = np.flatnonzero(np.append(ordered[1:] < ordered[:-1] * (1 - TIE), False))
    found, total = np.cumsum(is_label[order])[ends], int(is_label.sum())
    # With one more row that goes wrong, so that the figure holds for new rows and not just these.
    reached = found / (total + 1) if figure == "recall" else found / (ends + 2)
    if not len(enough := np.flatnonzero(reached >= wanted)):
        return float(reached.max(initial=0))
    best = enough[0] if figure == "recall" else enough[-1]
    recall, precision = found[best] / total, found[best] / (ends[best] + 1)
    return Threshold(label, float(ordered[ends[best]]), float(recall), float(precision))
