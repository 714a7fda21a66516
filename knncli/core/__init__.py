"""The algorithms: NumPy only, with no I/O."""
