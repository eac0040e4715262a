"""The inner loop of sequential minimal optimisation (SMO), for one problem or for many side by side.

A step raises one variable and lowers another by the same amount. The first has the largest gradient among
those that may rise. The second gives the largest gain by the second-order rule of Fan, Chen and Lin (2005).
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.bit_casts import bits_of
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.twins import triton_twin

Array = NDArray[Any]
Floats = NDArray[np.float64]

LARGEST_BLOCK = 1 << 12
_INDEX = LARGEST_BLOCK - 1
SLIVER = 1e-12  # The relative error that thousands of steps may leave in a multiplier.
FLAT = 1e-12  # The least curvature. Duplicate rows and indefinite kernels would give zero or less.


class Blocks(NamedTuple):
    """B kernel blocks in one flat table. Value (i, k) of block b is at rows[b, i] + columns[b, k]."""

    table: Tensor
    rows: Tensor
    columns: Tensor

    def diagonal(self) -> Tensor:
        return self.table.take(self.rows + self.columns)


class Variables(NamedTuple):
    """The variables of B problems, each a contiguous (B, Q) tensor. Padding has low = high."""

    beta: Tensor  # float64, as the bounds are
    gradient: Tensor  # in the table's precision, and best centred on zero
    low: Tensor
    high: Tensor


def move_all_pairs(blocks: Blocks, variables: Variables, goals: Tensor, limits: Tensor) -> Tensor:
    """Improve each problem until its KKT gap is below its goal, or it has taken its limit of steps.

    It returns the number of steps of each. A block has up to `LARGEST_BLOCK` rows. `beta` changes in place,
    and `gradient` may be overwritten.
    """
    twin = triton_twin(__name__, blocks.table)
    form = twin.in_triton if twin else in_numba if blocks.table.is_cpu else in_torch
    return form(blocks, variables, goals, limits)


def in_numba(blocks: Blocks, variables: Variables, goals: Tensor, limits: Tensor) -> Tensor:
    steps = torch.zeros_like(limits)
    for b, (rows, columns) in enumerate(zip(blocks.rows, blocks.columns, strict=True)):
        block = blocks.table.take(rows[:, None] + columns).numpy()
        beta, gradient, low, high = (each[b].numpy() for each in variables)
        steps[b] = move_pairs(block, beta, gradient, low, high, float(goals[b]), int(limits[b]))
    return steps


def in_torch(blocks: Blocks, variables: Variables, goals: Tensor, limits: Tensor) -> Tensor:
    """All problems step together. One that has finished takes steps of length zero."""
    (table, rows, columns), (beta, gradient, low, high) = blocks, variables
    diagonal, steps = blocks.diagonal(), torch.zeros_like(limits)
    while True:
        for _ in range(tuning.SVM_STEPS_A_LOOK):
            top, i = gradient.masked_fill(beta >= high, -torch.inf).max(1, keepdim=True)
            row_i = table.take(rows.gather(1, i) + columns)
            slopes = (top - gradient).masked_fill_(beta <= low, -torch.inf)
            curvatures = (diagonal.gather(1, i) + diagonal).sub_(row_i, alpha=2).clamp_(min=FLAT)
            j = (slopes * slopes.abs()).div_(curvatures).argmax(1, keepdim=True)
            going = (slopes.amax(1) >= goals) & (steps < limits)

            pair = torch.cat([i, j], 1)
            before, bounds = beta.gather(1, pair), torch.cat([high.gather(1, i), low.gather(1, j)], 1)
            rooms = (bounds - before).abs()
            length = (slopes.gather(1, j) / curvatures.gather(1, j)).minimum(rooms.amin(1, keepdim=True))
            length = length.where(going[:, None], 0.0)
            reach = length + SLIVER * (length + before.abs().sum(1, keepdim=True))
            after = torch.where(
                going[:, None] & (reach >= rooms), bounds, before + torch.cat([length, -length], 1)
            )
            beta.scatter_(1, pair, after)
            gradient.addcmul_(row_i - table.take(rows.gather(1, j) + columns), length.to(table), value=-1)
            steps += going
        if not going.any():
            return steps


@loop(error_model="numpy", fastmath={"contract", "nsz", "nnan"})
def move_pairs(
    block: Array, beta: Floats, gradient: Array, low: Floats, high: Floats, tol: float, limit: int
) -> int:
    """One problem of `move_all_pairs`."""
    size, real = len(beta), block.dtype.type
    diagonal = np.empty(size, block.dtype)
    # These are 0 or infinite. Adding them to a gradient excludes a variable at its bound without a branch.
    no_rise, no_fall = np.empty(size, block.dtype), np.empty(size, block.dtype)
    for k in range(size):
        diagonal[k] = block[k, k]
        no_rise[k] = 0 if beta[k] < high[k] else -np.inf
        no_fall[k] = 0 if beta[k] > low[k] else np.inf
    i = j = np.int32(0)
    move = real(0)
    for step in range(limit):
        row_i, row_j, best = block[i], block[j], np.int32(-(2**31))
        for k in range(size):
            gradient[k] -= move * (row_i[k] - row_j[k])
            best = max(best, _ranked(gradient[k] + no_rise[k], k))
        i = np.int32(best & _INDEX)

        row_i, top, own = block[i], gradient[i] + no_rise[i], diagonal[i]
        best, widest = np.int32(-(2**31)), np.int32(0)
        for k in range(size):
            slope = top - (gradient[k] + no_fall[k])
            curvature = max(own + diagonal[k] - row_i[k] - row_i[k], real(FLAT))
            best = max(best, _ranked(slope * abs(slope) / curvature, k))
            widest = max(widest, bits_of(np.float32(slope)))
        j = np.int32(best & _INDEX)
        slope = top - (gradient[j] + no_fall[j])
        if widest < bits_of(np.float32(tol)) or not slope > 0:
            return step

        room_i, room_j = high[i] - beta[i], beta[j] - low[j]
        curvature = max(own + diagonal[j] - row_i[j] - row_i[j], real(FLAT))
        length = min(slope / curvature, room_i, room_j)
        # Snap to a bound that is within rounding error. Otherwise the variable would count as free, and would
        # distort the bias.
        reach = length + SLIVER * (length + abs(beta[i]) + abs(beta[j]))
        beta[i] = high[i] if reach >= room_i else beta[i] + length
        beta[j] = low[j] if reach >= room_j else beta[j] - length
        for moved in (i, j):
            no_rise[moved] = 0 if beta[moved] < high[moved] else -np.inf
            no_fall[moved] = 0 if beta[moved] > low[moved] else np.inf
        move = real(length)
    return limit


@numba.njit(inline="always")
def _ranked(value: float, index: int) -> np.int32:
    """An integer that sorts like `value`, to three significant digits, with `index` in its low bits.

    The maximum of these vectorises, which an argmax does not.
    """
    bits = bits_of(np.float32(value))
    return np.int32(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~_INDEX) | index)
