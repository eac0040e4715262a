"""Solves one dual problem of any size by decomposition into working sets.

Each round optimises the worst KKT violators and the free variables on their own kernel block. It then updates
every gradient from the kernel rows of the variables that moved. When few rows are still `in_doubt`, the
problem shrinks to those rows.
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
    """Solves duals over one kernel matrix. It moves to float64 if float32's rounding errors exceed `tol`.

    `is_reused` says that similar problems will follow, so the kernel rows of all support vectors are worth
    caching. `on_round` is called with the KKT gap before each round.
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
        # In a float32 dot product, large features can swamp small ones, and the only sign is slow progress.
        # So float32 gets an eighth of the steps, after which float64 takes over.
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
        # A large linear problem on integer codes has exact gradients. Only its working sets' blocks are
        # rounded, which can slow the solver but cannot change the optimum.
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
        # Float32 can make progress until the gap is as small as its rounding error.
        return self.cache.gram.is_precise or self._noise(dual) < max(gap, self.tol)

    def _ascend(self, cache: RowCache, dual: Dual, tol: float, likely: Array | None = None) -> None:
        """Run rounds until the KKT gap is below `tol`, or `_goes_on` finds another reason to stop."""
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
            # A shrunken problem has its own cache, which the next problem could not reuse.
            may_shrink = started and not (self.is_reused and cache.has_room(int((dual.beta != 0).sum())))
            if may_shrink and doubtful.mean() < tuning.SVM_SHRINK_BELOW:
                # If that is near `tol`, go all the way: shrinking again would recompute the same kernel rows.
                goal = kkt_gap(dual) / 30
                self._ascend_part(cache, dual, doubtful, goal if goal > 4 * tol else tol)
                continue
            cache.expect(int(((dual.beta != 0) | ((dual.gradient - bias(dual)) * dual.target > 0)).sum()))
            ids, block = cache.block(
                _working_set(dual, entered, random) if started else _first_set(dual, likely)
            )
            part = dual.take(ids)
            # The other rows will move the optimum, so a tenth of the gap is close enough. An ill-conditioned
            # block needs Newton steps to reach its bounds, so when steps run out, later blocks get more of
            # them and a tighter goal.
            goal = max(tol / 2, kkt_gap(part) * 2500 / patience)
            if self._solve_block(block, part, goal, patience) >= patience:
                patience = min(2 * patience, tuning.SVM_STEPS_A_REPORT)
            cache.add_rows(*dual.adopt(ids, part), dual.gradient, self._wanted(dual))

    def _ascend_part(self, cache: RowCache, dual: Dual, inside: Array, tol: float) -> None:
        """Shrinking: solve for the rows `inside` with the others fixed, then update all the gradients."""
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
    """The first working set. At beta = 0 all rows violate equally, so it is the likely rows and a sample.

    Multiples of the golden ratio spread the sample evenly over the rows.
    """
    size = len(dual.beta)
    score = np.arange(size) * 0.6180339887498949 % 1 + (0 if likely is None else likely)
    sides = (np.flatnonzero(dual.high > 0), np.flatnonzero(dual.low < 0))
    return np.unique(np.concatenate([_largest(score, side, tuning.SVM_FIRST_SET) for side in sides]))


def _working_set(dual: Dual, entered: Indices, random: np.random.Generator) -> Indices:
    """The free variables that joined most recently, plus violators that may rise and violators that may fall.

    The worst violators tend to lie close together, so that moving a few of them would satisfy the rest. While
    there are many violators at a bound, some are therefore drawn at random.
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
