"""The one way out for tables."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

from knncli.errors import UsageError, counted
from knncli.files.atomic import STDOUT, Output, open_output
from knncli.files.compression import COMPRESSORS
from knncli.files.formats import FORMATS, WRITTEN, format_of_suffix
from knncli.files.render import Rendered, Renderer
from knncli.options import Writing
from knncli.parsers import one_of, parsed

_MISLEADING_SUFFIXES = (".json", ".xls", ".xlsx", ".npz", ".zip", ".zst", ".feather", ".arrow")


class TableWriter:
    """Only `finish` ends an archive or a Parquet file, so a failed run never looks whole."""

    def __init__(self, output: Output, renderer: Renderer, compressor: Any) -> None:
        self.output, self.renderer, self._compressor = output, renderer, compressor
        self._assembler = renderer.assembler()

    def write(self, rendered: Rendered) -> None:
        self._emit(self._assembler.add(rendered))

    def finish(self, warnings: list[str]) -> None:
        self._emit(self._assembler.finish())
        if self._compressor:
            with self.output.writing() as stream:
                stream.write(self._compressor.flush())
        if guarded := self._assembler.guarded:
            warnings.append(
                f"Put ' before {counted(guarded, 'cell')} that a spreadsheet would run. "
                "--verbatim turns this off."
            )

    def _emit(self, data: bytes) -> None:
        with self.output.writing() as stream:
            stream.write(self._compressor.compress(data) if self._compressor else data)


@contextmanager
def open_table(writing: Writing, inputs: Iterable[str | None]) -> Iterator[TableWriter]:
    path = writing.output or STDOUT
    name = PurePath(path.lower())
    compress = COMPRESSORS.get(name.suffix)
    suffix = PurePath(name.stem).suffix if compress else name.suffix
    named = format_of_suffix(suffix)
    chosen = parsed(
        "--format", one_of(WRITTEN), writing.format or (named if named in WRITTEN else "csv")
    )
    with open_output(path, inputs) as output:
        if suffix in _MISLEADING_SUFFIXES and not writing.format:
            known = ", ".join(FORMATS[one].suffixes[0] for one in WRITTEN)
            raise UsageError(f"Cannot write {suffix} files. Use one of {known}, or set --format.")
        renderer = WRITTEN[chosen](writing.verbatim, output.stream.isatty())
        if renderer.for_terminal and not renderer.is_text:
            raise UsageError(
                f"The {chosen} format is not text. Write it to a file with -o, or to a pipe."
            )
        yield TableWriter(output, renderer, compress and compress())
