"""Exact, fast k-nearest neighbours: estimators for tables, `KNN` for arrays, and `load`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from knncli.errors import KnnError

if TYPE_CHECKING:
    from knncli.estimators import KNNClassifier, KNNRegressor
    from knncli.files.model.file import load
    from knncli.knn import KNN

__all__ = ["KNN", "KNNClassifier", "KNNRegressor", "KnnError", "__version__", "load"]
__version__ = "0.2.0"

# Imported on first use, so that `knncli --help` loads neither NumPy nor pandas.
_HOMES = {
    "KNN": "knncli.knn",
    "KNNClassifier": "knncli.estimators",
    "KNNRegressor": "knncli.estimators",
    "load": "knncli.files.model.file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'knncli' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
