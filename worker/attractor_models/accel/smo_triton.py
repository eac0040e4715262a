"""`smo` in Triton: one program for each problem, with its gradient in registers."""

# Triton reads a kernel's annotations itself, so they cannot be Python's types.
# mypy: allow-untyped-defs, allow-incomplete-defs, allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch import Tensor

from attractor_models.accel import smo
from attractor_models.accel.twins import launch

# The number of warps for each block width. Only these widths are compiled, so `proof.py` can check them all.
# A wider block would not fit in registers.
WARPS = {512: 4, 2048: 8, smo.LARGEST_BLOCK: 16}
_FLAT, _SLIVER = tl.constexpr(smo.FLAT), tl.constexpr(smo.SLIVER)
_ARRAYS = "table rows columns diagonals betas gradients lows highs goals limits taken"


def in_triton(blocks: smo.Blocks, variables: smo.Variables, goals: Tensor, limits: Tensor) -> Tensor:
    count, size = blocks.rows.shape
    width, steps = min(each for each in WARPS if each >= size), torch.zeros_like(limits)
    places = blocks.rows.contiguous(), blocks.columns.int().contiguous(), blocks.diagonal()
    arguments = (*places, *variables, goals.contiguous(), limits.contiguous(), steps, size)
    launch(_move_pairs, (count,), blocks.table, *arguments, width=width, num_warps=WARPS[width])
    return steps


@triton.jit(do_not_specialize=["size"], do_not_specialize_on_alignment=_ARRAYS.split())
def _move_pairs(
    table,
    rows,
    columns,
    diagonals,
    betas,
    gradients,
    lows,
    highs,
    goals,
    limits,
    taken,
    size,
    width: tl.constexpr,
):
    problem = tl.program_id(0)
    first = problem.to(tl.int64) * size
    rows, columns, diagonals = rows + first, columns + first, diagonals + first
    betas, lows, highs = betas + first, lows + first, highs + first
    k = tl.arange(0, width)
    live = k < size
    gradient = tl.load(gradients + first + k, live, 0)
    beta = tl.load(betas + k, live, 0)
    may_rise, may_fall = beta < tl.load(highs + k, live, 0), beta > tl.load(lows + k, live, 0)
    goal, limit = tl.load(goals + problem), tl.load(limits + problem)
    steps = limit * 0
    while steps < limit:
        top, i = tl.max(tl.where(may_rise, gradient, -float("inf")), 0, return_indices=True)
        i = tl.minimum(i, size - 1)  # If there are NaNs, the index could be that of padding.
        start_i, own = table + tl.load(rows + i), tl.load(diagonals + i)
        row_i = tl.load(start_i + tl.load(columns + k, live, 0))
        slopes = tl.where(may_fall, tl.maximum(top - gradient, 0), 0)
        curvatures = tl.maximum(own + tl.load(diagonals + k, live, 0) - 2 * row_i, _FLAT)
        gain, j = tl.max(slopes * slopes / curvatures, 0, return_indices=True)
        j = tl.minimum(j, size - 1)
        if (tl.max(slopes, 0) >= goal) & (gain > 0):
            curvature = tl.maximum(
                own + tl.load(diagonals + j) - 2 * tl.load(start_i + tl.load(columns + j)), _FLAT
            )
            beta_i, high_i, low_i = tl.load(betas + i), tl.load(highs + i), tl.load(lows + i)
            beta_j, high_j, low_j = tl.load(betas + j), tl.load(highs + j), tl.load(lows + j)
            # The gain is slope^2 / curvature, which spares a reduction to fetch the slope itself.
            length = tl.sqrt(gain.to(tl.float64) / curvature.to(tl.float64))
            length = tl.minimum(length, tl.minimum(high_i - beta_i, beta_j - low_j))
            reach = length + _SLIVER * (length + tl.abs(beta_i) + tl.abs(beta_j))
            beta_i = tl.where(reach >= high_i - beta_i, high_i, beta_i + length)
            beta_j = tl.where(reach >= beta_j - low_j, low_j, beta_j - length)
            tl.debug_barrier()  # Every thread reads the multipliers, and one writes them.
            tl.store(betas + i, beta_i)
            tl.store(betas + j, beta_j)
            tl.debug_barrier()
            may_rise = tl.where(k == i, beta_i < high_i, tl.where(k == j, beta_j < high_j, may_rise))
            may_fall = tl.where(k == i, beta_i > low_i, tl.where(k == j, beta_j > low_j, may_fall))
            row_j = tl.load(table + tl.load(rows + j) + tl.load(columns + k, live, 0))
            gradient -= length.to(gradient.dtype) * (row_i - row_j)
            steps += 1
        else:
            limit = steps
    tl.store(taken + problem, steps)
