"""What a Dask cluster on this machine costs against a local run, and what one client can feed."""

import os
import resource

from distributed import LocalCluster

from benchmarks.files import save
from benchmarks.measure import WORK, heading, knncli, measure, row
from benchmarks.tables import generated

ROWS = 1_000_000


def main(only):
    heading(
        "Input",
        "Local",
        "On the cluster",
        "Client's ceiling, rows/s",
        "One core, rows/s",
        "Cores fed",
    )
    save(generated(10_000, 10, 1), "train.csv")
    measure(knncli("fit", "train.csv", "-t", "y"), repeats=1)
    new = generated(ROWS, 10, 2)
    for name, rows in (("new", new), ("few", new[:10])):
        save(rows, f"{name}.csv")
        rows.to_parquet(WORK / f"{name}.parquet", row_group_size=100_000)

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=os.cpu_count(), **options) as cluster:
        remote = ["--scheduler", cluster.scheduler_address]
        for kind in ("csv", "parquet"):
            run("few", kind, *remote)  # the workers import knncli
            local, _ = run("new", kind)
            expected = (WORK / "ours.csv").read_bytes()
            on_cluster, client_busy = run("new", kind, *remote)
            if (WORK / "ours.csv").read_bytes() != expected:
                raise AssertionError("the cluster's output differs")
            # Processor time per row, with that of starting up taken away.
            client_busy -= run("few", kind, *remote)[1]
            one_core = ROWS / (run("new", kind, "--threads", "1")[1] - run("few", kind)[1])
            rates = ["too high to measure", f"{round(one_core, -3):,.0f}", ""]
            if client_busy > 0.1:  # more than starting up varies by
                ceiling = ROWS / client_busy
                rates[::2] = f"{round(ceiling, -4):,.0f}", f"{ceiling / one_core:.0f}"
            row(
                kind,
                f"{local:.1f} s",
                f"{on_cluster:.1f} s ({on_cluster / local - 1:+.0%})",
                *rates,
            )


def run(name, kind, *options):
    """Wall-clock seconds, and the process's own processor seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = measure(
        knncli("predict", "model.npz", f"{name}.{kind}", "-o", "ours.csv", *options), repeats=1
    )
    return done.seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
