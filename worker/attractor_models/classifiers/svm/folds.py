"""Cross-validation of a solved pair, which reuses its multipliers and its kernel values.

A row is left out by giving it a C of zero. The solver goes on updating its gradient, so its decision value
comes with the solution, and no row has to be predicted.
"""

import numpy as np
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.classifiers.svm.dual import Dual, bias
from attractor_models.classifiers.svm.loops import Array, Floats, Indices
from attractor_models.run import Folds, Run
from attractor_models.search.fingerprints import fingerprints, first_equal

COUNT = 5
# The KKT gap to which a fold is solved. Its warm start has seen the held-out rows. The margin is 2 wide, so
# at this gap their remaining influence is far below the error of the fitted sigmoid.
GAP = 0.02


def choose_folds(rows: Tensor, labels: Indices, run: Run) -> Folds:
    """The run's own folds, or else folds that share out each class evenly and keep equal rows together."""
    seed = run.part("calibration").seed
    if run.folds:
        return run.folds(COUNT, seed)
    leaders, unit = np.unique(first_equal(fingerprints(rows.cpu().numpy())), return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(leaders)), labels[leaders]))
    holds = (np.argsort(order) % COUNT)[unit] == np.arange(COUNT)[:, None]
    return Folds(~holds, holds)


@loop()
def has_both_classes(dual: Dual, ids: Indices, trains: Array) -> bool:
    first = second = False
    for k, row in enumerate(ids):
        if trains[row]:
            first, second = first or dual.target[k] > 0, second or dual.target[k] < 0
    return first and second


@loop(error_model="numpy")
def restricted(dual: Dual, ids: Indices, trains: Array) -> Dual:
    """A feasible start for the problem on the rows that `trains` marks. The caller must update its gradient.

    Removing the other rows leaves sum(beta) off zero. The free multipliers of the heavier class shrink to
    restore it, and those at their bound shrink only if that is not enough.
    """
    low, high, beta, excess = dual.low.copy(), dual.high.copy(), dual.beta.copy(), 0.0
    for k, row in enumerate(ids):
        if not trains[row]:
            low[k] = high[k] = beta[k] = 0.0
        excess += beta[k]
    side, free = np.sign(excess), 0.0
    for k in range(len(beta)):
        free += abs(beta[k]) * (beta[k] * side > 0 and low[k] < beta[k] < high[k])
    share, left = min(abs(excess) / free, 1.0) if free else 0.0, max(abs(excess) - free, 0.0)
    for k in range(len(beta)):
        if beta[k] * side > 0:
            taken = share * abs(beta[k]) if low[k] < beta[k] < high[k] else min(left, abs(beta[k]))
            left -= 0.0 if low[k] < beta[k] < high[k] else taken
            beta[k] -= side * taken
    return Dual(dual.target, low, high, beta, dual.gradient.copy())


@loop()
def record_held_out(decisions: Floats, a: int, b: int, ids: Indices, dual: Dual, holds: Array) -> None:
    """Store f(x) = K beta + bias for the rows that `holds` marks, in the layout of `Solutions.held_out`."""
    level = bias(dual)
    for k, row in enumerate(ids):
        if holds[row]:
            decisions[row, b if dual.target[k] > 0 else a] = dual.target[k] - dual.gradient[k] + level
