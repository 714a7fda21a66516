"""Pictures of drift: each column's new rows beside its training rows."""

from typing import TYPE_CHECKING

import numpy as np

from knncli.core.diagnostics.drift import ColumnDrift, Drift
from knncli.report.pictures.canvas import label
from knncli.table.schema import DATE, Schema

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_COLUMNS = 4
MOST_LEVELS = 8


def draw_drift(figure: Figure, drift: Drift, schema: Schema) -> None:
    columns = drifted(drift, schema)
    for axes, column in zip(panels_of(figure, len(columns)), columns, strict=True):
        draw_column(axes, drift, schema, column)


def drifted(drift: Drift, schema: Schema) -> list[ColumnDrift]:
    features = (one for one in drift.columns if one.place < len(schema.measured))
    return [one for one in features if schema.measured[one.place].kind != DATE][:MOST_COLUMNS]


def panels_of(figure: Figure, count: int) -> list[Axes]:
    lines = -(-count // 2)
    figure.set_size_inches(10, max(3.2 * lines, 0.1))
    return [figure.add_subplot(lines, 2, place + 1) for place in range(count)]


def draw_column(axes: Axes, drift: Drift, schema: Schema, column: ColumnDrift) -> None:
    reference, place = drift.reference, column.place
    sides = {"training": reference.training, "new": drift.new}
    if levels := schema.measured[place].levels:
        old, new = (reference.levels_of(one, place) / one.rows for one in sides.values())
        shown = np.argsort(-np.abs(old - new), stable=True)[:MOST_LEVELS]
        shown = shown[(old + new)[shown] > 0]
        for shift, name, shares in zip((-0.2, 0.2), sides, (old, new), strict=True):
            axes.barh(np.arange(len(shown)) + shift, shares[shown], 0.4, label=name)
        names = [
            label(levels[code - 1] or "(missing)", 20) if code else "(unseen)" for code in shown
        ]
        axes.set_yticks(range(len(shown)), names)
        axes.set(xlabel="share of rows", ylim=(len(shown) - 0.5, -0.5))
    else:
        for name, one in sides.items():
            axes.plot(
                reference.knots[place].repeat(2), one.below[place].T.ravel() / one.rows, label=name
            )
        axes.set(ylabel="share of rows up to a value", ylim=(-0.03, 1.03))
    axes.set_title(label(column.name))
    axes.legend()
