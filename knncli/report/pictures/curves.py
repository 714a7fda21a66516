"""Pictures of probabilities: ROC, precision against recall, and calibration."""

from typing import TYPE_CHECKING, Any

import numpy as np

from knncli.core.selection.ranking import Curve
from knncli.core.selection.scores import ClassScores
from knncli.report.page import figure as spelled
from knncli.report.pictures.canvas import label, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 8
MOST_POINTS = 2000
BINS = 10
_CHANCE: dict[str, Any] = {"color": "0.6", "linestyle": "--", "linewidth": 1}


def curve_classes(scores: ClassScores) -> list[int]:
    """Of two classes the rarer, and of more the commonest few, if there are rows to rank."""
    sizes = scores.by_class()[1]
    present = [
        code
        for code in np.argsort(-sizes, kind="stable").tolist()
        if sizes[code] and code < scores.class_count
    ]
    if len(present) < 2:
        return []
    return present[-1:] if scores.class_count == 2 else sorted(present[:MOST_CURVES])


def draw_curves(panels: list[Axes], scores: ClassScores, labels: list[str]) -> None:
    roc, precision, calibration = panels
    codes, metrics, by_class = curve_classes(scores), scores.metrics(), scores.class_metrics()
    _, true, predicted = scores.by_class()
    lines = []
    for code in codes:
        curve = scores.curve(code)
        shown = np.unique(np.linspace(0, len(curve.positives) - 1, MOST_POINTS).astype(int))
        recall, alarms = (np.append(0, (np.cumsum(one) / one.sum())[shown]) for one in curve[1:])
        (line,) = roc.plot(alarms, recall)
        lines.append(line)
        colour, precisions = line.get_color(), curve.precision[shown]
        precision.step(recall, np.append(precisions[0], precisions), color=colour)
        _draw_calibration(calibration, curve, colour)
        if predicted[code]:  # where the model's own predictions stand
            own = by_class[code]["recall"] or 0, by_class[code]["precision"] or 0
            precision.plot(*own, "o", color=colour, markeredgecolor="black", clip_on=False)
    if len(codes) == 1:
        precision.axhline(true[codes[0]] / true.sum(), **_CHANCE)
    for axes in (roc, calibration):
        axes.plot([0, 1], [0, 1], **_CHANCE)
    legend(roc, lines, [label(labels[code], 24) for code in codes], loc="lower right", fontsize=8)
    area = f" {spelled(metrics['pr_auc'])}" if "pr_auc" in metrics else ""
    roc.set(
        title=f"ROC: roc_auc {spelled(metrics['roc_auc'])}",
        xlabel="false positive rate",
        ylabel="recall",
    )
    precision.set(
        title=f"Precision and recall{area and ': pr_auc'}{area}",
        xlabel="recall (a dot marks the predictions)",
        ylabel="precision",
    )
    calibration.set(
        title=f"Calibration: brier {spelled(metrics['brier'])}",
        xlabel="predicted probability (a larger dot has more rows)",
        ylabel="share that had the class",
    )
    for axes in panels:
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.grid(alpha=0.25)


def _draw_calibration(axes: Axes, curve: Curve, colour: Any) -> None:
    place, rows = (
        np.minimum(curve.probabilities * BINS + 1e-3, BINS - 1).astype(int),
        curve.positives + curve.negatives,
    )
    sizes, said, found = (
        np.bincount(place, one, BINS) for one in (rows, rows * curve.probabilities, curve.positives)
    )
    filled = sizes > 0
    points = said[filled] / sizes[filled], found[filled] / sizes[filled]
    axes.plot(*points, color=colour, linewidth=1, alpha=0.6)
    axes.scatter(
        *points, s=8 + 90 * np.sqrt(sizes[filled] / sizes.max()), color=colour, clip_on=False
    )
