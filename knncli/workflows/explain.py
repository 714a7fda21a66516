"""Show why one row got its prediction."""

from dataclasses import dataclass

from knncli.core.explanation import Explanation, explain_query
from knncli.errors import KnnError, counted
from knncli.files.reader import read_batches
from knncli.model import Model
from knncli.table.batch import Batch
from knncli.table.convert import convert, settle_spelling
from knncli.table.feed import Feed
from knncli.table.names import Request
from knncli.table.text import as_text
from knncli.workflows.run import Run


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


def explain(run: Run, model: Model, row: int) -> Explained:
    schema = model.schema
    batch = _find_row(run, model, row)
    converted = convert(schema, batch)
    converted.refuse(converted.bad)
    run.warnings.extend(Feed.of(converted, model.profile).warnings(model.data, model.profile))
    cells = {name: as_text(batch.column(name))[0].as_py().strip() for name in batch.located.names}
    return Explained(model, row, cells, explain_query(model.predictor, converted.points))


def _find_row(run: Run, model: Model, row: int) -> Batch:
    schema, before = model.schema, 0
    request = Request(schema.names(), (*schema.ids, schema.target or ""))
    for batch in read_batches(run.sources, request, model.reading(run.reading)):
        settle_spelling(schema, batch)
        if row <= before + len(batch):
            return batch[row - before - 1 : row - before]
        before += len(batch)
    raise KnnError(f"--row is {row}, but the input has only {counted(before, 'row')}.")
