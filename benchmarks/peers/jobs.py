"""The scripts that `neighbors` and `impute` replace: `jobs places` or `jobs impute`."""

import sys

import numpy as np
import pandas as pd

if sys.argv[1] == "places":
    from sklearn.neighbors import NearestNeighbors

    old, new = (pd.read_csv(name) for name in ("train.csv", "new.csv"))
    search = NearestNeighbors(n_neighbors=3, metric="haversine", algorithm="ball_tree", n_jobs=-1)
    arcs, rows = search.fit(np.radians(old)).kneighbors(np.radians(new))
    pairs = {
        "row": np.arange(len(new)).repeat(3) + 1,
        "rank": np.tile([1, 2, 3], len(new)),
        "neighbor_row": rows.ravel() + 1,
        "distance": arcs.ravel() * 6371.0088,
    }
    pd.DataFrame(pairs).to_csv("theirs.csv", index=False)
else:
    from sklearn.impute import KNNImputer

    numbers = pd.read_csv("train.csv").select_dtypes("number")
    centre, spread = numbers.mean(), numbers.std().replace(0, 1)
    filled = KNNImputer().set_output(transform="pandas").fit_transform((numbers - centre) / spread)
    (filled * spread + centre).to_csv("theirs.csv", index=False)
