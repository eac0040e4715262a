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
from attractor_models.accel.simd import WIDTH
from attractor_models.accel.sparse import Floats, Matrix, Words
from attractor_models.encoders.rbm import gibbs
from attractor_models.encoders.rbm.bridge import Bridge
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
        blocks = gibbs.block_count(len(states), share_threads())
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
    count, hidden = len(states), len(b) - len(bases)
    v_fields, h_fields = gibbs.repeated(a, count, len(down)), gibbs.repeated(b, count, len(up))
    v_bits, h_bits = np.zeros((count, len(down)), np.uint64), np.zeros((count, len(up)), np.uint64)
    v, h = np.zeros(WIDTH * len(down), np.float32), np.zeros(WIDTH * len(up), np.float32)
    places, signs, counts = gibbs.change_lists(count, max(len(v), len(h)))
    v_tempered, h_tempered = np.empty(len(a), np.float32), np.empty(hidden, np.float32)
    odds, components = np.empty(len(bases)), np.empty(count, np.int64)
    for chain in range(count):
        gibbs.copy_values(states[chain], v)
        counts[chain] = _list_units(v, v_bits, chain, places, signs)
    _sum_fields(up, b, places, signs, counts, h_fields)

    for step in range(betas.shape[1] - 1):
        k_key, h_key, v_key = stream(key, 3 * step), stream(key, 3 * step + 1), stream(key, 3 * step + 2)
        for chain in range(count):
            beta, fields = betas[chain, step], h_fields[chain]
            _component_odds(log_shares[chain], fields[hidden:], beta, odds)
            point, components[chain] = uniform(k_key, top + chain) * odds[-1], 0
            for below in odds[:-1]:
                components[chain] += below < point
            flip_run(_scaled(fields, beta, h_tempered), stream(h_key, top + chain), h)
            counts[chain] = _list_units(h, h_bits, chain, places, signs)
        _sum_fields(down, a, places, signs, counts, v_fields)
        for chain in range(count):
            beta, fields, base = betas[chain, step], v_fields[chain], bases[components[chain]]
            for i in range(len(base)):
                v_tempered[i] = base[i] + beta * (fields[i] - base[i])
            gibbs.draw_visible(v_tempered, edges, stream(v_key, top + chain), v)
            counts[chain] = _list_units(v, v_bits, chain, places, signs)
            if step == betas.shape[1] - 2:
                gibbs.copy_values(v, states[chain])
        _sum_fields(up, b, places, signs, counts, h_fields)
        for chain in range(count):
            fields = h_fields[chain]
            for beta, sign in (betas[chain, step + 1], 1), (betas[chain, step], -1):
                of_base = _component_odds(log_shares[chain], fields[hidden:], beta, odds)
                log_weights[chain] += sign * (softplus_sum(_scaled(fields, beta, h_tempered)) + of_base)


@loop(_nrt=False)
def _list_units(state: Floats, bits: Words, chain: int, places: gibbs.Places, signs: Floats) -> int:
    """The units that are on, which are the changes from a state with all units off."""
    for word in range(bits.shape[1]):
        bits[chain, word] = 0
    return gibbs.note_changes(state, bits, chain, places, signs)


@loop()
def _sum_fields(
    panels: Floats, bias: Floats, places: gibbs.Places, signs: Floats, counts: Edges, fields: Floats
) -> None:
    for chain in range(len(fields)):
        gibbs.copy_values(bias, fields[chain])
    gibbs.add_rows(panels, places, signs, counts, fields)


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
