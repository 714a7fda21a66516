"""Rows that repeat an earlier row's id."""

import numpy as np

from knncli.core.arrays import Array, Ints, Points, any_in_row
from knncli.core.diagnostics.repeats import Repeats
from knncli.core.search.duplicates import find_duplicates


def find_duplicate_ids(codes: Array, positions: Ints) -> Repeats:
    """`codes` is (rows, id columns), negative for a blank. The columns together are the id."""
    first = find_duplicates(Points(np.empty((len(codes), 0)), codes)).first
    flags = (first != np.arange(len(first))) & any_in_row(codes >= 0)
    return Repeats("duplicate_id", flags, positions[first])
