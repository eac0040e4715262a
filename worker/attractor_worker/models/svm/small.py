"""Pairs of small classes, many in one compiled call: each is solved faster than Python could set it up."""

import numba
import numpy as np

from attractor_worker.models.svm.dual import at_zero, kkt_gap, raise_costs
from attractor_worker.models.svm.gram import Gram, rounding
from attractor_worker.models.svm.loops import Array, Floats, Indices, transpose
from attractor_worker.models.svm.smo import solve_block
from attractor_worker.models.svm.solutions import Solutions, record

_PATIENCE = 50  # steps a row, after which a pair is marked as failed and left to the full solver


class SmallClasses:
    """The kernel within each class is computed once, for all of its pairs."""

    def __init__(self, gram: Gram, labels: Indices, is_small: Array, class_weights: Floats) -> None:
        ids = np.flatnonzero(is_small[labels])
        self.ids = ids[np.argsort(labels[ids], kind="stable")]
        self.starts = np.searchsorted(labels[self.ids], np.arange(len(is_small) + 1))
        self.gram, self.weights = gram.take(self.ids), class_weights[labels[self.ids]]
        blocks = [self._between(a, a, a).ravel() for a in np.flatnonzero(is_small)]
        self.within = np.concatenate(blocks)

    def solve(
        self, found: Solutions, a: int, rivals: Indices, rungs: tuple[Indices, Floats], tol: float, limit: int
    ) -> None:
        """Enter into `found` the pairs of `a` with `rivals`: small classes that follow one another."""
        across, rows = self._between(a, rivals[0], rivals[-1]), (self.ids, self.weights, self.starts)
        _solve(found, a, rivals, *rows, self.within, across, *rungs, self.gram.roughness, tol, limit)

    def _between(self, a: int, first: int, last: int) -> Array:
        """K(the rows of class a, those of classes first to last)."""
        sources = self.gram.points.take(np.arange(self.starts[a], self.starts[a + 1]))
        targets = self.gram.points.take(np.arange(self.starts[first], self.starts[last + 1]))
        return self.gram.block(sources, targets).cpu().numpy()


@numba.njit(nogil=True, cache=True)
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
    roughness: tuple[float, float],
    tol: float,
    limit: int,
) -> None:
    own, corners = starts[a + 1] - starts[a], np.zeros(len(starts), np.int64)
    for c in range(len(starts) - 1):
        corners[c + 1] = corners[c] + (starts[c + 1] - starts[c]) ** 2
    for b in rivals:
        size, first = own + starts[b + 1] - starts[b], starts[b] - starts[rivals[0]]
        block, rows = np.empty((size, size), across.dtype), np.empty(size, np.int64)
        signs, costs = np.empty(size), np.empty(size)
        for k in range(size):
            c, place, offset = (a, k, 0) if k < own else (b, k - own, own)
            count = starts[c + 1] - starts[c]
            rows[k], costs[k], signs[k] = (
                ids[starts[c] + place],
                weights[starts[c] + place],
                1 if c == a else -1,
            )
            _copy(within[corners[c] + place * count :], block[k, offset:], count)
            if c == a:
                _copy(across[k, first:], block[k, own:], size - own)
        transpose(block[:own, own:], block[own:, :own])
        dual = at_zero(signs)
        for step, m in enumerate(goals):
            raise_costs(dual, rungs[step], costs)
            allowed = min(_PATIENCE * size, limit - int(found.steps[m, a, b]))
            steps = solve_block(block, dual, tol, allowed)
            converged = kkt_gap(dual) < tol and rounding(roughness, dual.beta) <= tol
            record(found, (m, a, b), rows, dual, steps, converged)
            if not converged:
                break


@numba.njit(inline="always")
def _copy(source: Array, out: Array, count: int) -> None:
    """Unlike numba's assignment to a slice, this vectorises."""
    for j in range(count):
        out[j] = source[j]
