"""Sampling and free-energy sums for a layer of categorical units on a CPU, each in one pass.

The units are one-hot. Column c of the table has the units from `edges[c]` up to `edges[c + 1]`.
"""

import math

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel.bernoulli import REORDER, Floats, decay
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.numba_threads import share_threads
from attractor_models.accel.random_streams import new_key, stream, uniform

Edges = NDArray[np.int64]


def choose_categories(fields: Tensor, edges: Edges, generator: torch.Generator) -> Tensor:
    """(B, N) fields -> one-hot states. Each column's category is drawn from the softmax of its fields."""
    states = torch.empty(fields.shape)
    share_threads()
    _choose(fields.contiguous().numpy(), edges, new_key(generator), states.numpy())
    return states


def log_sum_exp_sums(fields: Tensor, edges: Edges) -> Tensor:
    """(B, N) -> each row's sum over the columns of ln(sum of exp(field)), in float64."""
    sums, odds = torch.empty(len(fields), dtype=torch.float64), torch.empty(fields.shape)
    share_threads()
    _log_sum_exp_sums(fields.contiguous().numpy(), edges, odds.numpy(), sums.numpy())
    return sums


@loop(fastmath=REORDER | {"nnan"})
def _odds(fields: Floats, edges: Edges, odds: Floats) -> float:
    """Set `odds` to exp(field - the largest field of its column). Return the sum of those largest fields."""
    total = 0.0
    for column in range(len(edges) - 1):
        # numba does not test an unsigned index for being negative.
        first, end = np.uint64(edges[column]), np.uint64(edges[column + 1])
        top = fields[first]
        for i in range(first, end):
            top = max(top, fields[i])
        for i in range(first, end):
            odds[i] = fields[i] - top
        total += top
    for i in range(len(fields)):
        odds[i] = decay(odds[i])
    return total


@loop()
def choose_run(fields: Floats, edges: Edges, key: np.uint64, states: Floats) -> None:
    _odds(fields, edges, states)
    for column in range(len(edges) - 1):
        first, end = np.uint64(edges[column]), np.uint64(edges[column + 1])
        total = np.float32(0)
        for i in range(first, end):
            total += states[i]
            states[i] = total
        point, chosen = uniform(key, column) * total, first
        for i in range(first, end):
            chosen += np.uint64(states[i] < point)
            states[i] = 0
        states[chosen] = 1  # The point is at most the total, so this lies in the column.


@loop(parallel=True)
def _choose(fields: Floats, edges: Edges, key: np.uint64, states: Floats) -> None:
    for row in numba.prange(len(fields)):
        choose_run(fields[row], edges, stream(key, np.int64(row)), states[row])


@loop(parallel=True)
def _log_sum_exp_sums(fields: Floats, edges: Edges, odds: Floats, sums: NDArray[np.float64]) -> None:
    for row in numba.prange(len(fields)):
        sums[row] = _log_sum_exp_sum(fields[row], edges, odds[row])


@loop(fastmath=REORDER)
def _log_sum_exp_sum(fields: Floats, edges: Edges, odds: Floats) -> float:
    """To save logarithms, the columns' sums are multiplied together until float64 could overflow."""
    total, factors = _odds(fields, edges, odds), 1.0
    for column in range(len(edges) - 1):
        own = 0.0
        for i in range(np.uint64(edges[column]), np.uint64(edges[column + 1])):
            own += odds[i]
        factors *= own
        if factors > 1e200:
            total, factors = total + math.log(factors), 1.0
    return total + math.log(factors)
