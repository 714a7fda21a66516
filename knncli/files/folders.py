"""Find the Parquet parts in a folder. Nothing that may hold rows is passed over in silence."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from knncli.errors import KnnError

_NOTE = re.compile(r".*\.(md|txt|json|ya?ml|crc|log)|readme|manifest|.*\$folder\$", re.IGNORECASE)
# These keep replaced and deleted rows in their files, and a log that says which still count.
_TABLE_LOGS = {
    "_delta_log": "Delta Lake",
    ".hoodie": "Hudi",
    "metadata/*.metadata.json*": "Iceberg",
}


def find_parts(folder: Path) -> list[Path]:
    """In the order of their numbers. Links are followed."""
    inner = folder.resolve()
    while "=" in inner.name or inner.name == "data":  # the folder may be part of a table
        _refuse_logged_table(inner := inner.parent)
    parts = sorted(_files(folder), key=_in_number_order)
    if not any(part.suffix.lower() not in (".csv", ".tsv") for part in parts):
        raise KnnError(f"The folder {folder} holds no Parquet files. For CSV, name the files.")
    return parts


def partition_values(part: Path, folder: Path) -> tuple[tuple[str, str], ...]:
    """The columns that are spelled as name=value folders."""
    pairs = (step.split("=", 1) for step in part.relative_to(folder).parts[:-1] if "=" in step)
    return tuple(
        (unquote(name), "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value))
        for name, value in pairs
    )


def _files(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise KnnError(f"Cannot read {error.filename}: {error.strerror}.")

    reached: dict[str, Path] = {}

    def reach(path: Path) -> Path:
        if (earlier := reached.setdefault(os.path.realpath(path), path)) != path:
            raise KnnError(
                f"{earlier} and {path} are the same, by a link, so their rows would count twice. "
                "Remove the link, or name the parts."
            )
        return path

    for root, folders, names in os.walk(folder, onerror=fail, followlinks=True):
        here = reach(Path(root))
        if folders:
            _refuse_logged_table(here)
        folders[:] = [name for name in folders if not name.startswith(("_", ".")) or "=" in name]
        for name in names:
            if not (name.startswith(("_", ".")) or _NOTE.fullmatch(name)):
                yield reach(here / name)


def _refuse_logged_table(folder: Path) -> None:
    for pattern, kind in _TABLE_LOGS.items():
        if any(folder.glob(pattern)):
            raise KnnError(
                f"{folder} is a table in {kind} format, whose files also hold replaced and deleted "
                "rows. Export it to plain Parquet first."
            )


def _in_number_order(path: Path) -> list[str]:
    return [run.zfill(20) if run.isdigit() else run for run in re.split(r"(\d+)", str(path))]
