"""Time one library's fit and search on case.npz, and save the distances that it finds."""

import sys
import time

import numpy as np

POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf, "minkowski": 3}


def knncli(train, queries, k, metric):
    from knncli import KNN

    labels = np.zeros(len(train), int)
    return lambda: (
        KNN(k, metric, 3 if metric == "minkowski" else 2).fit(train, labels).kneighbors(queries)[0]
    )


def knncli_mixed(numbers, codes, cut, k, metric):
    from knncli.core.arrays import Points
    from knncli.core.search.searcher import Searcher
    from knncli.core.transforms.fitting import fit_pipeline
    from knncli.settings import Settings

    rows = Points(np.ascontiguousarray(numbers), codes)
    pipeline = fit_pipeline(rows, Settings(scale="none"))
    return lambda: Searcher(rows[:cut], pipeline, metric, 2).nearest(rows[cut:], k).distances


def sklearn(train, queries, k, metric, package="sklearn"):
    library = __import__(f"{package}.neighbors").neighbors
    model = library.NearestNeighbors(
        n_neighbors=k, metric=metric, p=3 if metric == "minkowski" else 2, n_jobs=-1
    )
    return lambda: model.fit(train).kneighbors(queries)[0]


def intel(train, queries, k, metric):
    return sklearn(train.astype(np.float32), queries.astype(np.float32), k, metric, "sklearnex")


def faiss(train, queries, k, metric):
    import faiss

    train, queries = train.astype(np.float32), queries.astype(np.float32)
    kinds = {
        "euclidean": "L2",
        "manhattan": "L1",
        "chebyshev": "Linf",
        "minkowski": "Lp",
        "cosine": "INNER_PRODUCT",
    }

    def search():
        index = faiss.IndexFlat(train.shape[1], getattr(faiss, f"METRIC_{kinds[metric]}"))
        index.metric_arg = 3
        if metric == "cosine":
            faiss.normalize_L2(train)
            faiss.normalize_L2(queries)
        index.add(train)
        found = index.search(queries, k)[0]
        return (
            1 - found
            if metric == "cosine"
            else found ** {"euclidean": 1 / 2, "minkowski": 1 / 3}.get(metric, 1)
        )

    return search


def ckdtree(train, queries, k, metric):
    from scipy.spatial import cKDTree

    return lambda: cKDTree(train).query(queries, range(1, k + 1), p=POWERS[metric], workers=-1)[0]


if __name__ == "__main__":
    name, k, metric = sys.argv[1:]
    with np.load("case.npz") as case:
        search = globals()[name](case["train"], case["queries"], int(k), metric)
        if name == "knncli" and "arr_0" in case:
            search = knncli_mixed(case["arr_0"], case["arr_1"], len(case["train"]), int(k), metric)
    timings = []
    while (len(timings) < 5 or sum(timings) < 0.3) and sum(timings) < 2.5:
        start = time.perf_counter()
        distances = search()
        timings.append(time.perf_counter() - start)
    np.save(f"{name}.npy", distances)
    print(min(timings))
