"""Audit a table with cleanlab's Datalab, and save how suspect it finds each label."""

import multiprocessing

import numpy as np
import pandas as pd
from cleanlab import Datalab

if __name__ == "__main__":
    multiprocessing.set_start_method("fork")  # or its workers would load cleanlab again
    frame = pd.read_csv("scaled.csv")
    lab = Datalab({"y": frame.y.to_numpy()}, label_name="y")
    lab.find_issues(features=frame.drop(columns="y").to_numpy())
    np.save("datalab.npy", -lab.get_issues("label").label_score.to_numpy())
