"""Public tables, as DataFrames whose last column is the target, `y`."""

import gzip
import os
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measure import ROOT

DATA = Path(os.environ.get("KNNCLI_DATA", ROOT.parent / "shared" / "data"))
IMAGES = Path(os.environ.get("KNNCLI_FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
# These files are shuffled already, so their first rows are taken.
SHUFFLED = (
    "abalone airfoil ames bike-hourly cardiotocography churn cpu-act credit-default electricity "
    "elevators eucalyptus house-16h hpc-jobs hr-attrition hr-job-change insurance kr-vs-kp nursery "
    "power-plant sick"
)
REGRESSION = (
    "california-housing diamonds diabetes seoul-bikes abalone airfoil ames bike-hourly cpu-act "
    "elevators insurance power-plant"
)

# name: file, target, columns to drop, and how to read it
AS_SAVED = {
    "breast-cancer": ("kaggle-breast-cancer-data.csv", "diagnosis", ["id", "Unnamed: 32"], {}),
    "wine-quality": ("winequality-red.csv", "quality", [], {"sep": ";"}),
    "bank": ("bank-additional.csv", "y", [], {"sep": ";"}),
    "titanic": ("titanic.csv", "label", ["name", "ticket", "cabin"], {}),
    "heart": ("r-Heart.csv", "AHD", ["Unnamed: 0"], {}),
    "loan": ("loan.csv", "Loan_Status", ["Loan_ID", "Dependents"], {}),
    "seeds": ("seeds_dataset.txt", 7, [], {"sep": r"\s+", "header": None}),
    "seoul-bikes": ("SeoulBikeData.csv", "Rented Bike Count", ["Date"], {"encoding": "latin-1"}),
}


def is_regression(name):
    return name in REGRESSION.split()


def table(name, most_rows=None):
    """Shuffled. Raises FileNotFoundError if the table is not at hand."""
    if name in AS_SAVED:
        file, target, dropped, options = AS_SAVED[name]
        frame = pd.read_csv(DATA / "as-saved" / file, **options).drop(columns=dropped)
    elif name in ("wine", "diabetes"):
        from sklearn import datasets

        frame, target = getattr(datasets, f"load_{name}")(as_frame=True).frame, "target"
    else:
        parts = sorted((DATA / "tables").glob(f"{name}*.csv.gz")) or [DATA / name]
        frame = pd.concat(map(pd.read_csv, parts))
        target = frame.columns[-1]
    frame = (
        frame.drop(columns=target)
        .rename(columns=lambda name: f"x{name}")
        .assign(y=frame[target].to_numpy())
    )
    if name in SHUFFLED.split():
        return frame[:most_rows]
    return frame.sample(min(most_rows or len(frame), len(frame)), random_state=0).reset_index(
        drop=True
    )


def range_scaled(frame):
    """The features as numbers that are as far apart as knncli finds them by default."""
    features = frame.drop(columns="y")
    numbers = features.select_dtypes("number")
    numbers = numbers.loc[:, numbers.max() > numbers.min()]
    parts = [(numbers.fillna(numbers.median()) - numbers.min()) / (numbers.max() - numbers.min())]
    if len((categories := features.select_dtypes(exclude="number")).columns):
        parts.append(pd.get_dummies(categories.fillna(""), dtype=float) / np.sqrt(2))
    return np.ascontiguousarray(pd.concat(parts, axis=1).to_numpy(float))


def images(part):
    """Fashion-MNIST's 'train' or 't10k' pixels and labels."""
    pixels, labels = (
        np.frombuffer(
            gzip.decompress((IMAGES / f"{part}-{kind}-ubyte.gz").read_bytes()),
            np.uint8,
            offset=offset,
        )
        for kind, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return pixels.reshape(-1, 784), labels


def generated(rows, columns, seed=0):
    """Three overlapping classes in normal noise, rounded as a real export would be."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(3, size=rows)
    numbers = (
        rng.normal(size=(rows, columns))
        + np.random.default_rng(0).normal(size=(3, columns))[labels] / 2
    )
    frame = pd.DataFrame(numbers.round(4), columns=[f"x{place}" for place in range(columns)])
    return frame.assign(y=np.array(["red", "green", "blue"])[labels])


def coded(frame):
    """The features as a matrix of numbers and one of category codes."""
    features = frame.drop(columns="y")
    texts = features.select_dtypes(exclude="number").fillna("")
    codes = np.array([pd.factorize(texts[name])[0] for name in texts], np.int32)
    return features.select_dtypes("number").to_numpy(float), codes.T.copy()


def shuffled_columns(frame, rows):
    """More rows like these. A fifth of each column is swapped, since equal rows cost nothing."""
    rng = np.random.default_rng(0)
    new = frame.sample(rows, replace=True, random_state=0).reset_index(drop=True)
    for column in new.columns[:-1]:
        swapped = rng.random(len(new)) < 0.2
        new.loc[swapped, column] = rng.choice(frame[column], swapped.sum())
    return new
