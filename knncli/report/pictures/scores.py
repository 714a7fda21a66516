"""Pictures of scores: against k, as a confusion matrix, and predicted against true."""

from typing import TYPE_CHECKING

import numpy as np

from knncli.commands.cv import Validation
from knncli.commands.evaluate import Evaluation
from knncli.core.selection.scores import ClassScores
from knncli.errors import counted
from knncli.report.cv import curves, scheme_text
from knncli.report.page import figure as spelled
from knncli.report.page import percent
from knncli.report.pictures.canvas import label
from knncli.report.pictures.curves import curve_classes, draw_curves
from knncli.report.scores import confusion_matrix
from knncli.table.parse.levels import natural_order

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_CURVES = 10
MOST_CLASSES = 40


def draw_validation(figure: Figure, result: Validation) -> None:
    axes, select = figure.subplots(), result.select
    rank = {one.settings: place for place, one in enumerate(result.ranked)}
    every = sorted(
        curves(result).items(), key=lambda item: min(rank[one.settings] for one in item[1])
    )
    for name, curve in every[:MOST_CURVES]:
        ks = [one.settings.k for one in curve]
        scores = np.array([one.metrics[select] for one in curve], float)
        spread = np.array([one.std[select] or 0 for one in curve])
        (line,) = axes.plot(ks, scores, marker="o", markersize=3, label=name or select)
        if len(ks) > 1:
            axes.fill_between(
                ks,
                scores - spread,
                scores + spread,
                color=line.get_color(),
                alpha=0.12,
                linewidth=0,
            )
        else:
            axes.errorbar(ks, scores, spread, color=line.get_color(), capsize=4)
    best = result.best
    if (score := best.metrics[select]) is not None:
        axes.plot(
            best.settings.k,
            score,
            "k*",
            markersize=13,
            zorder=3,
            label=f"best: k={best.settings.k}, {spelled(score)}",
        )
    if (baseline := result.baseline[select]) is not None:
        axes.axhline(baseline, color="0.4", linestyle="--", label=f"baseline: {spelled(baseline)}")
    axes.locator_params("x", integer=True, min_n_ticks=1)
    notes = [scheme_text(result)]
    notes += ["bands are one standard deviation across folds"] * (best.std[select] is not None)
    notes += [f"the best {MOST_CURVES} of {len(every)} curves"] * (len(every) > MOST_CURVES)
    axes.set(
        xlabel="k", ylabel=select, title=f"{label(result.data.schema.target)}: {select} against k"
    )
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper", fontsize=9)
    figure.supxlabel(label("; ".join(notes), 140), fontsize=9, color="0.35")


def draw_evaluation(figure: Figure, result: Evaluation) -> None:
    if isinstance(result.scores, ClassScores):
        has_curves = bool(curve_classes(result.scores))
        figure.set_size_inches(*(12, 10) if has_curves else (8.5, 7.2))
        matrix, *panels = figure.subplots(1 + has_curves, 1 + has_curves, squeeze=False).flat
        _draw_confusion(figure, matrix, result, result.scores)
        if has_curves:
            draw_curves(panels, result.scores, result.labels)
        return
    axes, target, metrics = (
        figure.subplots(),
        label(result.model.schema.target),
        result.scores.metrics(),
    )
    true, predicted = result.examples.T
    axes.scatter(true, predicted, s=12, alpha=0.6 if len(true) < 1000 else 0.25, linewidths=0)
    if len(true):
        ends = [result.examples.min(), result.examples.max()]
        axes.plot(ends, ends, color="0.3", linestyle="--", linewidth=1, label="predicted = true")
        axes.legend(loc="upper left")
    sampled = f", {len(true):,} drawn" if len(true) < result.scores.rows else ""
    title = (
        f"rmse {spelled(metrics['rmse'])}, r2 {spelled(metrics['r2'])} on "
        f"{counted(result.scores.rows, 'row')}{sampled}"
    )
    axes.set(xlabel=f"true {target}", ylabel=f"predicted {target}", title=title)


def _draw_confusion(figure: Figure, axes: Axes, result: Evaluation, scores: ClassScores) -> None:
    right, true, _ = scores.by_class()
    worst = set(np.argsort(right - true, kind="stable")[:MOST_CLASSES].tolist())
    order = [code for code in natural_order(result.labels) if code in worst]
    matrix = confusion_matrix(scores, order)
    shares = matrix / np.maximum(true[order], 1)[:, None]
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="share of the true class", shrink=0.7)
    size = min(11, 130 / len(order))
    for row, column in zip(*np.nonzero(matrix), strict=True):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(
            column,
            row,
            f"{matrix[row, column]:,}",
            ha="center",
            va="center",
            fontsize=size,
            color=colour,
        )
    names = [label(result.labels[code], 24) for code in order]
    slanted = max(map(len, names)) * len(names) > 60
    axes.set_xticks(
        range(len(order)), names, rotation=45 * slanted, ha="right" if slanted else "center"
    )
    axes.set_yticks(range(len(order)), names)
    axes.tick_params(labelsize=min(10, 230 / len(order)))
    title = (
        f"{label(result.model.schema.target)}: accuracy "
        f"{percent(scores.metrics()['accuracy'], 2)} on {counted(scores.rows, 'row')}"
    )
    partial = f"\nthe {len(order)} classes of {len(true):,} with the most errors" * (
        len(order) < len(true)
    )
    axes.set(xlabel="predicted", ylabel="true", title=title + partial)
