"""One against one: a two-class problem for every pair of classes, for one value of C or a rising series."""

import math
from collections.abc import Callable
from itertools import combinations
from threading import Lock

import numpy as np
import torch

from attractor_models.accel import tuning
from attractor_models.accel.smo import LARGEST_BLOCK
from attractor_models.accel.threads import parallel_map, slices
from attractor_models.classifiers.svm.batched_pairs import BatchedPairs
from attractor_models.classifiers.svm.dual import at_zero, raise_costs
from attractor_models.classifiers.svm.folds import GAP, has_both_classes, record_held_out, restricted
from attractor_models.classifiers.svm.loops import Array, Floats, Indices
from attractor_models.classifiers.svm.smo import smo
from attractor_models.classifiers.svm.solutions import Solutions, record
from attractor_models.classifiers.svm.solver import Solver
from attractor_models.classifiers.svm.training import Training
from attractor_models.run import Run, State

Task = tuple[int, Indices]  # A class, and the higher-numbered classes to pair it with.

_SAMPLE_ROWS = 150  # Sampled from each of two classes, to estimate the share of support vectors.
# Above this share of support vectors, whole kernel blocks are faster than computing rows as needed.
_WHOLE_FROM_SHARE = 0.3


def train_pairs(training: Training, run: Run) -> Solutions:
    """Solve all pairs on the CPU. A thread takes one pair, or one batch of small pairs, at a time."""
    gram, labels, weights, costs, tol, max_iter, cache_bytes, folds = training
    counts = np.bincount(labels)
    is_batched = _batched_classes(training, counts)
    batched = BatchedPairs(gram, labels, is_batched, weights, folds) if is_batched.any() else None
    tasks = _tasks(counts, is_batched, len(costs))
    threads = torch.get_num_threads()
    if len(tasks) < 2 * threads or len(labels) <= tuning.SVM_WHOLE_ROWS:
        threads = 1  # The threads are better used inside each task.
    rungs, shared = training.ladder(), training._replace(cache_bytes=cache_bytes // threads)

    saved = run.resume()
    finished = int(saved.pop("finished")) if saved else 0
    found = training.empty_solutions()._replace(
        **{name: each.numpy() for name, each in (saved or {}).items()}
    )
    progress = _Progress(run, math.comb(len(counts), 2) * len(costs), tol)
    progress.finish(len(costs) * sum(len(rivals) for _, rivals in tasks[:finished]))

    def train(task: Task) -> None:
        a, rivals = task
        if batched and is_batched[a] and is_batched[rivals[0]]:
            progress.round()
            batched.solve(found, a, rivals, rungs, tol, max_iter or 2**62)
            rivals = rivals[found.failed[:, a, rivals].any(0)]
        for b in rivals:
            _train_pair(shared, found, a, b, rungs, progress.round, likely)
        progress.finish(len(costs) * len(task[1]))

    def state() -> State:
        arrays = {name: torch.from_numpy(array) for name, array in found._asdict().items()}
        return arrays | {"finished": torch.tensor(finished)}

    # Pairs in a batch see only what earlier batches found, so the result does not depend on timing.
    for batch in slices(len(tasks), max(len(counts) // 2 // threads, 4) * threads):
        if batch.start < finished:
            continue
        # A support vector of other pairs is likely to be one in the next pair too.
        likely = (found.alpha[0] != 0).sum(1)
        if threads > 1:
            parallel_map(train, tasks[batch])
        else:
            for task in tasks[batch]:
                train(task)
        finished = batch.stop
        run.checkpoint(state)
    return found


def finish_pairs(training: Training, found: Solutions, run: Run) -> None:
    """Solve each pair that is marked as `failed` again, on the CPU and with Newton steps."""
    if not len(pairs := np.argwhere(found.failed.any(0))):
        return
    training = training._replace(gram=training.gram.on_host())
    progress, rungs = _Progress(run, len(pairs), training.tol), training.ladder()
    for a, b in pairs:
        _train_pair(training, found, a, b, rungs, progress.round, (found.alpha[0] != 0).sum(1))
        progress.finish(1)


def _train_pair(
    training: Training,
    found: Solutions,
    a: int,
    b: int,
    rungs: tuple[Indices, Floats],
    on_round: Callable[[float], None],
    likely: Array,
) -> None:
    labels = training.labels
    ids = np.flatnonzero((labels == a) | (labels == b))
    dual, weights = at_zero(np.where(labels[ids] == a, 1.0, -1.0)), training.weights[ids]
    solver = Solver(
        training.gram.take(ids),
        tol=training.tol,
        cache_bytes=training.cache_bytes,
        on_round=on_round,
        is_reused=len(training.folds.holds) > 0,
    )
    limit, found.steps[:, a, b] = training.max_iter or max(10_000_000, 2000 * len(ids)), 0
    for m, cost in zip(*rungs, strict=True):
        raise_costs(dual, cost, weights)
        converged = solver.solve(dual, limit - int(found.steps[m, a, b]), likely[ids])
        record(found, (m, a, b), ids, dual, solver.steps, converged)
    solver.tol = max(training.tol, GAP)
    for trains, holds in zip(*training.folds, strict=True):
        if has_both_classes(dual, ids, trains):
            part = restricted(dual, ids, trains)
            solver.update_gradient(part, dual.beta)
            solver.solve(part, limit)
            record_held_out(found.held_out, a, b, ids, part, holds)


def _batched_classes(training: Training, counts: Indices) -> Array:
    """Marks the classes whose pairs go to `BatchedPairs`, which computes their whole kernel blocks.

    Small classes qualify. So do larger ones, up to the largest block that SMO takes, if kernel values are
    expensive and many would be needed anyway. There must be at least three such classes, and their blocks
    must fit the cache's budget.
    """
    gram = training.gram

    def up_to(rows: int) -> Array:
        sizes = counts[counts <= rows]
        fits = len(sizes) > 2 and sizes.sum() * sizes.max() * gram.dtype.itemsize <= training.cache_bytes
        return counts <= (rows if fits else 0)

    small, larger = up_to(tuning.SVM_WHOLE_ROWS // 2), up_to(LARGEST_BLOCK // 2)
    may_gain = larger.sum() > small.sum() and gram.is_expensive and gram.kernel.type != "linear"
    a, b = np.argsort(-counts * larger, kind="stable")[:2]
    return larger if may_gain and _support_share(training, a, b) > _WHOLE_FROM_SHARE else small


def _support_share(training: Training, a: int, b: int) -> float:
    """The share of support vectors in a rough solution for a sample of two classes."""
    members = (np.flatnonzero(training.labels == label) for label in (a, b))
    ids = np.concatenate([rows[:: len(rows) // _SAMPLE_ROWS + 1] for rows in members])
    dual = at_zero(np.where(training.labels[ids] == a, 1.0, -1.0))
    raise_costs(dual, float(training.costs[0]), training.weights[ids])
    smo(training.gram.take(ids).block().numpy(), dual, 0.1, 10 * len(ids))
    return float(np.mean(dual.beta != 0))


def _tasks(counts: Indices, is_batched: Array, series: int) -> list[Task]:
    """The pairs of batched classes in groups, followed by one task for each other pair."""
    batched, tasks = is_batched.nonzero()[0], []
    for place, a in enumerate(batched[:-1].tolist()):
        later = batched[place + 1 :]
        size = max(1, tuning.SVM_TASK_ROWS // (series * (counts[a] + counts[later].max())))
        tasks += [(a, later[part]) for part in slices(len(later), size)]
    pairs = [(a, b) for a, b in combinations(range(len(counts)), 2) if not (is_batched[a] and is_batched[b])]
    # Neighbouring labels go first, so that after a few pairs every class has known support vectors, from
    # which later pairs choose their first working set.
    pairs.sort(key=lambda pair: (pair[1] - pair[0], pair[0] % 2))
    return tasks + [(a, np.array([b])) for a, b in pairs]


class _Progress:
    """Reports the share of problems that are finished, from any thread.

    A problem under way counts by how far its gap has fallen, on a log scale, from 2 towards `tol`.
    """

    def __init__(self, run: Run, total: int, tol: float) -> None:
        self.run, self.total, self.tol = run, total, tol
        self.done = 0
        self._shown = 0.0
        self._lock = Lock()

    def round(self, gap: float = 2) -> None:
        with self._lock:
            way = math.log(2 / gap) / math.log(2 / self.tol) if gap < 2 else 0.0
            self._shown = max(self._shown, (self.done + 0.95 * min(way, 1)) / self.total)
            self.run.progress(self._shown, f"Problem {self.done + 1} of {self.total}, KKT gap {gap:.2g}")

    def finish(self, problems: int) -> None:
        with self._lock:
            self.done += problems
