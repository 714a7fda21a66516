"""The report on predictions against their targets."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from knncli.commands.evaluate import Evaluation
from knncli.core.arrays import Ints
from knncli.core.selection.scores import (
    CLASS_METRICS,
    ClassScores,
    Metrics,
    wilson_interval,
)
from knncli.errors import counted, printable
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
        "metrics": scores.metrics(),
        "baseline": result.baseline.metrics(),
        "classes": [],
    }
    if isinstance(scores, ClassScores):
        order, figures = natural_order(labels), scores.class_metrics()
        report["classes"] = [{"label": labels[code], **figures[code]} for code in order]
        if len(labels) <= MOST_MATRIX_CLASSES:
            matrix = confusion_matrix(scores, order).tolist()
            report["confusion"] = {"labels": [labels[code] for code in order], "matrix": matrix}
    return report


def show_evaluation(result: Evaluation) -> None:
    page, scores = Page(), result.scores
    page.line(
        (str(result.model.schema.target), "bold"), f" predicted for {counted(scores.rows, 'row')}"
    )
    page.line()
    show_metrics(page, scores.metrics(), result.baseline.metrics(), scores.rows)
    if isinstance(scores, ClassScores) and scores.rows:
        show_classes(page, scores, result.labels)
    page.gates(result.gates)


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
