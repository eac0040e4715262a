"""Sequential minimal optimisation on a kernel block that is held whole."""

import numba
import numpy as np

from attractor_models.accel.bit_casts import bits_of
from attractor_models.accel.loop_cache import loop
from attractor_models.classifiers.svm.dual import Dual, extremes, kkt_gap
from attractor_models.classifiers.svm.loops import Array, Floats, add_rows
from attractor_models.classifiers.svm.newton import newton

LARGEST_BLOCK = 1 << 12
_INDEX = LARGEST_BLOCK - 1
_SLIVER = 1e-12  # of a multiplier: what thousands of steps may have rounded away
_FLAT = 1e-12  # the least curvature, for repeated rows and kernels that are not positive definite


def solve_block(block: Array, dual: Dual, tol: float, limit: int) -> int:
    """Improve `dual` in place until its gap is below `tol`. Returns the steps taken.

    SMO crawls where the kernel is ill-conditioned or C is large, so Newton steps get up to half of the work.
    """
    size, steps, credit = len(block), 0, 0.0
    step_cost = size + 100.0
    while steps < limit and kkt_gap(dual) >= tol:
        free = np.flatnonzero(dual.free)
        if len(free) > 2 and steps >= 4 * size and credit > len(free) ** 3 / 8:
            before = dual.beta.copy()
            spent = newton(block, free, dual, credit)
            _update_gradient(block, dual, before)
            steps, credit = steps + int(spent / step_cost), min(credit - spent, 0.0)
        else:
            taken = smo(block, dual, tol, min(4 * size, limit - steps))
            steps, credit = steps + taken, credit + taken * step_cost
    return steps


@loop(error_model="numpy")
def smo(block: Array, dual: Dual, tol: float, limit: int) -> int:
    """As `solve_block`, by SMO alone, two digits of the gap at a time.

    Centred, a copy of the gradient in the block's own precision is enough for those.
    """
    steps, centred = 0, np.empty(len(block), block.dtype)
    while steps < limit:
        top, bottom = extremes(dual)
        if not top - bottom >= tol:
            break
        for k in range(len(block)):
            centred[k] = dual.gradient[k] - (top + bottom) / 2
        before, goal = dual.beta.copy(), max(0.98 * tol, (top - bottom) / 100)
        steps += 1 + _move_pairs(block, dual.beta, centred, dual.low, dual.high, goal, limit - steps)
        _update_gradient(block, dual, before)
    return steps


@loop()
def _update_gradient(block: Array, dual: Dual, before: Floats) -> None:
    """In float64, for what beta has moved since it was `before`."""
    moved, changes, count = np.empty(len(block), np.int64), np.empty(len(block)), 0
    for k in range(len(block)):
        moved[count], changes[count] = k, before[k] - dual.beta[k]
        count += changes[count] != 0
    add_rows(block, moved[:count], changes, 0, dual.gradient)


@loop(error_model="numpy", fastmath={"contract", "nsz", "nnan"})
def _move_pairs(
    block: Array, beta: Floats, gradient: Array, low: Floats, high: Floats, tol: float, limit: int
) -> int:
    """Move the pair chosen by second-order gain (Fan, Chen and Lin 2005), again and again."""
    size, real = len(beta), block.dtype.type
    diagonal = np.empty(size, block.dtype)
    # Added to a gradient, these take a variable at its bound out of the running without a branch.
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
            curvature = max(own + diagonal[k] - row_i[k] - row_i[k], real(_FLAT))
            best = max(best, _ranked(slope * abs(slope) / curvature, k))
            widest = max(widest, bits_of(np.float32(slope)))
        j = np.int32(best & _INDEX)
        slope = top - (gradient[j] + no_fall[j])
        if widest < bits_of(np.float32(tol)) or not slope > 0:
            return step

        room_i, room_j = high[i] - beta[i], beta[j] - low[j]
        curvature = max(own + diagonal[j] - row_i[j] - row_i[j], real(_FLAT))
        length = min(slope / curvature, room_i, room_j)
        # A variable left a rounding short of its bound would count as free, and set the bias.
        reach = length + _SLIVER * (length + abs(beta[i]) + abs(beta[j]))
        beta[i] = high[i] if reach >= room_i else beta[i] + length
        beta[j] = low[j] if reach >= room_j else beta[j] - length
        for moved in (i, j):
            no_rise[moved] = 0 if beta[moved] < high[moved] else -np.inf
            no_fall[moved] = 0 if beta[moved] > low[moved] else np.inf
        move = real(length)
    return limit


@numba.njit(inline="always")
def _ranked(value: float, index: int) -> np.int32:
    """An integer that sorts as `value` does, to three digits, and ends in `index`.

    The maximum of these vectorises, which an argmax does not.
    """
    bits = bits_of(np.float32(value))
    return np.int32(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~_INDEX) | index)
