"""Show why one row got its prediction."""

from dataclasses import dataclass

from knncli.commands.shared.context import Context
from knncli.core.diagnostics.explain import Explanation, explain_query
from knncli.errors import KnnError, counted
from knncli.files.reader import read_batches
from knncli.model import Model
from knncli.table.batch import Batch
from knncli.table.parse.text import as_text


@dataclass(frozen=True)
class Explained:
    model: Model
    row: int
    cells: dict[str, str]  # the row's ids, features and target, as written
    why: Explanation

    def training_cells(self, row: int) -> dict[str, str]:
        point, schema = self.model.data.points[row : row + 1], self.model.schema
        values = [*point.numbers[0].tolist(), *point.codes[0].tolist()]
        return {
            one.name: one.spelled(value) for one, value in zip(schema.measured, values, strict=True)
        }


def explain(context: Context, model: Model, row: int) -> Explained:
    batch = _find_row(context, model, row)
    encoded = model.encode(batch)
    encoded.refuse(encoded.bad)
    context.warnings.extend(model.warnings(model.statistics(encoded)))
    cells = {name: as_text(batch.column(name))[0].as_py().strip() for name in batch.located.names}
    return Explained(model, row, cells, explain_query(model.predictor, encoded.points))


def _find_row(context: Context, model: Model, row: int) -> Batch:
    schema, before = model.schema, 0
    request = schema.request(optional=(*schema.ids, schema.target or ""), as_written=True)
    for batch in read_batches(context.sources, request, context.reading):
        if row <= before + len(batch):
            return batch[row - before - 1 : row - before]
        before += len(batch)
    raise KnnError(f"--row is {row}, but the input has only {counted(before, 'row')}.")
