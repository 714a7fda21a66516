"""Exact, fast k-nearest neighbours: `KNN` for arrays, `load` for saved models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from knncli.errors import KnnError

if TYPE_CHECKING:
    from knncli.estimator import KNN
    from knncli.files.model.file import load

__all__ = ["KNN", "KnnError", "__version__", "load"]
__version__ = "0.1.0"

# Imported on first use, so that `knncli --help` loads neither NumPy nor pandas.
_HOMES = {"KNN": "knncli.estimator", "load": "knncli.files.model.file"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'knncli' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
