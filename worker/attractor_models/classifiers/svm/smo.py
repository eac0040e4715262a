"""Sequential minimal optimisation on a kernel block that is held whole."""

import numpy as np

from attractor_models.accel.loop_cache import loop
from attractor_models.accel.smo import move_pairs
from attractor_models.classifiers.svm.dual import Dual, extremes, kkt_gap
from attractor_models.classifiers.svm.loops import Array, Floats, add_rows
from attractor_models.classifiers.svm.newton import newton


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
            update_gradient(block, dual, before)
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
        steps += 1 + move_pairs(block, dual.beta, centred, dual.low, dual.high, goal, limit - steps)
        update_gradient(block, dual, before)
    return steps


@loop()
def update_gradient(block: Array, dual: Dual, before: Floats) -> None:
    """In float64, for what beta has moved since it was `before`."""
    moved, changes, count = np.empty(len(block), np.int64), np.empty(len(block)), 0
    for k in range(len(block)):
        moved[count], changes[count] = k, before[k] - dual.beta[k]
        count += changes[count] != 0
    add_rows(block, moved[:count], changes, 0, dual.gradient)
