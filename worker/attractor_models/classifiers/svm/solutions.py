"""What training finds, for every pair of classes and every value of C."""

from typing import NamedTuple

import numpy as np

from attractor_models.accel.loop_cache import loop
from attractor_models.classifiers.svm.dual import Dual, bias, kkt_gap, objective, square_norm
from attractor_models.classifiers.svm.loops import Floats, Indices


class Solutions(NamedTuple):
    """The solutions for M values of C, P rows and K classes.

    Pair (a, b), with a < b, has its entry in each (M, K, K) array at [m, a, b].
    """

    alpha: Floats  # (M, P, K): [m, p, k] is row p's multiplier in the pair of its own class and class k.
    bias: Floats  # (M, K, K), like the five below. A positive f(x) favours class a.
    objective: Floats
    square_norm: Floats
    gap: Floats
    steps: Floats
    failed: Floats
    # (P, K), indexed like `alpha`: f(x) from the fold that held the row out, or NaN. It is empty without
    # folds.
    held_out: Floats

    @classmethod
    def empty(cls, costs: int, rows: int, classes: int, has_folds: bool) -> "Solutions":
        figures = dict(zip(cls._fields[1:-1], np.zeros((6, costs, classes, classes)), strict=True))
        held_out = np.full((rows * has_folds, classes), np.nan)
        return cls(alpha=np.zeros((costs, rows, classes)), held_out=held_out, **figures)


@loop()
def record(
    found: Solutions, at: tuple[int, int, int], ids: Indices, dual: Dual, steps: int, converged: bool
) -> None:
    """Store a pair's solved dual at [m, a, b], and add to its step count. `ids` are the rows of the pair."""
    m, a, b = at
    for k, row in enumerate(ids):
        found.alpha[m, row, b if dual.target[k] > 0 else a] = abs(dual.beta[k])
    found.bias[at], found.gap[at] = bias(dual), kkt_gap(dual)
    found.objective[at], found.square_norm[at] = objective(dual), square_norm(dual)
    found.steps[at] += steps
    found.failed[at] = not converged
