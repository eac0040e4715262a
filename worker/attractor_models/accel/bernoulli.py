"""Sampling and free-energy sums for a layer of binary units, each in one pass over the fields.

On a CPU, torch's serial generator and its softplus each cost as much as the product that gave the fields.
"""

import math
from typing import Any

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.exponential import LOG2_E, power_of_two
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.numba_threads import share_threads
from attractor_models.accel.random_streams import new_key, stream, uniform
from attractor_models.accel.twins import triton_twin

Floats = NDArray[np.float32]

REORDER: Any = {"contract", "reassoc", "nsz"}  # Enough to vectorise, while infinities still work.
_RUN = 512  # Values in one chunk. A product of this many factors, each at most 2, fits float64.


def flip_coins(fields: Tensor, generator: torch.Generator) -> Tensor:
    """(B, N) -> 1 with probability sigmoid(field), otherwise 0."""
    if not is_compiled(fields):
        return torch.bernoulli(fields.sigmoid().nan_to_num_(), generator=generator)
    coins = torch.empty(fields.shape)
    share_threads()
    _flip_coins(fields.contiguous().numpy().reshape(-1), new_key(generator), coins.numpy().reshape(-1))
    return coins


def fused_draw(states: Tensor, weights: Tensor, bias: Tensor, generator: torch.Generator) -> Tensor | None:
    """`flip_coins(states @ weights + bias)` in one Triton kernel, or None if that would not be faster."""
    twin = triton_twin(__name__, states)
    if twin and states.dtype == torch.float32 and len(states) * weights.numel() < tuning.FUSED_DRAW_BELOW:
        return twin.in_triton(states, weights, bias, generator)  # type: ignore[no-any-return]
    return None


def softplus_sums(fields: Tensor) -> Tensor:
    """(B, N) -> each row's sum of ln(1 + exp(field)), in float64."""
    if not is_compiled(fields):
        return torch.nn.functional.softplus(fields, threshold=40).sum(1, dtype=torch.float64)
    sums = torch.empty(len(fields), dtype=torch.float64)
    share_threads()
    _softplus_sums(fields.contiguous().numpy(), sums.numpy())
    return sums


def is_compiled(fields: Tensor) -> bool:
    """Whether the numba loops can take these fields. All others go through plain torch."""
    return fields.is_cpu and fields.dtype == torch.float32


@numba.njit(inline="always")
def decay(x: np.float32) -> Any:
    """exp(-|x|)."""
    return power_of_two(np.float32(-LOG2_E) * abs(x))


@loop(parallel=True)
def _flip_coins(fields: Floats, key: np.uint64, coins: Floats) -> None:
    if len(fields) < tuning.PARALLEL_FROM_VALUES:
        flip_run(fields, key, coins)
        return
    for run in numba.prange(-(-len(fields) // _RUN)):
        first = np.int64(run) * _RUN
        flip_run(fields[first : first + _RUN], stream(key, first), coins[first : first + _RUN])


@loop(fastmath=REORDER)
def flip_run(fields: Floats, key: np.uint64, coins: Floats) -> None:
    for i in range(len(fields)):
        odds = decay(fields[i])  # These are the odds of the less likely state.
        coins[i] = (uniform(key, i) * (np.float32(1) + odds) < odds) != (fields[i] > 0)


@loop(parallel=True)
def _softplus_sums(fields: Floats, sums: NDArray[np.float64]) -> None:
    if fields.size < tuning.PARALLEL_FROM_VALUES:
        for row in range(len(fields)):
            sums[row] = softplus_sum(fields[row])
        return
    for row in numba.prange(len(fields)):
        sums[row] = softplus_sum(fields[row])


@loop(fastmath=REORDER)
def softplus_sum(fields: Floats) -> float:
    """Sums ln(1 + exp(x)) = max(x, 0) + ln(1 + exp(-|x|)), with one logarithm for each chunk's product."""
    total = 0.0
    for start in range(0, len(fields), _RUN):
        run, factors = fields[start : start + _RUN], 1.0
        for i in range(len(run)):
            total += np.float64(max(run[i], np.float32(0)))
            factors *= 1.0 + np.float64(decay(run[i]))
        total += math.log(factors)
    return total
