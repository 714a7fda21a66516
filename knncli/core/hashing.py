"""Hashes of values that are the same on every machine and in every release."""

import numpy as np

from knncli.core.arrays import Array


def value_bits(values: Array) -> Array:
    """A uint64 for each number, equal for equal numbers and for all gaps."""
    bits: Array = (np.where(np.isnan(values), np.inf, values.astype(np.float64)) + 0.0).view(
        np.uint64
    )
    return bits


def mixed(bits: Array) -> Array:
    """SplitMix64's finaliser, by which every bit affects every other."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    result: Array = bits ^ (bits >> 31)
    return result
