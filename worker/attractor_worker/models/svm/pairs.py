"""One against one: a two-class problem for every pair of classes, for one value of C or a rising series."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import combinations
from threading import Lock

import numpy as np
import torch

from attractor_worker.models.run import Run, State
from attractor_worker.models.svm.gram import Gram
from attractor_worker.models.svm.loops import Array, Floats, Indices
from attractor_worker.models.svm.solver import WHOLE, Dual, Solver
from attractor_worker.models.threads import slices, spread

Pair = tuple[int, int]


@dataclass(frozen=True)
class Solutions:
    """For each of M values of C, with P rows and K classes. Pair (a, b) has its figures at [m, a, b]."""

    alpha: Floats  # (M, P, K): a row's multiplier in the pair of its own class and another
    bias: Floats  # (M, K, K), in favour of a
    objective: Floats
    square_norm: Floats
    gap: Floats
    steps: Floats
    failed: Floats

    def state(self) -> State:
        return {field.name: torch.from_numpy(getattr(self, field.name)) for field in fields(self)}


def train_pairs(
    gram: Gram,
    labels: Indices,
    class_weights: Floats,
    costs: Sequence[float],
    run: Run,
    *,
    tol: float,
    max_iter: int | None,
    cache_bytes: int,
) -> Solutions:
    classes = len(class_weights)
    members = [np.flatnonzero(labels == label) for label in range(classes)]
    # Neighbouring labels first, so that every class has support vectors to offer after a few pairs.
    pairs = sorted(combinations(range(classes), 2), key=lambda pair: (pair[1] - pair[0], pair[0] % 2))
    # Threads on tiny pairs would only wait for one another's Python.
    pair_work = (2 * len(labels) / classes) ** 2 * (gram.row_bytes + 400)
    threads = torch.get_num_threads() if len(pairs) >= 2 * torch.get_num_threads() and pair_work > 4e7 else 1
    progress = _Progress(run, len(pairs) * len(costs), tol)

    easy_cost = 10 / (float(gram.diagonal.abs().mean()) * class_weights.mean() or 1)
    if not gram.kernel.is_inner_product:  # a start from a smaller C would end in another local optimum
        easy_cost = math.inf

    saved = run.resume()
    finished = int(saved.pop("finished")) if saved else 0
    if saved:
        found = Solutions(**{name: value.numpy() for name, value in saved.items()})
    else:
        found = Solutions(
            np.zeros((len(costs), len(labels), classes)), *np.zeros((6, len(costs), classes, classes))
        )
    progress.done = finished * len(costs)

    def train(pair: Pair) -> None:
        a, b = pair
        ids = np.concatenate([members[a], members[b]])
        signs = np.where(labels[ids] == a, 1.0, -1.0)
        weights, rivals = class_weights[labels[ids]], a + b - labels[ids]
        solver = Solver(gram.take(ids), tol=tol, cache_bytes=cache_bytes // threads, on_round=progress.round)
        dual, limit = None, max_iter or max(10_000_000, 2000 * len(ids))
        for m, cost in enumerate(costs):
            steps = 0
            for rung in _ladder(costs[m - 1] if m else easy_cost, cost):
                dual = _start(signs, rung * weights, dual)
                converged = solver.solve(dual, limit - steps, likely[ids])
                steps += solver.steps
            assert dual is not None
            found.alpha[m, ids, rivals] = np.abs(dual.beta)
            found.bias[m, a, b], found.gap[m, a, b] = dual.bias, dual.gap
            found.objective[m, a, b], found.square_norm[m, a, b] = dual.objective, dual.square_norm
            found.steps[m, a, b], found.failed[m, a, b] = steps, not converged
            progress.finish()

    # Pairs in a batch see only what earlier batches found, so the result does not depend on timing.
    small = 2 * len(labels) <= WHOLE * classes
    for batch in slices(
        len(pairs), max(classes, 64) * threads if small else max(classes // 2 // threads, 4) * threads
    ):
        if batch.start < finished:
            continue
        likely = np.count_nonzero(found.alpha[0], axis=1)
        if threads > 1:
            spread(train, pairs[batch])
        else:
            for pair in pairs[batch]:
                train(pair)
        finished = batch.stop
        run.checkpoint(lambda: found.state() | {"finished": torch.tensor(finished)})  # noqa: B023 - called at once
    return found


def _ladder(below: float, cost: float) -> list[float]:
    """Values of C that rise tenfold to `cost`, from above `below`.

    From zero, multipliers take millions of steps to crawl up to a large C. Stretched, they start there.
    """
    return [cost / 10**power for power in range(8, 0, -1) if cost / 10**power > 1.001 * below] + [cost]


def _start(signs: Floats, costs: Array, earlier: Dual | None) -> Dual:
    """Zero, or the solution for a smaller C, stretched as far as raises the objective."""
    low, high = np.minimum(signs * costs, 0), np.maximum(signs * costs, 0)
    if earlier is None:
        return Dual(signs, low, high, np.zeros(len(signs)), signs.copy())
    ratio = (high - low).max() / (earlier.high - earlier.low).max()
    best = np.abs(earlier.beta).sum() / earlier.square_norm if earlier.square_norm > 0 else ratio
    stretch = ratio if best > (1 + ratio) / 2 else 1.0
    beta = earlier.beta * stretch
    beta = np.where(np.abs(beta) > costs * (1 - 1e-14), signs * costs, beta)
    return Dual(signs, low, high, beta, signs - stretch * (signs - earlier.gradient))


class _Progress:
    """Problems finished, and the way of the gap from 2 to `tol` in the present one. Safe across threads."""

    def __init__(self, run: Run, total: int, tol: float) -> None:
        self.run, self.total, self.tol = run, total, tol
        self.done = 0
        self._shown = 0.0
        self._lock = Lock()

    def round(self, gap: float) -> None:
        with self._lock:
            way = math.log(2 / gap) / math.log(2 / self.tol) if gap < 2 else 0.0
            self._shown = max(self._shown, (self.done + 0.95 * min(way, 1)) / self.total)
            self.run.progress(self._shown, f"Problem {self.done + 1} of {self.total}, KKT gap {gap:.2g}")

    def finish(self) -> None:
        with self._lock:
            self.done += 1
