"""Counter-based random numbers for compiled loops.

Each number is a hash of a key and an index. So a loop over them vectorises, and gives the same numbers on any
number of threads.
"""

from typing import Any

import numba
import numpy as np
import torch


def new_key(generator: torch.Generator) -> np.uint64:
    return np.uint64(torch.empty((), dtype=torch.int64).random_(generator=generator).item())


@numba.njit(inline="always")
def stream(key: Any, number: Any) -> Any:
    """The key of one of many independent streams, by SplitMix64."""
    z = key + np.uint64(number + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@numba.njit(inline="always")
def uniform(key: Any, place: Any) -> Any:
    """A float32 in (0, 1]. The hash works in 32 bits, since AVX2 cannot multiply 64-bit integers."""

    z = np.uint32(np.uint32(key) + np.uint32(place) * np.uint32(0x9E3779B9))
    z = np.uint32(np.uint32(z ^ (z >> np.uint32(16))) * np.uint32(0x21F0AAAD)) ^ np.uint32(
        key >> np.uint64(32)
    )
    z = np.uint32(np.uint32(z ^ (np.uint32(z) >> np.uint32(15))) * np.uint32(0x735A2D97))
    z = np.uint32(z ^ (z >> np.uint32(15)))
    return (np.float32(np.int32(z >> np.uint32(1))) + np.float32(0.5)) * np.float32(2.0**-31)
