"""Sequential minimal optimisation on a kernel block that is held whole."""

import numpy as np

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.smo import move_pairs
from attractor_models.classifiers.svm.dual import Dual, extremes, in_doubt, kkt_gap
from attractor_models.classifiers.svm.loops import Array, Floats, Indices, add_rows, gather
from attractor_models.classifiers.svm.newton import newton


def solve_block(block: Array, dual: Dual, tol: float, limit: int) -> int:
    """Improve `dual` in place until its KKT gap is below `tol`, and return the number of steps taken.

    SMO converges slowly if the kernel is ill-conditioned or C is large. So the work that it does is counted
    as `credit`, which Newton steps may then spend.
    """
    size, steps, credit = len(block), 0, 0.0
    step_cost = size + 100.0
    while steps < limit and kkt_gap(dual) >= tol:
        free = np.flatnonzero(dual.free)
        if len(free) > 2 and steps >= 4 * size and credit > len(free) ** 3 / 8:
            before = dual.beta.copy()
            spent = newton(block, free, dual, credit)
            update_gradient(block, dual, before)
            steps, credit = steps + int(spent / step_cost), min(credit - spent, 0.0)
        else:
            taken = smo(block, dual, tol, min(4 * size, limit - steps))
            steps, credit = steps + taken, credit + taken * step_cost
    return steps


@loop(error_model="numpy")
def smo(block: Array, dual: Dual, tol: float, limit: int) -> int:
    """Like `solve_block`, but without Newton steps.

    Each step scans every row. So once few rows are in doubt, the steps run on a copy of their smaller block.
    """
    size, steps = len(block), 0
    while steps < limit:
        gap = kkt_gap(dual)
        if not gap >= tol:
            break
        before, ids = dual.beta.copy(), np.flatnonzero(in_doubt(dual))
        if 2 * len(ids) < size and size > tuning.SVM_COPY_FROM_ROWS:
            part, most = np.empty((len(ids), len(ids)), block.dtype), size**2 // len(ids)
            gather(block, ids, ids, part, 0)
            steps += _move(part, dual, ids, max(0.98 * tol, gap / 10), min(most, limit - steps))
        else:
            steps += _move(block, dual, np.arange(size), max(0.98 * tol, gap / 100), min(size, limit - steps))
        update_gradient(block, dual, before)
    return steps


@loop(error_model="numpy")
def _move(block: Array, dual: Dual, ids: Indices, goal: float, limit: int) -> int:
    """Take SMO steps on the rows `ids`, whose kernel is `block`. This updates beta but not the gradient.

    The steps use a centred copy of the gradient in the block's precision. That is accurate enough, because
    one call reduces the gap by a factor of 100 at most.
    """
    middle, centred = sum(extremes(dual)) / 2, np.empty(len(ids), block.dtype)
    low, high, beta = np.empty(len(ids)), np.empty(len(ids)), np.empty(len(ids))
    for k, row in enumerate(ids):
        low[k], high[k], beta[k] = dual.low[row], dual.high[row], dual.beta[row]
        centred[k] = dual.gradient[row] - middle
    steps = 1 + move_pairs(block, beta, centred, low, high, goal, limit)
    for k, row in enumerate(ids):
        dual.beta[row] = beta[k]
    return steps


@loop()
def update_gradient(block: Array, dual: Dual, before: Floats) -> None:
    """Bring the gradient up to date, in float64, with the change in beta since it was `before`."""
    moved, changes, count = np.empty(len(block), np.int64), np.empty(len(block)), 0
    for k in range(len(block)):
        moved[count], changes[count] = k, before[k] - dual.beta[k]
        count += changes[count] != 0
    add_rows(block, moved[:count], changes, 0, dual.gradient)
