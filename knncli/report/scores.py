"""The report on predictions against their targets."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np

from knncli.commands.evaluate import Comparison, Evaluation
from knncli.core.arrays import Ints
from knncli.core.predict.threshold import Threshold
from knncli.core.selection.scores import (
    CLASS_METRICS,
    ClassScores,
    Metrics,
    Scores,
    rare_class,
    wilson_interval,
)
from knncli.errors import counted, printable, quoted
from knncli.report.page import Cell, Json, Page, figure, percent
from knncli.table.parse.levels import natural_order

MOST_MATRIX_CLASSES = 1000  # in JSON
MOST_LISTED_CLASSES = 30
MOST_CONFUSIONS = 10


def headline(
    metrics: Metrics, baseline: Metrics, rows: int, select: str | None = None
) -> list[list[Cell]]:
    """The selected figure, or else the first, and the baseline's."""
    name = select or next(iter(metrics))
    guess = "always the commonest class" if "accuracy" in metrics else "always the mean"
    if name in ("roc_auc", "pr_auc", "brier", "log_loss"):
        guess = "always the classes' shares"
    spell, interval = partial(percent, digits=2) if name == "accuracy" else figure, ""
    if name == "accuracy" and (accuracy := metrics[name]) is not None:
        interval = "95% interval {} to {}".format(*map(percent, wilson_interval(accuracy, rows)))
    return [
        [name, (spell(metrics[name]), "bold"), (interval, "dim")],
        ["baseline", spell(baseline[name]), (guess, "dim")],
    ]


def show_metrics(
    page: Page, metrics: Metrics, baseline: Metrics, rows: int, select: str | None = None
) -> None:
    lines = headline(metrics, baseline, rows, select)
    lines += [[name, figure(value), ""] for name, value in metrics.items() if name != lines[0][0]]
    page.table(None, lines, "lrl")


def show_rare_class(page: Page, label: str, metrics: Metrics, *, has_threshold: bool) -> None:
    page.line()
    page.line(
        f"The rare class {quoted(label)} has recall ",
        (percent(metrics["recall"]), "bold"),
        " and precision ",
        (percent(metrics["precision"]), "bold"),
    )
    if not has_threshold:
        advice = (
            f"To find more of it, use fit --recall {label}=0.8, or predict --threshold {label}=0.2."
        )
        page.line((advice, "dim"))


def show_rarest(page: Page, scores: Scores, labels: Sequence[str], *, has_threshold: bool) -> None:
    if (
        isinstance(scores, ClassScores)
        and (code := rare_class(scores.by_class()[1][: scores.class_count])) is not None
    ):
        show_rare_class(
            page, labels[code], scores.class_metrics()[code], has_threshold=has_threshold
        )


def threshold_text(threshold: Threshold, classes: Sequence[str]) -> str:
    label = quoted(classes[threshold.label])
    return f"{label} is predicted from a probability of {threshold.probability:.4g}"


def threshold_json(threshold: Threshold | None, classes: Sequence[str]) -> Json | None:
    return asdict(threshold) | {"label": classes[threshold.label]} if threshold else None


def confusion_matrix(scores: ClassScores, order: Sequence[int]) -> Ints:
    """True classes are rows. Only the classes in `order` are included."""
    true, predicted, count = scores.confusions
    place = np.full(len(scores.by_class()[0]), len(order))
    place[list(order)] = np.arange(len(order))
    matrix = np.zeros((len(order) + 1, len(order) + 1), np.intp)
    matrix[place[true], place[predicted]] = count
    return matrix[:-1, :-1]


def evaluation_json(result: Evaluation) -> Json:
    scores, labels = result.scores, result.labels
    report: Json = {
        "rows": scores.rows,
        "metrics": result.metrics,
        "baseline": result.objective.metrics(result.baseline),
        "classes": [],
        "threshold": threshold_json(result.model.threshold, labels),
    }
    if compared := result.comparison:
        report["versus"] = {"select": result.objective.name, "metrics": compared.other.metrics}
    if isinstance(scores, ClassScores):
        order, figures = natural_order(labels), scores.class_metrics()
        report["classes"] = [{"label": labels[code], **figures[code]} for code in order]
        if len(labels) <= MOST_MATRIX_CLASSES:
            matrix = confusion_matrix(scores, order).tolist()
            report["confusion"] = {"labels": [labels[code] for code in order], "matrix": matrix}
    return report


def show_evaluation(page: Page, result: Evaluation) -> None:
    scores = result.scores
    page.line(
        (str(result.model.schema.target), "bold"), f" predicted for {counted(scores.rows, 'row')}"
    )
    if threshold := result.model.threshold:
        page.line((threshold_text(threshold, result.labels), "dim"))
    page.line()
    own = {name: value for name, value in result.metrics.items() if not name.startswith("gain")}
    show_metrics(
        page, own, result.objective.metrics(result.baseline), scores.rows, result.objective.name
    )
    if result.comparison:
        _show_comparison(page, result, result.comparison)
    show_rarest(page, scores, result.labels, has_threshold=threshold is not None)
    if isinstance(scores, ClassScores) and scores.rows:
        show_classes(page, scores, result.labels)


def _show_comparison(page: Page, result: Evaluation, compared: Comparison) -> None:
    name, (gain, low, high) = result.objective.name, compared.gain
    page.heading(f"Against {compared.path}", "on the same rows")
    verdict = "the difference may be chance"
    if low is not None and high is not None and (low > 0 or high < 0):
        verdict = f"this model is {'better' if low > 0 else 'worse'}"
    rows: list[list[Cell]] = [
        [f"its {name}", figure(compared.other.metrics[name]), ""],
        [
            "gain",
            (figure(gain), "bold"),
            (f"95% interval {figure(low)} to {figure(high)}: {verdict}", "dim"),
        ],
    ]
    page.table(None, rows, "lrl")


def show_classes(page: Page, scores: ClassScores, labels: Sequence[str]) -> None:
    order, figures = natural_order(labels), scores.class_metrics()
    listed, note = order, ""
    if len(order) > MOST_LISTED_CLASSES:
        right, true, _ = scores.by_class()
        listed = np.argsort(right - true, kind="stable")[: MOST_LISTED_CLASSES // 2].tolist()
        note = f"the {len(listed)} of {len(order):,} with the most errors"
    page.heading("Classes", note)
    rows = [
        [
            labels[code],
            *(percent(figures[code][name]) for name in CLASS_METRICS),
            figure(figures[code]["support"]),
        ]
        for code in listed
    ]
    page.table(["", *CLASS_METRICS, "rows"], rows, "lr")

    true, predicted, count = scores.confusions
    widths = [len(printable(label)) for label in labels]
    if (
        max(widths) + 2 + sum(max(width, len(f"{count.max():,}")) + 2 for width in widths)
        <= page.width
    ):
        page.heading("Confusion matrix", "rows are true, columns are predicted")
        cells = [
            [
                labels[order[row]],
                *(
                    _count_cell(count, is_right=row == column)
                    for column, count in enumerate(counts)
                ),
            ]
            for row, counts in enumerate(confusion_matrix(scores, order).tolist())
        ]
        page.table(["", *(labels[code] for code in order)], cells, "lr")
    elif len(wrong := np.flatnonzero(true != predicted)):
        page.heading("Commonest confusions")
        worst = wrong[np.argsort(-count[wrong], kind="stable")[:MOST_CONFUSIONS]]
        rows = [[labels[true[pair]], labels[predicted[pair]], f"{count[pair]:,}"] for pair in worst]
        page.table(["true", "predicted", "rows"], rows, "llr")


def _count_cell(count: int, *, is_right: bool) -> Cell:
    return f"{count:,}", "dim" if not count else "green" if is_right else "red"
