"""Run a job over a stream of batches, in order, on this machine's cores or a Dask cluster."""
