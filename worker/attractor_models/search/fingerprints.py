"""Equal rows, found by a hash of each."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from attractor_models.accel.loop_cache import loop

Array = NDArray[Any]


def fingerprints(x: Array) -> Array:
    """An int64 for each row, which two different rows share once in 10^19 pairs. Saved models hold these."""
    word = math.gcd(x.shape[1] * x.itemsize, 8)
    prints = np.empty(len(x), np.uint64)
    _sum_scrambled(np.ascontiguousarray(x).view(f"u{word}"), prints)
    return prints.view(np.int64)


def first_equal(x: Array) -> Array:
    """For each row, or each value of a vector, the position of the first that equals it."""
    keys = x if x.ndim == 1 else fingerprints(x)
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():  # The usual case, and several times quicker to find.
        return np.arange(len(x))
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(first[group])


def rank_among_equals(values: Array) -> Array:
    """For each value, how many earlier ones equal it."""
    order = np.argsort(values, kind="stable")
    ranks = np.empty(len(values), np.int64)
    ranks[order] = np.arange(len(values)) - np.searchsorted(values[order], values[order])
    return ranks


@loop()
def _sum_scrambled(words: Array, sums: Array) -> None:
    """Each word and its position go through the mixer of SplitMix64."""
    for i in range(len(words)):
        total = np.uint64(0)
        for j in range(words.shape[1]):
            z = np.uint64(words[i, j]) + np.uint64(j + 1) * np.uint64(0x9E3779B97F4A7C15)
            z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            total += z ^ (z >> np.uint64(31))
        sums[i] = total
