"""The bookkeeping of a training step as compiled loops, for binary hidden units on a CPU.

They compute what `learning.py` writes in torch. On a small machine, those forty calls into torch would take
longer than the step's products and its Gibbs sampling together.
"""

import numpy as np

from attractor_models.accel.bernoulli import REORDER, decay
from attractor_models.accel.categorical import Edges
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.sparse import Floats, small_panels, small_product
from attractor_models.encoders.rbm.gibbs import run_block

Pair = tuple[Floats, Floats]


@loop()
def persistent_step(
    parts: tuple[Floats, Floats, Floats],
    offsets: Pair,
    drift: np.float32,
    visible: Floats,
    chains: Floats,
    edges: Edges,
    steps: int,
    key: np.uint64,
) -> tuple[Floats, Floats, Floats]:
    """The gradients by W, a and b of a whole step of PCD, on one thread. `chains` has the hidden fields."""
    weights, (a, b) = parts[0], plain_biases(parts, offsets)
    up, drawn = small_panels(weights), np.empty((len(chains), len(a)), np.float32)
    run_block(up, small_panels(weights.T), a, b, edges, steps, key, np.int64(0), drawn, chains)
    sides = (visible, small_product(visible, up, b)), (drawn, chains)
    left, right, by_a, by_b = gradient_factors(sides, parts[:2], offsets, drift, np.bool_(True))
    return small_product(left.T, small_panels(right), np.zeros_like(b)), by_a, by_b


@loop(fastmath=REORDER)
def plain_biases(parts: tuple[Floats, Floats, Floats], offsets: Pair) -> Pair:
    """a - Wl and b - W'm, from W, a and b and the offsets m and l."""
    weights, a, b = parts
    (v_offset, h_offset), visible_bias, hidden_bias = offsets, a.copy(), b.copy()
    for i in range(len(a)):
        row, offset, total = weights[i], v_offset[i], np.float32(0)
        for j in range(len(b)):
            total += row[j] * h_offset[j]
            hidden_bias[j] -= row[j] * offset
        visible_bias[i] -= total
    return visible_bias, hidden_bias


@loop(fastmath=REORDER)
def gradient_factors(
    sides: tuple[Pair, Pair], parts: Pair, offsets: Pair, drift: np.float32, sparse: bool | np.bool_
) -> tuple[Floats, Floats, Floats, Floats]:
    """The two factors of the gradient by W, and the gradients by a and b.

    Each side is its visible states and their hidden fields. The hidden offsets first move by the share
    `drift` towards the data's hidden means, and `a` moves with them.
    """
    (data, model), (weights, a), (v_offset, h_offset) = sides, parts, offsets
    chains, rows = len(model[0]), len(data[0])
    visible = np.empty((chains + rows + 1, len(v_offset)), np.float32)
    hidden = np.empty((chains + rows + 1, len(h_offset)), np.float32)
    common = np.rint(v_offset) * np.float32(sparse)
    by_a, by_b = _copy_side(model, common, visible[:chains], hidden[:chains])
    v_mean, h_mean = _copy_side(data, common, visible[chains:-1], hidden[chains:-1])
    moves = np.empty_like(h_offset)
    for j in range(len(h_offset)):
        moves[j] = drift * (h_mean[j] - h_offset[j])
        h_offset[j] += moves[j]
        by_b[j] -= h_mean[j]
        hidden[-1, j] = -by_b[j]
    for i in range(len(a)):
        row, total = weights[i], np.float32(0)
        for j in range(len(moves)):
            total += row[j] * moves[j]
        a[i] += total
        by_a[i] -= v_mean[i]
        visible[-1, i] = v_offset[i] - common[i]
    for at in range(chains + rows):
        row, share = hidden[at], np.float32(1 / chains if at < chains else -1 / rows)
        for j in range(len(row)):
            row[j] = (row[j] - h_offset[j]) * share
    return visible, hidden, by_a, by_b


@loop(fastmath=REORDER, error_model="numpy")
def _copy_side(side: Pair, common: Floats, visible: Floats, hidden: Floats) -> Pair:
    """Write v - `common` and E[h | v] for each row, and return the means of v and of E[h | v]."""
    v_mean, h_mean = np.zeros(visible.shape[1], np.float32), np.zeros(hidden.shape[1], np.float32)
    share, one = np.float32(1 / len(visible)), np.float32(1)
    for at in range(len(visible)):
        states, fields, v, h = side[0][at], side[1][at], visible[at], hidden[at]
        for i in range(len(v)):
            v[i] = states[i] - common[i]
            v_mean[i] += share * states[i]
        for j in range(len(h)):
            odds = decay(fields[j])
            h[j] = (one if fields[j] > 0 else odds) / (one + odds)
            h_mean[j] += share * h[j]
    return v_mean, h_mean
