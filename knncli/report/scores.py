"""The report on predictions against their targets."""

from collections.abc import Sequence

import numpy as np

from knncli.commands.evaluate import Evaluation
from knncli.core.arrays import Ints
from knncli.core.selection.scores import CLASS_METRICS, ClassScores, Scores, wilson_interval
from knncli.errors import counted, printable
from knncli.report.page import Cell, Json, Page, figure, percent
from knncli.table.parse.levels import natural_order

MOST_MATRIX_CLASSES = 1000  # in JSON
MOST_LISTED_CLASSES = 30
MOST_CONFUSIONS = 10


def headline(scores: Scores, baseline: Scores) -> list[list[Cell]]:
    """The main figure, and the baseline's beside it."""
    metrics, plain = scores.metrics(), baseline.metrics()
    if not isinstance(scores, ClassScores):
        return [
            ["rmse", (figure(metrics["rmse"]), "bold"), ""],
            ["baseline", figure(plain["rmse"]), ("always the mean", "dim")],
        ]
    accuracy, interval = metrics["accuracy"], ""
    if accuracy is not None:
        interval = "95% interval {} to {}".format(
            *map(percent, wilson_interval(accuracy, scores.rows))
        )
    return [
        ["accuracy", (percent(accuracy, 2), "bold"), (interval, "dim")],
        ["baseline", percent(plain["accuracy"], 2), ("always the commonest class", "dim")],
    ]


def show_metrics(page: Page, scores: Scores, baseline: Scores) -> None:
    others: list[list[Cell]] = [
        [name, figure(value), ""] for name, value in scores.metrics().items()
    ]
    page.table(None, headline(scores, baseline) + others[1:], "lrl")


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
    show_metrics(page, scores, result.baseline)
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
