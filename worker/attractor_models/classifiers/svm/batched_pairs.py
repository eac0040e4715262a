"""Solves many pairs of small classes in one compiled call, since Python's overhead would dominate."""

import numba
import numpy as np

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.classifiers.svm.dual import at_zero, kkt_gap, raise_costs
from attractor_models.classifiers.svm.folds import GAP, has_both_classes, record_held_out, restricted
from attractor_models.classifiers.svm.gram import Gram, sum_error
from attractor_models.classifiers.svm.loops import Array, Floats, Indices, transpose
from attractor_models.classifiers.svm.smo import smo, update_gradient
from attractor_models.classifiers.svm.solutions import Solutions, record
from attractor_models.run import Folds


class BatchedPairs:
    """The rows of the batched classes, sorted by class. Class a has those from starts[a] to starts[a + 1].

    The kernel block within each class is computed once, and shared by all the pairs of that class.
    """

    def __init__(self, gram: Gram, labels: Indices, is_batched: Array, weights: Floats, folds: Folds) -> None:
        ids = is_batched[labels].nonzero()[0]
        self.ids = ids[labels[ids].argsort(kind="stable")]
        self.starts = labels[self.ids].searchsorted(np.arange(len(is_batched) + 1))
        self.gram, self.weights = gram.take(self.ids), weights[self.ids]
        self.folds = folds
        # Where the whole matrix is a single tile, one call for it costs less than a call for each class.
        self._whole = self.gram.block().numpy() if len(ids) ** 2 <= tuning.SVM_VALUES_A_THREAD else None
        # Each row's kernel values against the rows of its own class.
        self.within = gram.points.host_array(len(ids), int((self.starts[1:] - self.starts[:-1]).max()))
        for a in is_batched.nonzero()[0].tolist():
            block = self._between(a, a, a)
            self.within[self.starts[a] : self.starts[a + 1], : len(block)] = block

    def solve(
        self, found: Solutions, a: int, rivals: Indices, rungs: tuple[Indices, Floats], tol: float, limit: int
    ) -> None:
        """Solve class `a` against each of `rivals`, which are consecutive batched classes, into `found`.

        A pair that does not converge quickly is marked as `failed`, and left to the general solver.
        """
        across, rows = self._between(a, rivals[0], rivals[-1]), (self.ids, self.weights, self.starts)
        _solve(found, a, rivals, *rows, self.within, across, *rungs, self.folds, self.gram.errors, tol, limit)

    def _between(self, a: int, first: int, last: int) -> Array:
        """K(the rows of class a, those of classes first to last)."""
        rows, columns = slice(*self.starts[a : a + 2]), slice(self.starts[first], self.starts[last + 1])
        if self._whole is not None:
            return np.ascontiguousarray(self._whole[rows, columns])
        return self.gram.block(self.gram.points.run(rows), self.gram.points.run(columns)).numpy()


@loop()
def _solve(
    found: Solutions,
    a: int,
    rivals: Indices,
    ids: Indices,
    weights: Floats,
    starts: Indices,
    within: Array,
    across: Array,
    goals: Indices,
    rungs: Floats,
    folds: Folds,
    errors: tuple[float, float],
    tol: float,
    limit: int,
) -> None:
    for b in rivals:
        block = _pair_block(within, across, starts, a, b, starts[b] - starts[rivals[0]])
        size, own = len(block), starts[a + 1] - starts[a]
        rows, signs, costs = np.empty(size, np.int64), np.empty(size), np.empty(size)
        for k in range(size):
            place, signs[k] = (starts[a] + k, 1) if k < own else (starts[b] + k - own, -1)
            rows[k], costs[k] = ids[place], weights[place]
        dual = at_zero(signs)
        for step, m in enumerate(goals):
            raise_costs(dual, rungs[step], costs)
            steps = smo(
                block, dual, tol, min(tuning.SVM_BATCHED_PATIENCE * size, limit - int(found.steps[m, a, b]))
            )
            converged = kkt_gap(dual) < tol and sum_error(errors, dual.beta) <= tol
            record(found, (m, a, b), rows, dual, steps, converged)
            if not converged:
                break
        for fold in range(len(folds.holds)):
            if has_both_classes(dual, rows, folds.trains[fold]):
                part, goal = restricted(dual, rows, folds.trains[fold]), max(tol, GAP)
                update_gradient(block, part, dual.beta)
                smo(block, part, goal, min(tuning.SVM_BATCHED_PATIENCE * size, limit))
                record_held_out(found.held_out, a, b, rows, part, folds.holds[fold])
                if not kkt_gap(part) < goal:
                    found.failed[goals[-1], a, b] = True


@loop()
def _pair_block(within: Array, across: Array, starts: Indices, a: int, b: int, column: int) -> Array:
    """The kernel among the rows of classes a and b. The rows of b begin at this `column` of `across`."""
    own, other = starts[a + 1] - starts[a], starts[b + 1] - starts[b]
    block = np.empty((own + other, own + other), across.dtype)
    for k in range(own):
        _copy(within[starts[a] + k], block[k], own)
        _copy(across[k, column:], block[k, own:], other)
    for k in range(other):
        _copy(within[starts[b] + k], block[own + k, own:], other)
    transpose(block[:own, own:], block[own:, :own])
    return block


@numba.njit(inline="always")
def _copy(source: Array, out: Array, count: int) -> None:
    """Unlike numba's assignment to a slice, this vectorises."""
    for j in range(count):
        out[j] = source[j]
