"""Many Gibbs steps in one compiled loop, for discrete units on a CPU.

Few units change in a step. So each layer's fields are kept, and only the weight rows of the units that
changed are added or taken away. A thread takes its own chains through all the steps, and waits for no other.
"""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.bernoulli import flip_run
from attractor_models.accel.categorical import Edges, choose_run
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.numba_threads import share_threads
from attractor_models.accel.random_streams import new_key, stream
from attractor_models.accel.simd import WIDTH, add_scaled, load, lowest_bit, nonzero_bits, store
from attractor_models.accel.sparse import Floats, Matrix, Words

Places = NDArray[np.uint32]


def gibbs_steps(
    up: Matrix,
    down: Matrix,
    biases: tuple[Tensor, Tensor],
    edges: Edges,
    fields: Tensor,
    steps: int,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """From (C, H) hidden fields to the last visible states and their hidden fields.

    `up` is W and `down` its transpose. `edges` part the visible units into columns of categories, and are
    empty for binary units.
    """
    a, b = np.ascontiguousarray(biases[0].numpy()), np.ascontiguousarray(biases[1].numpy())
    ends, blocks = fields.numpy().copy(), block_count(len(fields), share_threads())
    visible = np.empty((len(ends), len(a)), np.float32)
    _run(up.panels, down.panels, a, b, edges, steps, new_key(generator), blocks, visible, ends)
    return torch.from_numpy(visible), torch.from_numpy(ends)


def block_count(chains: int, threads: int) -> int:
    """Into how many blocks the chains are cut, so that every thread gets as many."""
    return threads * -(-chains // (threads * tuning.GIBBS_CHAINS))


@loop(parallel=True)
def _run(
    up: Floats,
    down: Floats,
    a: Floats,
    b: Floats,
    edges: Edges,
    steps: int,
    key: np.uint64,
    blocks: int,
    visible: Floats,
    fields: Floats,
) -> None:
    for block in numba.prange(blocks):
        top, end = len(fields) * np.int64(block) // blocks, len(fields) * np.int64(block + 1) // blocks
        run_block(up, down, a, b, edges, steps, key, top, visible[top:end], fields[top:end])


@loop()
def run_block(
    up: Floats,
    down: Floats,
    a: Floats,
    b: Floats,
    edges: Edges,
    steps: int,
    key: np.uint64,
    top: int | np.int64,
    visible: Floats,
    fields: Floats,
) -> None:
    count, longest = len(fields), WIDTH * max(len(up), len(down))
    v_fields, h_fields = _repeated(a, count, len(down)), _repeated(b, count, len(up))
    # Each layer's state, a bit for each unit. All are off while the fields are the biases.
    v_bits, h_bits = np.zeros((count, len(down)), np.uint64), np.zeros((count, len(up)), np.uint64)
    v, h = np.zeros(WIDTH * len(down), np.float32), np.zeros(WIDTH * len(up), np.float32)
    places, signs = np.empty((count, longest), np.uint32), np.empty((count, longest), np.float32)
    changed = np.empty(count, np.int64)
    for step in range(steps):
        h_key, v_key = stream(key, 2 * step), stream(key, 2 * step + 1)
        for chain in range(count):
            flip_run(h_fields[chain, : len(b)] if step else fields[chain], stream(h_key, top + chain), h)
            changed[chain] = _note_changes(h, h_bits, chain, places, signs)
        _add_rows(down, places, signs, changed, v_fields)
        for chain in range(count):
            draw_visible(v_fields[chain, : len(a)], edges, stream(v_key, top + chain), v)
            changed[chain] = _note_changes(v, v_bits, chain, places, signs)
            if step == steps - 1:
                _copy(v, visible[chain])
        _add_rows(up, places, signs, changed, h_fields)
    for chain in range(count):
        _copy(h_fields[chain], fields[chain])


@loop()
def draw_visible(fields: Floats, edges: Edges, key: np.uint64, state: Floats) -> None:
    if len(edges):
        choose_run(fields, edges, key, state)
    else:
        flip_run(fields, key, state)


@loop()
def _repeated(bias: Floats, count: int, panels: int) -> Floats:
    """The bias once for each chain, padded to whole panels."""
    rows = np.zeros((count, panels * WIDTH), np.float32)
    for row in range(count):
        _copy(bias, rows[row])
    return rows


@loop(_nrt=False)
def _copy(source: Floats, target: Floats) -> None:
    """As much as both hold. Assigning to a slice is several times slower."""
    for i in range(min(len(source), len(target))):
        target[i] = source[i]


@loop(_nrt=False)
def _note_changes(state: Floats, bits: Words, chain: int, places: Places, signs: Floats) -> int:
    """List the units in which a chain's new state differs from its `bits`, and update those."""
    count, one = np.uint64(0), np.uint64(1)
    for word in range(bits.shape[1]):
        now = nonzero_bits(load(state, word * WIDTH))
        differing, bits[chain, word] = now ^ bits[chain, word], now
        while differing:
            bit = lowest_bit(differing)
            places[chain, count] = np.uint64(word * WIDTH) + bit
            signs[chain, count] = 2 * np.int32(now >> bit & one) - 1
            differing &= differing - one
            count += one
    return int(count)


@loop(_nrt=False)
def _add_rows(panels: Floats, places: Places, signs: Floats, changed: Edges, fields: Floats) -> None:
    for panel in range(len(panels)):
        first = panel * panels.shape[1] * WIDTH
        for chain in range(len(fields)):
            at = chain * fields.shape[1] + panel * WIDTH
            total = load(fields, at)
            for i in range(changed[chain]):
                row = load(panels, first + np.int64(places[chain, i]) * WIDTH)
                total = add_scaled(total, signs[chain, i], row)
            store(fields, at, total)
