"""Preprocessing: the pipeline, and one file per step."""
