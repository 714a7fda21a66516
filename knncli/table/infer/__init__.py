"""Decide, from a whole training table, what each column is."""
