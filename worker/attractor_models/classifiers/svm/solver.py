"""One dual problem of any size, solved a working set at a time.

Each round solves the worst violators and the free variables on their own kernel block, then updates every
gradient from the rows that moved. When few rows are still in doubt, they become a problem of their own.
"""

from collections.abc import Callable

import numpy as np

from attractor_models.accel import tuning
from attractor_models.accel.smo import LARGEST_BLOCK
from attractor_models.classifiers.svm.cache import RowCache
from attractor_models.classifiers.svm.dual import Dual, bias, in_doubt, kkt_gap
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.loops import Array, Floats, Indices
from attractor_models.classifiers.svm.smo import solve_block, update_gradient


class Solver:
    """Solves duals over one kernel matrix, in float32 for as long as its rounding stays below `tol`.

    `is_reused` says that similar problems follow, so the rows of all support vectors are worth keeping.
    """

    def __init__(
        self,
        gram: Gram,
        *,
        tol: float,
        cache_bytes: int,
        on_round: Callable[[float], None],
        is_reused: bool = False,
    ) -> None:
        self.is_reused = is_reused
        self.cache = RowCache(gram, cache_bytes)
        self.tol = tol
        self.on_round = on_round
        self.steps = 0
        self._rounds = self._limit = 0

    def solve(self, dual: Dual, limit: int, likely: Array | None = None) -> bool:
        """Improve `dual` in place for up to `limit` steps, and say whether it converged.

        `likely` scores the rows that are expected to become support vectors.
        """
        gram = self.cache.gram
        # In float32, large features hide small ones from a dot product, which shows only as slow progress.
        on_trial = not gram.is_precise and gram.kernel.type != "rbf"
        self.steps, self._rounds, self._limit = 0, 0, limit // 8 if on_trial else limit
        self._ascend(self.cache, dual, self.tol, likely)
        self._limit = limit
        if self._is_rough(dual) or (on_trial and kkt_gap(dual) >= self.tol and self.steps < limit):
            self.cache = RowCache(self.cache.gram.precise(), self.cache.budget)
            support = np.flatnonzero(dual.beta)
            dual.gradient[:] = dual.target
            self.cache.add_rows(support, -dual.beta[support], dual.gradient, dual.free)
            self._ascend(self.cache, dual, self.tol)
        return kkt_gap(dual) < self.tol and not (self.cache.gram.is_precise and self._noise(dual) > self.tol)

    def update_gradient(self, dual: Dual, before: Floats) -> None:
        """Bring the gradient up to date with the change in beta since it was `before`."""
        if len(before) <= tuning.SVM_WHOLE_ROWS:
            update_gradient(self.cache.whole, dual, before)
        else:
            moved = np.flatnonzero(dual.beta != before)
            self.cache.add_rows(moved, (before - dual.beta)[moved], dual.gradient, before != 0)

    def _wanted(self, dual: Dual) -> Array:
        """The rows that are likely to move again."""
        return (dual.beta != 0) | (dual.low == dual.high) if self.is_reused else dual.free

    def _noise(self, dual: Dual) -> float:
        gram = self.cache.gram
        # A large linear problem on whole numbers has exact gradients: rounding in blocks can only slow it.
        whole = not gram.points.values.is_floating_point()
        lenient = gram.kernel.type == "linear" and len(gram) > tuning.SVM_WHOLE_ROWS and whole
        return gram.noise(dual.beta) / (100 if lenient else 1)

    def _is_rough(self, dual: Dual) -> bool:
        return not self.cache.gram.is_precise and self._noise(dual) > self.tol

    def _goes_on(self, dual: Dual, tol: float) -> bool:
        gap = kkt_gap(dual)
        # Rounds count towards the limit too, since rounds that take no steps could go on for hours.
        if not gap >= tol or max(self.steps, 200 * self._rounds - 1000) >= self._limit:
            return False
        self.on_round(gap)
        self._rounds += 1
        # Float32 is good enough until the gap is down to its noise.
        return self.cache.gram.is_precise or self._noise(dual) < max(gap, self.tol)

    def _ascend(self, cache: RowCache, dual: Dual, tol: float, likely: Array | None = None) -> None:
        size = len(dual.beta)
        # An indefinite kernel has local optima, and SMO on all rows at once is likeliest to find LIBSVM's.
        indefinite = not cache.gram.kernel.is_inner_product
        if size <= tuning.SVM_WHOLE_ROWS or (
            indefinite and size <= LARGEST_BLOCK and 8 * size**2 <= cache.budget
        ):
            while self._goes_on(dual, tol):
                self._solve_block(cache.whole, dual, tol, tuning.SVM_STEPS_A_REPORT)
            return
        entered = np.zeros(size, np.int64)  # the round in which each row last joined the working set
        random, patience = np.random.default_rng(0), tuning.SVM_FIRST_PATIENCE
        while self._goes_on(dual, tol):
            started, doubtful = dual.beta.any(), in_doubt(dual)
            # A part has a cache of its own, which the next problem could not use.
            may_shrink = started and not (self.is_reused and cache.has_room(int((dual.beta != 0).sum())))
            if may_shrink and doubtful.mean() < tuning.SVM_SHRINK_BELOW:
                goal = kkt_gap(dual) / 30  # A second part would compute the same rows again.
                self._ascend_part(cache, dual, doubtful, goal if goal > 4 * tol else tol)
                continue
            cache.expect(int(((dual.beta != 0) | ((dual.gradient - bias(dual)) * dual.target > 0)).sum()))
            ids, block = cache.block(
                _working_set(dual, entered, random) if started else _first_set(dual, likely)
            )
            part = dual.take(ids)
            # The rows outside will move the optimum, so one digit is enough, unless the block is so
            # ill-conditioned that its variables need Newton steps to reach their bounds.
            goal = max(tol / 2, kkt_gap(part) * 2500 / patience)
            if self._solve_block(block, part, goal, patience) >= patience:
                patience = min(2 * patience, tuning.SVM_STEPS_A_REPORT)
            cache.add_rows(*dual.adopt(ids, part), dual.gradient, self._wanted(dual))

    def _ascend_part(self, cache: RowCache, dual: Dual, inside: Array, tol: float) -> None:
        """Solve for the rows `inside` as if the others were settled, then bring those up to date."""
        ids, outside, gram = np.flatnonzero(inside), np.flatnonzero(~inside), cache.gram
        part = dual.take(ids)
        self._ascend(cache.part(ids), part, tol)
        moved, change = dual.adopt(ids, part)
        if gram.is_cheap:
            rest = dual.gradient[outside]
            gram.take(outside).add_rows(gram.points.take(moved), change, rest)
            dual.gradient[ids], dual.gradient[outside] = part.gradient, rest
        else:
            cache.add_rows(moved, change, dual.gradient, self._wanted(dual))

    def _solve_block(self, block: Array, dual: Dual, tol: float, most: int) -> int:
        steps = solve_block(block, dual, tol, min(most, self._limit - self.steps))
        self.steps += steps
        return steps


def _first_set(dual: Dual, likely: Array | None) -> Indices:
    """All rows violate alike at beta = 0, so take the likely ones and an even sample of the rest."""
    size = len(dual.beta)
    score = np.arange(size) * 0.6180339887498949 % 1 + (0 if likely is None else likely)
    sides = (np.flatnonzero(dual.high > 0), np.flatnonzero(dual.low < 0))
    return np.unique(np.concatenate([_largest(score, side, tuning.SVM_FIRST_SET) for side in sides]))


def _working_set(dual: Dual, entered: Indices, random: np.random.Generator) -> Indices:
    """The free variables that joined last, and violators from each side among the other rows.

    The worst violators crowd in one place, where a few of them settle the rest. So while many rows at a bound
    violate, some are drawn at random.
    """
    chosen, free, turn = np.zeros(len(dual.beta), np.bool_), dual.free, entered.max() + 1
    excess = dual.gradient - bias(dual)
    # While many rows have yet to move at all, polishing the others would be wasted.
    staying, fresh = (
        tuning.SVM_OPENING_SET
        if np.count_nonzero((dual.beta == 0) & (excess * dual.target > 0)) > tuning.SVM_WHOLE_ROWS
        else tuning.SVM_LATER_SET
    )
    chosen[_largest(entered, np.flatnonzero(free), staying)] = True
    for violation, may_move in (excess, dual.beta < dual.high), (-excess, dual.beta > dual.low):
        waiting = may_move & ~chosen
        stuck = np.flatnonzero(waiting & ~free & (violation > 0))
        drawn = (
            random.choice(stuck, int(tuning.SVM_RANDOM_SHARE * fresh), replace=False)
            if len(stuck) > fresh
            else stuck[:0]
        )
        joining = np.concatenate([drawn, _largest(violation, np.flatnonzero(waiting), fresh - len(drawn))])
        chosen[joining], entered[joining] = True, turn
    return np.flatnonzero(chosen)


def _largest(score: Array, among: Indices, count: int) -> Indices:
    return among if len(among) <= count else among[np.argpartition(score[among], -count)[-count:]]
