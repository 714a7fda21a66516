"""The picture of training rows, new rows and decision regions."""

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from knncli.commands.plot import Scene
from knncli.core.arrays import Array
from knncli.errors import counted
from knncli.report.pictures.canvas import label, legend
from knncli.table.parse.levels import natural_order
from knncli.table.schema import CATEGORY, DATE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_COLOURS = 40  # rarer classes share grey
MOST_TICKS = 30


def draw_scene(figure: Figure, scene: Scene) -> None:
    from matplotlib.lines import Line2D

    axes, model = figure.subplots(), scene.model
    entries: list[tuple[str, dict[str, Any]]] = []
    colours = (
        _class_colours(scene, entries) if model.classes else _quantity_colours(figure, axes, scene)
    )
    # A quantity's shading has the colour bar's own colours. A class's is paler than its dots.
    shading = colours(scene.regions.predictions)
    shading[..., 3] = 0.2 if model.classes else scene.regions.nearness
    axes.imshow(
        shading, origin="lower", extent=scene.regions.extent, aspect="auto", interpolation="nearest"
    )
    axes.scatter(
        scene.training[:, 0],
        scene.training[:, 1],
        c=colours(scene.targets),
        s=float(np.clip(12_000 / len(scene.training), 4, 24)),
        edgecolors="white",
        linewidths=0 if model.classes else 0.15 if len(scene.training) > 1000 else 0.5,
    )
    entries.append(("training row", {"marker": "o", "color": "0.4"}))
    if len(scene.new):
        size = float(np.clip(3000 / len(scene.new), 12, 60))  # the more, the less each may hide
        axes.scatter(
            scene.new[:, 0],
            scene.new[:, 1],
            c=colours(scene.predictions),
            marker="X",
            s=size,
            edgecolors="black",
            linewidths=size / 100 + 0.15,
        )
        entries.append(
            ("new row, as predicted", {"marker": "X", "color": "0.6", "markeredgecolor": "black"})
        )
        if scene.wrong is not None:
            ring: dict[str, Any] = {
                "marker": "o",
                "markerfacecolor": "none",
                "color": "red",
                "linestyle": "",
            }
            axes.plot(
                *scene.new[scene.wrong].T,
                markersize=1.8 * size**0.5,
                markeredgewidth=size / 80 + 0.3,
                **ring,
            )
            entries.append((f"wrong ({scene.wrong.sum():,} of {len(scene.new):,})", ring))

    handles = [
        Line2D([], [], **{"linestyle": "", "markersize": 8, **style}) for _, style in entries
    ]
    legend(
        figure,
        handles,
        [name for name, _ in entries],
        loc="outside right upper",
        ncols=1 + len(entries) // 31,
        fontsize=9 if len(entries) < 24 else 7,
    )
    axes.set_title(f"{label(model.schema.target)}, k={model.settings.k}")
    _name_axes(axes, scene)
    figure.supxlabel(
        textwrap.fill(caption(scene), 125), fontsize=8.5, color="0.35", x=0.01, ha="left"
    )


def caption(scene: Scene) -> str:
    model = scene.model
    verb = "classifies" if model.classes else "predicts"
    text = (
        f"The model {verb} in the full space of "
        f"{counted(len(model.schema.features), 'feature')}. The shading shows what "
        "the nearest dots would predict from these two axes alone, so a cross "
        "can differ from its region."
    )
    text += "" if model.classes else " It fades where there are no rows."
    for shown, total, noun in (
        (len(scene.training), len(model.data), "training"),
        (len(scene.new), scene.new_total, "new"),
    ):
        text += f" A sample of {shown:,} of {total:,} {noun} rows is drawn." * (shown < total)
    return text


def _class_colours(scene: Scene, entries: list[tuple[str, dict[str, Any]]]) -> Any:
    from matplotlib import colormaps

    classes = scene.model.classes
    commonest = set(
        np.argsort(-np.bincount(scene.model.data.targets.values), kind="stable")[
            :MOST_COLOURS
        ].tolist()
    )
    paired = colormaps["tab20"](np.arange(20))
    palette = np.vstack(
        [
            paired[::2],
            colormaps["tab20b"](np.arange(0, 20, 4)),
            paired[1::2],
            colormaps["tab20b"]([i for i in range(20) if i % 4]),
        ]
    )
    table = np.tile([0.75, 0.75, 0.75, 1], (len(classes), 1))
    for colour, code in zip(
        palette, (code for code in natural_order(classes) if code in commonest), strict=False
    ):
        table[code] = colour
        entries.append((label(classes[code]), {"marker": "s", "color": colour}))
    if len(classes) > MOST_COLOURS:
        entries.append(
            (f"{len(classes) - MOST_COLOURS:,} other classes", {"marker": "s", "color": "0.75"})
        )
    return table.__getitem__


def _quantity_colours(figure: Figure, axes: Axes, scene: Scene) -> Any:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import Normalize

    scale = ScalarMappable(Normalize(*np.quantile(scene.targets, [0.01, 0.99])), "viridis")
    figure.colorbar(scale, ax=axes, label=label(scene.model.schema.target), shrink=0.8)
    return scale.to_rgba


def _name_axes(axes: Axes, scene: Scene) -> None:
    for place, axis in enumerate((axes.xaxis, axes.yaxis)):
        if scene.columns is None:
            assert scene.plane.variance_shares is not None
            axis.set_label_text(
                f"principal component {place + 1} "
                f"({scene.plane.variance_shares[place]:.0%} of the variance)"
            )
            continue
        feature = scene.columns[place]
        axis.set_label_text(label(feature.name, 60))
        ticks: Array = (
            np.linspace(scene.regions.extent[2 * place], scene.regions.extent[2 * place + 1], 6)[
                1:-1
            ]
            // 86400
            * 86400
        )
        if feature.kind == CATEGORY:
            ticks = np.unique(scene.training[:, place])
            ticks = ticks[:: -(-len(ticks) // MOST_TICKS)]
        if feature.kind in (CATEGORY, DATE):
            axis.set_ticks(ticks, [label(feature.spelled(tick) or "missing", 20) for tick in ticks])
            axis.set_tick_params(labelrotation=45 * (place == 0 and len(ticks) > 6))
    axes.set(xlim=scene.regions.extent[:2], ylim=scene.regions.extent[2:])
