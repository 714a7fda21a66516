"""Run a job over a stream of batches, in order, on local threads or a Dask cluster."""
