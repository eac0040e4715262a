"""`sweep` in Triton: one program for each cue, which jumps from one neuron that changes to the next."""

# Triton reads a kernel's annotations itself, so they cannot be Python's types.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch import Tensor

from attractor_models.accel.sweep import Visits
from attractor_models.accel.twins import launch

# The number of warps for each network size. Only these sizes are compiled, so `proof.py` can check them all.
# A larger network would not fit in registers.
WARPS = {1024: 4, 4096: 8, 8192: 16}
_ARRAYS = "weights fields states free order places starts"


def in_triton(weights: Tensor, tie: float, fields: Tensor, states: Tensor, visits: Visits) -> Tensor:
    (count, size), new = states.shape, states.clone(memory_format=torch.contiguous_format)
    width = min(each for each in WARPS if each >= size)
    route = visits.free.view(torch.int8), visits.order, visits.order.argsort(), visits.starts
    arguments = (weights.contiguous(), fields.contiguous(), new, *route, tie, size)
    launch(_sweep, (count,), *arguments, width=width, num_warps=WARPS[width])
    return new


@triton.jit(do_not_specialize=["size"], do_not_specialize_on_alignment=_ARRAYS.split())
def _sweep(weights, fields, states, free, order, places, starts, tie, size, width: tl.constexpr):
    k = tl.arange(0, width)
    live = k < size
    own = tl.program_id(0).to(tl.int64) * size + k
    h, s = tl.load(fields + own, live, 0), tl.load(states + own, live, 0).to(tl.float32)
    start = tl.load(starts + tl.program_id(0)).to(tl.int32)
    # The turn at which each neuron is visited. A clamped neuron gets -1, and is never visited.
    turns = (tl.load(places + k, live, 0).to(tl.int32) + size - start) % size
    turns = tl.where(tl.load(free + own, live, 0) != 0, turns, -1)
    turn = size * 0
    while turn < size:
        change = tl.where(h + tie * s > tie / 2, 1.0, -1.0) - s
        # The turn and its change, from -2 to 2, share one number, so that one reduction finds both.
        marks = 8 * turns + change.to(tl.int32) + 2
        mark = tl.min(tl.where((turns >= turn) & (change != 0), marks, 8 * size), 0)
        turn = mark // 8
        if turn < size:
            step = (mark % 8 - 2).to(tl.float32)
            i = tl.load(order + (start + turn) % size)
            h += step * tl.load(weights + i * size + k, live, 0)
            s = tl.where(turns == turn, s + step, s)
            turn += 1
    tl.store(states + own, s.to(tl.int8), live)
