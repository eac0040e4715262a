"""One dual problem of any size, solved a working set at a time.

Each round solves the worst violators and the free variables on their own kernel block, then updates every
gradient from the rows that moved. When few rows are still in doubt, they become a problem of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from attractor_worker.models.svm.cache import RowCache
from attractor_worker.models.svm.gram import Gram
from attractor_worker.models.svm.loops import Array, Floats, Indices
from attractor_worker.models.svm.smo import extremes, solve_block

WHOLE = 1024  # rows; up to here a problem is a single working set
_FRESH = 256  # rows that enter a working set from each side
_KEPT = 768  # free variables that may stay in it
_INNER = 10.0
_SUB = 30.0
_SHRINK = 0.4
_SLACK = 0.1
_STEPS = 20


@dataclass
class Dual:
    """Maximise target.beta - beta.K.beta / 2, with low <= beta <= high and sum(beta) as it starts."""

    target: Floats
    low: Floats
    high: Floats
    beta: Floats
    gradient: Floats  # target - K beta

    def take(self, ids: Indices) -> "Dual":
        return Dual(self.target[ids], self.low[ids], self.high[ids], self.beta[ids], self.gradient[ids])

    @property
    def arrays(self) -> tuple[Floats, Floats, Floats, Floats]:
        return self.beta, self.gradient, self.low, self.high

    @property
    def free(self) -> Array:
        return (self.beta > self.low) & (self.beta < self.high)

    @property
    def gap(self) -> float:
        top, bottom = extremes(*self.arrays)
        return max(top - bottom, 0.0)

    @property
    def bias(self) -> float:
        """The gradient that free variables share, or the middle of its allowed range if there are none."""
        free = self.free
        return float(self.gradient[free].mean()) if free.any() else sum(extremes(*self.arrays)) / 2

    @property
    def square_norm(self) -> float:
        """|w|^2 = beta.K.beta."""
        return float((self.beta * (self.target - self.gradient)).sum())

    @property
    def objective(self) -> float:
        return float((self.beta * self.target).sum()) - self.square_norm / 2


class Solver:
    """Solves duals over one kernel matrix, in float32 for as long as its rounding stays below `tol`."""

    def __init__(
        self, gram: Gram, *, tol: float, cache_bytes: int, on_round: Callable[[float], None]
    ) -> None:
        self.cache = RowCache(gram, cache_bytes)
        self.tol = tol
        self.on_round = on_round
        self.steps = 0
        self._limit = 0

    def solve(self, dual: Dual, limit: int, likely: Array | None = None) -> bool:
        """Improve `dual` in place for up to `limit` steps, and say whether it converged.

        `likely` scores the rows that are expected to become support vectors.
        """
        self.steps, self._limit = 0, limit
        self._ascend(self.cache, dual, self.tol, likely)
        if self._is_rough(dual):
            self.cache = RowCache(self.cache.gram.precise(), self.cache.budget)
            support = np.flatnonzero(dual.beta)
            dual.gradient = dual.target.copy()
            self.cache.add_rows(support, -dual.beta[support], dual.gradient, dual.free)
            self._ascend(self.cache, dual, self.tol)
        return dual.gap < self.tol and not (self.cache.gram.is_precise and self._noise(dual) > self.tol)

    def _noise(self, dual: Dual) -> float:
        gram = self.cache.gram
        # A large linear problem has exact gradients: rounding in its blocks can only slow it.
        lenient = gram.kernel.type == "linear" and len(gram) > WHOLE and gram.rows.is_cpu
        return gram.noise(dual.beta) / (100 if lenient else 1)

    def _is_rough(self, dual: Dual) -> bool:
        return not self.cache.gram.is_precise and self._noise(dual) > self.tol

    def _goes_on(self, dual: Dual, tol: float) -> bool:
        gap = dual.gap
        if gap < tol or self.steps >= self._limit:
            return False
        self.on_round(gap)
        # Float32 is good enough until the gap is down to its noise.
        return self.cache.gram.is_precise or self._noise(dual) < max(gap, self.tol)

    def _ascend(self, cache: RowCache, dual: Dual, tol: float, likely: Array | None = None) -> None:
        size = len(dual.beta)
        if size <= WHOLE:
            while self._goes_on(dual, tol):
                self._solve_block(cache.whole, dual, tol, 200_000)
            return
        entered = np.zeros(size, np.int64)  # the round in which each row last joined the working set
        turn = 0
        while self._goes_on(dual, tol):
            turn += 1
            gap, doubtful = dual.gap, _doubtful(dual)
            if len(doubtful) < _SHRINK * size and dual.beta.any():
                ids, part = doubtful, dual.take(doubtful)
                self._ascend(cache.part(ids), part, max(tol, gap / _SUB))
            else:
                ids = _working_set(dual, entered, turn) if dual.beta.any() else _first_set(dual, likely)
                part = dual.take(ids)
                block = cache.gram.take(ids).block().cpu().numpy()
                self._solve_block(block, part, max(tol / 2, part.gap / _INNER), _STEPS * len(ids))
            change = dual.beta[ids] - part.beta
            dual.beta[ids] = part.beta
            moved = np.flatnonzero(change)
            cache.add_rows(ids[moved], change[moved], dual.gradient, dual.free)
            self.steps += max(0, 200 - len(moved))  # a round that gets nowhere must still use up the limit

    def _solve_block(self, block: Array, dual: Dual, tol: float, most: int) -> None:
        self.steps += solve_block(block, *dual.arrays, tol, min(most, self._limit - self.steps))


def _doubtful(dual: Dual) -> Indices:
    """The rows that violate the KKT conditions, or are near enough to do so soon."""
    top, bottom = extremes(*dual.arrays)
    bias, slack = dual.bias, _SLACK * (top - bottom)
    may_rise = (dual.beta < dual.high) & (dual.gradient >= min(bias, top) - slack)
    may_fall = (dual.beta > dual.low) & (dual.gradient <= max(bias, bottom) + slack)
    return np.flatnonzero(may_rise | may_fall)


def _first_set(dual: Dual, likely: Array | None) -> Indices:
    """All rows violate alike at beta = 0, so take the likely ones, and fill up with a spread of the rest."""
    size = len(dual.beta)
    score = np.arange(size) * 0.6180339887498949 % 1 + (0 if likely is None else likely)
    sides = (np.flatnonzero(dual.high > 0), np.flatnonzero(dual.low < 0))
    return np.unique(np.concatenate([_largest(score, side, WHOLE // 2) for side in sides]))


def _working_set(dual: Dual, entered: Indices, turn: int) -> Indices:
    """The free variables that joined last, and the worst violators on each side among the other rows."""
    chosen = np.zeros(len(dual.beta), np.bool_)
    chosen[_largest(entered, np.flatnonzero(dual.free), _KEPT)] = True
    rising = _largest(dual.gradient, np.flatnonzero((dual.beta < dual.high) & ~chosen), _FRESH)
    falling = _largest(-dual.gradient, np.flatnonzero((dual.beta > dual.low) & ~chosen), _FRESH)
    for fresh in (rising, falling):
        chosen[fresh] = True
        entered[fresh] = turn
    return np.flatnonzero(chosen)


def _largest(score: Array, among: Indices, count: int) -> Indices:
    return among if len(among) <= count else among[np.argpartition(score[among], -count)[-count:]]
