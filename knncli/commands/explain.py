"""Show why one row got its prediction."""

from dataclasses import dataclass

import pyarrow.compute as pc

from knncli.commands.shared.context import Context
from knncli.core.arrays import Points
from knncli.core.diagnostics.explain import Explanation, explain_query
from knncli.errors import KnnError, counted, listed, quoted
from knncli.files.reader import read_batches
from knncli.model import Model
from knncli.table.batch import Batch
from knncli.table.parse.text import as_text, id_text
from knncli.table.schema import VECTOR, Schema


@dataclass(frozen=True)
class Explained:
    model: Model
    row: int
    cells: dict[str, str]  # the row's ids, features and target, as written
    why: Explanation

    def training_cells(self, row: int) -> dict[str, str]:
        return _spelled(self.model.schema, self.model.data.points[row : row + 1])


def _spelled(schema: Schema, point: Points) -> dict[str, str]:
    values = [*point.numbers[0].tolist(), *point.codes[0].tolist()]
    cells = [
        one.spelled(value, 4 if one.size else 15)
        for one, value in zip(schema.measured, values, strict=True)
    ]
    return {name: _abridged(cells[span]) for name, span in schema.spans.items()}


def _abridged(cells: list[str]) -> str:
    return cells[0] if len(cells) == 1 else f"[{', '.join(cells[:2])}{', ...' * (len(cells) > 2)}]"


def explain(context: Context, model: Model, row: int, row_id: str | None) -> Explained:
    row, batch = _find_row(context, model, row, row_id)
    encoded = model.encode(batch)
    encoded.refuse(encoded.bad)
    context.warnings.extend(model.warnings(model.statistics(encoded)))
    cells = {name: as_text(batch.column(name))[0].as_py().strip() for name in batch.located.names}
    own = _spelled(model.schema, encoded.points)
    cells |= {name: own[name] for name in model.schema.names(VECTOR)}
    return Explained(model, row, cells, explain_query(model.predictor, encoded.points))


def _find_row(context: Context, model: Model, row: int, row_id: str | None) -> tuple[int, Batch]:
    schema, before = model.schema, 0
    request = schema.request(optional=(*schema.ids, schema.target or ""), as_written=True)
    for batch in read_batches(context.sources, request, context.reading):
        places = [row - before - 1] if row_id is None else _places_of(row_id, schema.ids, batch)
        if places and (place := min(places)) < len(batch):
            return before + place + 1, batch[place : place + 1]
        before += len(batch)
    if row_id is not None:
        raise KnnError(f"No row has {quoted(row_id)} in {listed(schema.ids)}.")
    raise KnnError(f"--row is {row}, but the input has only {counted(before, 'row')}.")


def _places_of(row_id: str, ids: tuple[str, ...], batch: Batch) -> list[int]:
    if not (present := [name for name in ids if batch.has(name)]):
        lack = f"{batch.origin.name} lacks {listed(ids)}" if ids else "the model has none"
        raise KnnError(f"--row-id needs an id column, and {lack}. Use --row.")
    columns = (pc.utf8_trim_whitespace(id_text(batch.column(name))) for name in present)
    return [place for cells in columns if (place := pc.index(cells, row_id).as_py()) >= 0]
