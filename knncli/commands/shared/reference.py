"""The rows among which `neighbors` searches: a model's, or a table's."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from knncli.commands.shared.context import Context
from knncli.commands.shared.written import read_as_written
from knncli.core.arrays import Array, Ints, Points
from knncli.core.search.duplicates import exact_duplicates
from knncli.core.search.matching import Listed, Matcher
from knncli.core.search.pools import Keyed
from knncli.core.search.searcher import Queries, Searcher
from knncli.core.transforms.fitting import fit_pipeline
from knncli.core.transforms.select import Select
from knncli.errors import UsageError, did_you_mean, listed, quoted
from knncli.files.model.file import is_model, read_model
from knncli.files.reader import read_header
from knncli.model import Model, usable
from knncli.options import Columns, Pairing, Selection
from knncli.settings import Distances
from knncli.table.dataset import Dataset
from knncli.table.names import match_names
from knncli.table.places import is_named


class Reference:
    def __init__(self, model: Model, k: int, match: list[str], kept: dict[str, pa.Array]) -> None:
        """`kept` has a cell for each of the model's rows."""
        self.model, self.k, self.kept = model, k, kept
        points, settings = model.data.points, model.settings
        self._searcher = Searcher(points, model.pipeline, settings.metric, settings.p)
        self._columns = np.flatnonzero([one.name in match for one in model.schema.measured])
        if match:
            groups = exact_duplicates(Points.of_numbers(self._matched(points)))
            self._groups = np.searchsorted(groups.distinct, groups.first)
            self._named, self._matcher = (
                Keyed(points, groups.distinct, self._columns),
                Matcher(self._searcher, self._groups),
            )

    def _matched(self, points: Points) -> Array:
        return np.hstack([points.numbers, points.codes], dtype=np.float64)[:, self._columns].copy()

    def nearest(self, queries: Queries) -> Listed:
        if not len(self._columns):
            return Listed.of(self._searcher.nearest(queries, self.k))
        return self._matcher.nearest(queries, self._groups_of(queries), self.k)

    def _groups_of(self, queries: Queries) -> Ints:
        if not isinstance(queries, Points):
            return self._groups[queries]
        start, count = self._named.find(queries)
        return np.where(count > 0, self._groups[self._named.rows.take(start, mode="clip")], -1)


def open_reference(
    context: Context, columns: Columns, distances: Distances, pairing: Pairing, *, has_types: bool
) -> Reference:
    """The context's sources must be rereadable."""
    with context.sources[0].open() as stream:
        model = read_model(stream, context.sources[0].name) if is_model(stream) else None
    if len(set(distances.k)) > 1 or len(settings := distances.settings("classification")) > 1:
        raise UsageError("neighbors takes one value of each setting.")
    if model:
        if (columns, distances) != (Columns(id=columns.id), Distances(distances.k)):
            raise UsageError("A model decides the columns and the distance. Drop those options.")
        return _of_model(model, distances.k[0] if distances.k else model.settings.k, pairing)

    header = read_header(context.sources[0], (*columns.features, *pairing.match), context.reading)
    match = list(match_names(pairing.match, header).values())
    # A target is only shown, so a row may lack one.
    target = (columns.target,) if columns.target else ()
    columns = replace(
        columns,
        target=None,
        ignore=(*columns.ignore, *target),
        id=tuple(match_names(columns.id, header).values()),
        features=columns.features and (*columns.features, *match),
        categorical=(*columns.categorical, *match),
    )
    whole = context.dataset(columns, Selection())
    is_measured = np.array([one.name not in match for one in whole.schema.categories], bool)
    data, profile = usable(
        whole.only(Select(np.ones(len(whole.schema.numeric), bool), is_measured), "in --match"),
        settings,
    )
    pipeline = fit_pipeline(data.points, settings[0], profile)
    _warn_of_guesses(data, context.warnings)
    if match:
        data, selection = _with_matched(data, whole, match)
        pipeline = replace(pipeline, steps=(selection, *pipeline.steps))
    names = (*pairing.keep, *target)
    kept = read_as_written(context, data, names, has_types=has_types) if names else {}
    kept = {name: cells for name, cells in kept.items() if name not in data.ids}
    return Reference(Model(data, settings[0], profile, pipeline), settings[0].k, match, kept)


def _warn_of_guesses(data: Dataset, warnings: list[str]) -> None:
    """`neighbors` has no report in which to show them."""
    if constant := [name for name, reason in data.schema.left_out if reason == "constant"]:
        warnings.append(
            f"Left out {listed(constant)}, which never varies in the reference. "
            "--scale none keeps it."
        )
    places = [one for one in data.schema.numeric if one.axis]
    if places and not (
        data.chosen_features or any(is_named(one.name, str(one.axis)) for one in places)
    ):
        warnings.append(
            f"Took {quoted(places[0].name)} as the latitude. --features gives the order."
        )


def _with_matched(data: Dataset, whole: Dataset, match: list[str]) -> tuple[Dataset, Select]:
    """The matched columns are read, but not measured."""
    added = [one for one in whole.schema.features if one.name in match]
    schema = replace(data.schema, features=(*data.schema.features, *added))
    places = [whole.schema.categories.index(one) for one in schema.categories]
    points = Points(data.points.numbers, whole.points.codes[:, places].copy())
    is_measured = np.array([one.name not in match for one in schema.categories], bool)
    return replace(data, schema=schema, points=points), Select(
        np.ones(len(schema.numeric), bool), is_measured
    )


def _of_model(model: Model, k: int, pairing: Pairing) -> Reference:
    schema, data = model.schema, model.data
    features = [one.name for one in schema.features if not one.size]

    def named(flag: str, wanted: tuple[str, ...], known: list[str]) -> list[str]:
        found = match_names(wanted, known)
        for name in set(wanted) - set(found):
            raise UsageError(
                f"{flag} names {quoted(name)}, which the model does not store."
                f"{did_you_mean(name, known)}"
            )
        return list(found.values())

    target, columns = pa.array(data.targets.values), [*data.points.numbers.T, *data.points.codes.T]
    keep = named("--keep", pairing.keep, [*features, *data.ids, str(schema.target)])
    places = {one.name: place for place, one in enumerate(schema.measured)}
    kept = {
        name: schema.measured[places[name]].cells(columns[places[name]])
        for name in keep
        if name in features
    }
    kept[str(schema.target)] = schema.labels.array.take(target) if model.classes else target
    return Reference(model, k, named("--match", pairing.match, features), kept)
