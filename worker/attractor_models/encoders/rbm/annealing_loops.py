"""Annealing through many temperatures in one compiled loop, for discrete units on a CPU.

At each temperature it does what `Bridge.move` and `Bridge.gain` do. As in `gibbs.py`, each thread takes its
own chains through all the steps. But warm chains change more units in a step than they have on, so here the
fields are summed afresh from the units that are on.
"""

import math

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.bernoulli import REORDER, flip_run, softplus_sum
from attractor_models.accel.categorical import Edges
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.numba_threads import share_threads
from attractor_models.accel.random_streams import new_key, stream, uniform
from attractor_models.accel.sparse import Floats, Matrix, small_product
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.encoders.rbm.gibbs import block_count, draw_visible
from attractor_models.run import Run

Doubles = NDArray[np.float64]
# The panels that lead up and down, the biases of both layers, the components' fields, and the columns' edges.
Parts = tuple[Floats, Floats, Floats, Floats, Floats, Edges]

_STEPS_A_CALL = 50  # at most, between two reports of progress


def climb(
    bridge: Bridge, visible: Tensor, ladders: Tensor, ladder_of: Tensor, generator: torch.Generator, run: Run
) -> tuple[Tensor, Tensor]:
    """Take (C, V) states along their own columns of `ladders`. Returns their log weights and last states."""
    machine, (to_affinities, offsets) = bridge.machine, bridge.affinity
    # The affinities are linear in v, so they are computed as if they were more hidden fields.
    up, down = Matrix(torch.cat([machine.weights, to_affinities.T], 1)), Matrix(machine.weights.T)
    a, b = machine.visible_bias.contiguous(), torch.cat([machine.hidden_bias, offsets])
    parts = up.panels, down.panels, a.numpy(), b.numpy(), bridge.bases.contiguous().numpy(), machine.edges
    log_shares = bridge.log_shares.expand(len(visible), -1).contiguous().numpy()
    states, log_weights, steps = visible.numpy().copy(), np.zeros(len(visible)), len(ladders) - 1
    at_a_time = min(max(tuning.TERMS_A_REPORT // (4 * len(states) * up.values.numel()), 1), _STEPS_A_CALL)
    for first in range(0, steps, at_a_time):
        run.progress(min(first + at_a_time, steps) / steps, "Annealing")
        betas = ladders[first : first + at_a_time + 1].T[ladder_of].contiguous().numpy()
        blocks = block_count(len(states), share_threads())
        _climb(parts, betas, log_shares, new_key(generator), blocks, states, log_weights)
    return torch.from_numpy(log_weights), torch.from_numpy(states)


@loop(parallel=True)
def _climb(
    parts: Parts, betas: Floats, shares: Doubles, key: np.uint64, blocks: int, states: Floats, totals: Doubles
) -> None:
    for block in numba.prange(blocks):
        top, end = len(states) * np.int64(block) // blocks, len(states) * np.int64(block + 1) // blocks
        _climb_block(parts, betas[top:end], shares[top:end], key, top, states[top:end], totals[top:end])


@loop()
def _climb_block(
    parts: Parts,
    betas: Floats,
    log_shares: Doubles,
    key: np.uint64,
    top: np.int64,
    states: Floats,
    log_weights: Doubles,
) -> None:
    up, down, a, b, bases, edges = parts
    count, units = len(states), len(b) - len(bases)
    hidden, odds = np.empty((count, units), np.float32), np.empty(len(bases))
    v_tempered, h_tempered = np.empty(len(a), np.float32), np.empty(units, np.float32)
    h_fields = small_product(states, up, b)  # Each row ends with the affinities.
    for step in range(betas.shape[1] - 1):
        k_key, h_key, v_key = stream(key, 3 * step), stream(key, 3 * step + 1), stream(key, 3 * step + 2)
        old, new = betas[:, step], betas[:, step + 1]
        for chain in range(count):
            tempered = _scaled(h_fields[chain], old[chain], h_tempered)
            flip_run(tempered, stream(h_key, top + chain), hidden[chain])
        v_fields = small_product(hidden, down, a)
        for chain in range(count):
            _component_odds(log_shares[chain], h_fields[chain, units:], old[chain], odds)
            base = bases[_drawn(odds, uniform(k_key, top + chain))]
            beta, fields = old[chain], v_fields[chain]
            for i in range(len(base)):
                v_tempered[i] = base[i] + beta * (fields[i] - base[i])
            draw_visible(v_tempered, edges, stream(v_key, top + chain), states[chain])
        h_fields = small_product(states, up, b)
        for chain in range(count):
            fields = h_fields[chain]
            for beta, sign in (new[chain], 1), (old[chain], -1):
                of_base = _component_odds(log_shares[chain], fields[units:], beta, odds)
                log_weights[chain] += sign * (softplus_sum(_scaled(fields, beta, h_tempered)) + of_base)


@loop()
def _drawn(running_sums: Doubles, point: np.float32) -> int:
    """The first place whose running sum reaches the share `point` of the total."""
    place = 0
    while running_sums[place] < point * running_sums[-1]:
        place += 1
    return place


@loop(fastmath=REORDER)
def _scaled(fields: Floats, beta: np.float32, result: Floats) -> Floats:
    for i in range(len(result)):
        result[i] = beta * fields[i]
    return result


@loop()
def _component_odds(log_shares: Doubles, affinities: Floats, beta: np.float32, odds: Doubles) -> float:
    """ln of the sum over k of share_k exp((1 - beta) affinity_k). `odds` gets the scaled running sums."""
    largest, total = -math.inf, 0.0
    for k in range(len(odds)):
        odds[k] = log_shares[k] + (1.0 - np.float64(beta)) * affinities[k]
        largest = max(largest, odds[k])
    for k in range(len(odds)):
        total += math.exp(odds[k] - largest)
        odds[k] = total
    return largest + math.log(total)
