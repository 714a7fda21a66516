"""The report on cross-validation."""

from collections import defaultdict

from knncli.commands.cv import Outcome, Validation
from knncli.core.selection.scores import ClassScores
from knncli.errors import counted, quoted
from knncli.parsers import LEAVE_ONE_OUT
from knncli.report.model import left_out_json, settings_json, settings_text, show_left_out
from knncli.report.page import Cell, Json, Page, figure
from knncli.report.scores import show_classes, show_metrics, show_rarest

MOST_RANKED = 10
MOST_SPARKS = 40


def validation_json(result: Validation) -> Json:
    def one(outcome: Outcome) -> Json:
        return {
            "settings": settings_json(outcome.settings),
            "metrics": outcome.metrics,
            "std": outcome.std,
        }

    return {
        "rows": len(result.data),
        "folds": result.folds,
        "select": result.select,
        "results": [one(outcome) for outcome in result.outcomes],
        "best": one(result.best),
        "metrics": result.best.metrics,
        "baseline": result.baseline,
        "tuned": [settings_json(settings) for settings in result.tuned],
        "left_out": left_out_json(result.data.schema),
    }


def scheme_text(result: Validation) -> str:
    folding = result.folding
    if folding.folds == LEAVE_ONE_OUT:
        return "leave-one-out"
    scheme = (
        f"{counted(result.best.scores.rows, 'row')} held out"
        if folding.holdout
        else f"{result.folds} folds"
    )
    group, time = result.selection.group, result.selection.time
    manner = "stratified" if result.data.schema.classes and not group else "shuffled"
    if time or folding.no_shuffle:
        manner = f"each later by {quoted(time)} than its training rows" if time else "in order"
    return f"{scheme}, {manner}" + (f", grouped by {quoted(group)}" if group else "")


def varied(result: Validation) -> list[str]:
    """The settings, apart from k, that the grid compares."""
    names = ("metric", "weights", "scale")
    return [
        name for name in names if len({getattr(one.settings, name) for one in result.outcomes}) > 1
    ]


def curves(result: Validation) -> dict[str, list[Outcome]]:
    """The outcomes that have a score, in order of k, under a name for their other settings."""
    names, found = varied(result), defaultdict(list)
    for outcome in result.outcomes:
        if outcome.metrics[result.select] is not None:
            found[", ".join(getattr(outcome.settings, name) for name in names)].append(outcome)
    return found


def show_validation(page: Page, result: Validation, saved_as: str | None) -> None:
    best = result.best
    target = str(result.data.schema.target)
    page.line(
        (target, "bold"),
        f" cross-validated on {counted(len(result.data), 'row')}: {scheme_text(result)}",
    )
    if len(result.outcomes) > 1:
        _show_ranking(page, result)
        _show_curves(page, result)
    note = "tuned afresh in each fold" if result.tuned else settings_text(best.settings)
    page.heading("Best" if len(result.outcomes) > 1 else "Scores", note)
    show_metrics(page, best.metrics, result.baseline, best.scores.rows, result.select)
    if len(result.outcomes) == 1:
        if (std := best.std[result.select]) is not None:
            page.line(
                (
                    f"  Across folds, {result.select} has a standard deviation of {figure(std)}.",
                    "dim",
                )
            )
        if isinstance(best.scores, ClassScores):
            show_classes(page, best.scores, result.data.schema.classes)
    show_rarest(page, best.scores, result.data.schema.classes, has_threshold=False)
    show_left_out(page, result.data.schema)
    if saved_as:
        page.line()
        page.line("Fitted on all rows and saved as ", (saved_as, "bold"))


def _show_ranking(page: Page, result: Validation) -> None:
    names, close = ["k", *varied(result)], sum(map(result.is_close, result.ranked[1:]))
    page.heading(
        f"The best {MOST_RANKED} of " * (len(result.ranked) > MOST_RANKED)
        + f"{len(result.ranked):,} settings",
        f"{close:,} within one standard error (SE) of the best",
    )
    rows: list[list[Cell]] = []
    for rank, outcome in enumerate(result.ranked[:MOST_RANKED], 1):
        mark = (
            ("best", "bold green")
            if rank == 1
            else ("within 1 SE" * result.is_close(outcome), "green")
        )
        figures: list[Cell] = [
            figure(outcome.metrics[result.select]),
            (figure(outcome.std[result.select]), "dim"),
        ]
        rows.append(
            [
                (str(rank), "dim"),
                *(str(getattr(outcome.settings, name)) for name in names),
                *figures,
                mark,
            ]
        )
    page.table(["", *names, result.select, "std", ""], rows, "rr" + "l" * (len(names) - 1) + "rrl")


def _show_curves(page: Page, result: Validation) -> None:
    ks = sorted({one.settings.k for one in result.outcomes})
    series = {
        name: [one.metrics[result.select] or 0.0 for one in curve]
        for name, curve in curves(result).items()
    }
    if len(ks) < 3 or not series:
        return
    low, high = min(map(min, series.values())), max(map(max, series.values()))
    page.heading(
        f"{result.select} for k from {ks[0]} to {ks[-1]}", f"{figure(low)} to {figure(high)}"
    )
    step = -(-len(ks) // MOST_SPARKS)
    rows = [
        [page.sparkline((value - low) / ((high - low) or 1) for value in values[::step]), name]
        for name, values in series.items()
    ]
    page.table(None, rows, "l")
