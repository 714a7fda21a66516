"""`KNN` fit plus search, against compiled libraries."""

from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from benchmarks.measure import WORK, each_case, heading, measure, peer, row, times
from benchmarks.tables import coded, images, range_scaled, table

PEERS = {"sklearn": "sklearn", "faiss": "faiss", "intel": "sklearnex", "ckdtree": "scipy"}


class Case(NamedTuple):
    make: object
    k: int = 5
    metric: str = "euclidean"


def noise(rows, columns, queries, **settings):
    def make():
        return np.split(np.random.default_rng(1).normal(size=(rows + queries, columns)), [rows])

    return Case(make, **settings)


def real(name, queries, most_rows=None):
    return Case(lambda: np.split(range_scaled(table(name, most_rows)), [-queries]))


def mixed(name):
    """The peers get one-hot columns, and knncli the categories themselves."""

    def make():
        frame = table(name)
        numbers, codes = coded(frame)
        cut, scaled = len(frame) * 2 // 3, range_scaled(frame)
        width = int((np.nanmax(numbers, axis=0) > np.nanmin(numbers, axis=0)).sum())
        return *np.split(scaled, [cut]), scaled[:, :width], codes

    return Case(make)


def long_tails():
    return np.split(np.random.default_rng(1).lognormal(0, 1.5, (52_000, 40)), [50_000])


def standardised_images():
    train, queries = (images(part)[0] for part in ("train", "t10k"))
    return [(part - train.mean(axis=0)) / train.std(axis=0) for part in (train, queries[:1000])]


CASES = {
    "noise 300k × 2, 300k": noise(300_000, 2, 300_000),
    "noise 300k × 3, 300k": noise(300_000, 3, 300_000),
    "noise 300k × 5, 300k": noise(300_000, 5, 300_000),
    "noise 80k × 8, 20k": noise(80_000, 8, 20_000),
    "noise 80k × 12, 10k": noise(80_000, 12, 10_000),
    "noise 100k × 16, 10k": noise(100_000, 16, 10_000),
    "noise 100k × 32, 10k": noise(100_000, 32, 10_000),
    "noise 100k × 64, 10k": noise(100_000, 64, 10_000),
    "noise 100k × 128, 10k": noise(100_000, 128, 10_000),
    "noise 50k × 200, 10k": noise(50_000, 200, 10_000),
    "Fashion-MNIST 60k × 784, 10k": Case(
        lambda: [images(part)[0].astype(float) for part in ("train", "t10k")]
    ),
    "Manhattan 50k × 40, 2k": noise(50_000, 40, 2000, metric="manhattan"),
    "Manhattan, log-normal 50k × 40, 2k": Case(long_tails, metric="manhattan"),
    "Manhattan, standardised Fashion-MNIST, 1k": Case(standardised_images, metric="manhattan"),
    "cosine 50k × 96, 5k": noise(50_000, 96, 5000, metric="cosine"),
    "Chebyshev 50k × 40, 2k": noise(50_000, 40, 2000, metric="chebyshev"),
    "Minkowski p=3, 20k × 20, 1k": noise(20_000, 20, 1000, metric="minkowski"),
    "k=1, 100k × 32, 10k": noise(100_000, 32, 10_000, k=1),
    "k=200, 100k × 32, 5k": noise(100_000, 32, 5000, k=200),
    "k=200, 100k × 3, 20k": noise(100_000, 3, 20_000, k=200),
    "one query, 1M × 32": noise(1_000_000, 32, 1),
    "small 1k × 8, 200": noise(1000, 8, 200),
    "letter 15k × 16, 5k": real("letter", 5000),
    "shuttle 43k × 9, 14k": real("shuttle", 14_500),
    "covertype 40k × 54, 10k": real("covertype", 10_000),
    "skin 195k × 3, 50k": real("skin", 50_000),
    "connect-4 57k × 42, 10k": real("connect-4", 10_000),
    "kddcup 484k × 41, 10k": real("kddcup99", 10_000),
    "mixed: adult 33k, 16k": mixed("adult"),
    "mixed: hr-job-change 13k, 6k": mixed("hr-job-change"),
    "mixed: churn 3.3k, 1.7k": mixed("churn"),
    "mixed: nursery 8.6k, 4.3k": mixed("nursery"),
    "mixed: sick 2.5k, 1.3k": mixed("sick"),
}


def main(only):
    heading(
        "Rows × columns, queries",
        "knncli",
        "scikit-learn",
        "FAISS",
        "Intel",
        "cKDTree",
        "Peak MB, ours / scikit-learn",
    )
    each_case(CASES, only, compare)


def compare(name, case):
    train, queries, *columns = case.make()
    np.savez(WORK / "case.npz", *columns, train=train, queries=queries)

    def search(library):
        done = measure(peer("searchers", library, case.k, case.metric), repeats=1)
        return float(done.stdout.split()[-1]), done.megabytes, np.load(WORK / f"{library}.npy")

    seconds, megabytes, ours = search("knncli")
    cells, memory = [], ""
    for library, module in PEERS.items():
        if not (find_spec(module) and suits(library, train, queries, case.metric)):
            cells.append("")
            continue
        their_seconds, their_megabytes, theirs = search(library)
        # float32, and scikit-learn's expanded form, lose accuracy near zero.
        slack = np.abs(train).max() * (1e-2 if library in ("faiss", "intel") else 1e-6)
        agrees = np.allclose(theirs, ours, rtol=1e-6, atol=slack)
        if not agrees and library in ("sklearn", "ckdtree"):
            raise AssertionError(f"{name}: {library} finds other distances")
        cells.append(times(their_seconds / seconds) + ("" if agrees else " (inexact)"))
        memory = memory or f"{megabytes:.0f} / {their_megabytes:.0f}"
    row(name, f"{seconds:.3g} s", *cells, memory)


def suits(library, train, queries, metric):
    """Leave out the pairings that take minutes and that nobody would choose."""
    if library == "ckdtree":
        return train.shape[1] <= 12 or (train.size < 300_000 and metric == "euclidean")
    return library != "faiss" or len(train) * len(queries) < 6e9
