"""The report on a model, for fit and inspect."""

from dataclasses import asdict

import numpy as np

from knncli.core.predict.targets import Labels
from knncli.core.selection.scores import Tested, rare_class
from knncli.errors import counted, quoted
from knncli.files.model.file import FORMAT_VERSION
from knncli.model import Model, Tuning
from knncli.report.page import Cell, Json, Page, percent
from knncli.report.scores import headline, show_rare_class, threshold_json, threshold_text
from knncli.settings import Settings
from knncli.table.parse.levels import MISSING, natural_order
from knncli.table.schema import CATEGORY, Feature, Schema

MOST_LISTED = 40


def settings_json(settings: Settings) -> Json:
    shown = {name: value for name, value in asdict(settings).items() if value is not None}
    return {name: value for name, value in shown.items() if name != "task"}


def settings_text(settings: Settings) -> str:
    metric = f"minkowski (p={settings.p:g})" if settings.metric == "minkowski" else settings.metric
    scale = "no" if settings.scale == "none" else settings.scale
    balanced = ", balanced classes" if settings.class_weight == "balanced" else ""
    temperature = f" (T={settings.temperature:.3g})" if settings.temperature else ""
    weights = f"{settings.weights} weights{temperature}"
    return f"k={settings.k}, {metric}, {weights}, {scale} scaling{balanced}"


def model_json(model: Model) -> Json:
    schema, shares = model.schema, model.importance or {}
    report = {
        "task": model.settings.task,
        "rows": len(model.data),
        "target": schema.target,
        "settings": settings_json(model.settings),
        "learned": model.pipeline.learned,
        "features": [
            {"name": one.name, "kind": one.kind}
            | ({"size": one.size} if one.size else {})
            | ({"importance": shares[one.name]} if shares else {})
            for one in schema.features
        ],
        "left_out": left_out_json(schema),
        "ids": schema.ids,
        "classes": [schema.classes[code] for code in natural_order(schema.classes)],
        "threshold": threshold_json(model.threshold, schema.classes),
        "format_version": model.saved_format or FORMAT_VERSION,
    }
    if tuning := model.tuning:
        report["tuning"] = asdict(tuning.tested) | {
            "select": tuning.select,
            "group": tuning.group,
            "time": None if tuning.latest else tuning.time,
            "latest": tuning.latest and asdict(tuning.latest) | {"column": tuning.time},
        }
    return report


def show_fitted(page: Page, model: Model, path: str) -> None:
    show_model(page, model, f"Saved {path}")
    if not (model.tuning or model.pipeline.learned):
        page.line()
        page.line(
            ("Add --tune to learn which columns matter. It is usually far more accurate.", "dim")
        )


def _show_tuning(page: Page, tuning: Tuning) -> None:
    def show(title: str, tested: Tested, which: str) -> None:
        page.heading(title, f"tested on {counted(tested.rows, 'row')}{which}")
        page.table(
            None, headline(tested.metrics, tested.baseline, tested.rows, tuning.select), "lrl"
        )

    latest = f", the latest by {quoted(tuning.time)}"
    if tuning.latest or not tuning.time:
        groups = f", in whole groups of {quoted(tuning.group)}," if tuning.group else ""
        show("Tuned", tuning.tested, f"{groups} that took no part in the choice")
    else:
        show("Tuned", tuning.tested, latest)
    if tuning.latest:
        show("Forward in time", tuning.latest, latest)


def show_model(page: Page, model: Model, title: str) -> None:
    schema = model.schema
    page.line((title, "bold"), (f"  model format {model.saved_format or FORMAT_VERSION}", "dim"))
    page.line(
        f"{model.settings.task.capitalize()} of ",
        (str(schema.target), "bold"),
        f" from {counted(len(model.data), 'row')}",
    )
    learned = model.pipeline.learned
    page.line(settings_text(model.settings), f", learned {learned}" if learned else "")
    if model.tuning:
        _show_tuning(page, model.tuning)
        rare = rare_class(np.bincount(model.data.targets.values)) if schema.classes else None
        if rare is not None and model.tuning.tested.rare and not model.threshold:
            show_rare_class(
                page, schema.classes[rare], model.tuning.tested.rare, has_threshold=False
            )
    if threshold := model.threshold:
        page.heading("Threshold", threshold_text(threshold, schema.classes))
        if threshold.recall is not None:
            recall, precision = percent(threshold.recall), percent(threshold.precision)
            page.line(f"  On unseen rows, that gave recall {recall} and precision {precision}")

    shares = model.importance or {}
    features = sorted(schema.features, key=lambda one: -shares.get(one.name, 0))
    page.heading(
        counted(len(features), "feature"),
        "with each one's share of the error that shuffling it adds" if shares else "",
    )
    places = {one.name: place for place, one in enumerate(schema.measured)}
    rows: list[list[Cell]] = []
    for one in features[:MOST_LISTED]:
        weight = [(percent(shares[one.name]), "cyan")] if shares else []
        rows.append(
            [
                one.name,
                *weight,
                (one.axis or one.kind, "dim"),
                _summary(model, one, places[one.name]),
            ]
        )
    _listing(page, rows, len(features), "lrl" if shares else "l")
    show_left_out(page, schema)
    if isinstance(model.data.targets, Labels):
        page.heading(counted(len(schema.classes), "class"))
        sizes = model.data.targets.class_sizes
        rows = [
            [schema.classes[code], f"{sizes[code]:,}", page.bar(sizes[code] / sizes.max())]
            for code in natural_order(schema.classes)[:MOST_LISTED]
        ]
        _listing(page, rows, len(sizes), "lrl")


def left_out_json(schema: Schema) -> list[Json]:
    return [{"name": name, "reason": reason} for name, reason in schema.left_out]


def show_left_out(page: Page, schema: Schema) -> None:
    if schema.left_out:
        page.heading("Left out")
        rows: list[list[Cell]] = [
            [name, (reason + ("; copied to outputs" if name in schema.ids else ""), "dim")]
            for name, reason in schema.left_out[:MOST_LISTED]
        ]
        _listing(page, rows, len(schema.left_out), "l")


def _listing(page: Page, rows: list[list[Cell]], total: int, align: str) -> None:
    page.table(None, rows, align)
    if total > len(rows):
        page.line((f"  and {total - len(rows):,} more; --json lists them all", "dim"))


def _summary(model: Model, feature: Feature, place: int) -> str:
    missing = model.data.missing_share(place, model.profile)
    if feature.kind == CATEGORY:
        levels = [level for level in feature.levels[:6] if level != MISSING]
        is_short = len(feature.levels) <= 5 and len(", ".join(levels)) <= 36
        text = ", ".join(levels) if is_short else counted(len(feature.levels), "level")
    elif feature.size:
        text = counted(feature.size, "number")
    else:
        text = " to ".join(
            feature.spelled(bound[place], 6) for bound in (model.profile.low, model.profile.high)
        )
    return f"{text}; {percent(missing)} missing" if missing else text
