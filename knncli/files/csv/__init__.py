"""Delimited text: its lines, records, layout and batches."""
