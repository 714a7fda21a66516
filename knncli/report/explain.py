"""The report on one prediction."""

import math

import numpy as np

from knncli.commands.explain import Explained
from knncli.errors import counted
from knncli.report.model import settings_text
from knncli.report.page import Cell, Json, figure, percent
from knncli.report.pages.terminal import Terminal
from knncli.report.scores import threshold_text

MOST_COLUMNS = 15
MOST_NEIGHBOURS = 10
MOST_COMPARED = 5  # neighbours whose values are shown


def explanation_json(result: Explained) -> Json:
    model, why, schema = result.model, result.why, result.model.schema

    def spelled(target: float) -> str | float:
        return schema.classes[int(target)] if schema.classes else float(target)

    neighbours = [
        {
            "id": model.data.row_names(why.rows[place : place + 1])[0].as_py(),
            "row": int(model.data.rows[row]) + 1,
            "label": spelled(model.data.targets.values[row]),
            "distance": distance
            if math.isfinite(distance := float(why.distances[place]))
            else None,
            "vote": float(why.votes[place]),
            "values": result.training_cells(row),
        }
        | (
            {}
            if why.column_shares is None
            else {"column_shares": schema.by_feature(why.column_shares[place])}
        )
        for place, row in enumerate(why.rows)
    ]
    shares = why.prediction.proba[0] if schema.classes else np.empty(0)
    effects, total = schema.by_feature(why.effects), float(why.effects.sum()) or 1
    return {
        "row": result.row,
        "values": result.cells,
        "prediction": spelled(why.prediction.values[0]),
        "proba": {
            schema.classes[code]: shares[code]
            for code in np.argsort(-shares, kind="stable")
            if shares[code] > (model.settings.smoothing or 0) / len(shares)
        },
        "neighbors": neighbours,
        "unlisted_ties": why.unlisted,
        "columns": [
            {"name": name, "effect": effects[name], "share": effects[name] / total}
            for name in sorted(
                dict.fromkeys(one.name for one in schema.measured), key=lambda name: -effects[name]
            )
        ],
    }


def show_explanation(page: Terminal, result: Explained) -> None:
    report, schema = explanation_json(result), result.model.schema
    target, neighbours = str(schema.target), report["neighbors"]

    def shown(label: str | float) -> str:
        return label if isinstance(label, str) else figure(label)

    ids = ", ".join(f"{name} {result.cells[name]}" for name in schema.ids if name in result.cells)
    given = f" (the input says {result.cells[target]})" if result.cells.get(target) else ""
    page.line(
        f"Row {result.row:,}{ids and f' ({ids})'}: {target} is predicted as ",
        (shown(report["prediction"]), "bold"),
        given,
    )
    page.line((settings_text(result.model.settings), "dim"))
    if threshold := result.model.threshold:
        page.line((threshold_text(threshold, schema.classes), "dim"))
    if report["proba"]:
        page.heading("Vote")
        page.table(
            None,
            [[label, percent(share), page.bar(share)] for label, share in report["proba"].items()],
            "lrl",
        )

    page.heading("Neighbours")
    rows: list[list[Cell]] = [
        [
            (f"#{place}", "dim"),
            str(one["id"]),
            shown(one["label"]),
            figure(one["distance"]),
            percent(one["vote"]),
        ]
        for place, one in enumerate(neighbours[:MOST_NEIGHBOURS], 1)
    ]
    page.table(
        ["", next(iter(result.model.data.ids), "training row"), target, "distance", "vote"],
        rows,
        "rllr",
    )
    if others := len(neighbours) + report["unlisted_ties"] - len(rows):
        rest = max(1 - sum(one["vote"] for one in neighbours[:MOST_NEIGHBOURS]), 0)
        page.line((f"  and {counted(others, 'more row')}, with {percent(rest)} of the vote", "dim"))

    columns = report["columns"][:MOST_COLUMNS]
    moved = "the vote" if schema.classes else "the prediction"
    page.heading("Columns", f"by how far {moved} moves when one takes other typical values")
    spell = percent if schema.classes else figure
    rows = []
    for column in columns:
        name = column["name"]
        values = [one["values"][name] or ("missing", "dim") for one in neighbours[:MOST_COMPARED]]
        rows.append(
            [
                name,
                (spell(column["effect"]), "cyan"),
                (result.cells[name] or "missing", "bold"),
                *values,
            ]
        )
    header = ["", "effect", "this row", *(f"#{place + 1}" for place in range(len(rows[0]) - 3))]
    fitting = max(page.columns_that_fit([header, *rows]), 4)
    page.table(header[:fitting], [row[:fitting] for row in rows], "lr")
    if len(report["columns"]) > len(columns):
        page.line(
            (f"  and {len(report['columns']) - len(columns):,} more; --json lists them all", "dim")
        )
