"""Exact neighbour search: a cheap shortlist, then one float64 decide stage."""
