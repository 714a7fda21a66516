"""The report on a scoring job: what came in, and what was predicted."""

from knncli.commands.predict import Predicted, feed_metrics
from knncli.core.diagnostics.drift import Drift
from knncli.core.predict.targets import Labels
from knncli.errors import counted
from knncli.report.page import Cell, Page, figure, percent
from knncli.table.parse.levels import natural_order

MOST_COLUMNS = 5
MOST_CLASSES = 30
MEANINGS = {
    "errors": "rows that could not be scored",
    "missing": "rows with a missing feature",
    "unseen": "rows with a category that training lacks",
    "out_of_range": "rows with a number far outside the training range",
    "drift": "the worst column's shift, beyond chance",
    "stuck": "columns with one value in every row",
}


def show_prediction(page: Page, result: Predicted) -> None:
    model, statistics = result.model, result.statistics
    page.line(
        (str(model.schema.target), "bold"), f" predicted for {counted(statistics.rows, 'row')}"
    )
    metrics = feed_metrics(statistics, result.drift)
    rows: list[list[Cell]] = [
        [
            name,
            figure(metrics[name]) if name == "stuck" else percent(metrics[name], 2),
            (meaning, "dim"),
        ]
        for name, meaning in MEANINGS.items()
    ]
    page.table(None, rows, "lrl")
    show_drift(page, result.drift)
    if not (scored := result.drift.new.rows):
        return
    page.heading("Predictions", "beside the training rows' targets")
    if isinstance(targets := model.data.targets, Labels):
        shares, usual = result.totals / scored, targets.class_sizes / len(targets)
        rows = [
            [
                model.classes[code],
                percent(usual[code]),
                percent(shares[code]),
                page.bar(shares[code]),
            ]
            for code in natural_order(model.classes)[:MOST_CLASSES]
        ]
    else:
        rows = [["mean", figure(targets.baseline), figure(float(result.totals[0]) / scored), ""]]
    page.table(["", "training", "predicted", ""], rows, "lrrl")


def show_drift(page: Page, drift: Drift) -> None:
    if drift.columns:
        page.heading("Columns", "those that moved most")
        rows: list[list[Cell]] = [
            [one.name, figure(one.gap), figure(one.drift), page.bar(one.drift or 0)]
            for one in drift.columns[:MOST_COLUMNS]
        ]
        page.table(["", "gap", "drift", ""], rows, "lrrl")
