"""The SVM's solver for a GPU, which takes every pair of classes, value of C and fold at once.

It is written in torch, so it runs on any device. `problems` lays out the work, `kernel_table` has its kernel
values, and `duals` solves it, with the inner loop of `accel.smo`.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from attractor_models.accel import tuning
from attractor_models.accel.smo import LARGEST_BLOCK
from attractor_models.classifiers.svm.at_once.duals import solve
from attractor_models.classifiers.svm.at_once.kernel_table import KernelTable, room_on
from attractor_models.classifiers.svm.at_once.problems import Pending, Problems
from attractor_models.classifiers.svm.solutions import Solutions
from attractor_models.classifiers.svm.training import Training
from attractor_models.run import Run


def train_at_once(trainings: Sequence[Training], run: Run) -> list[Solutions]:
    """The solutions of each training.

    A problem whose rounding error in float32 exceeds the tolerance is solved again in float64. One on which
    SMO converges too slowly is marked as `failed`, and left to the CPU's solver with its Newton steps.
    """
    found = [each.empty_solutions() for each in trainings]
    pending = [Pending.all_of(*each) for each in zip(trainings, found, strict=True)]
    for is_precise, span in (False, (0.0, 0.8)), (True, (0.8, 1.0)):
        groups = list(_groups([each for each in pending if each.gram.is_precise == is_precise]))
        pending = [each for each in pending if each.gram.is_precise]
        for turn, group in enumerate(groups):
            stage = run.part("pass", *span).part("group", turn / len(groups), (turn + 1) / len(groups))
            rough = _train_group(group, stage)
            pending += [] if is_precise else [each.in_float64() for each in rough if len(each.places)]
    return found


def _groups(pending: list[Pending]) -> Iterator[list[Pending]]:
    """Groups of trainings whose whole kernel matrices fit on the device. One that is too large is alone."""
    group: list[Pending] = []
    for each in pending:
        grams = [other.gram for other in (*group, each)]
        if group and KernelTable.bytes_of(grams) > room_on(each.gram.rows.device):
            yield group
            group = []
        group.append(each)
    if group:
        yield group


def _train_group(group: list[Pending], run: Run) -> list[Pending]:
    """Solve and record a group's problems. Return those whose rounding error exceeded their tolerance."""
    table = KernelTable([each.gram for each in group], run.part("kernel", 0, 0.2))
    problems, done = Problems(group, table), 0
    sizes = problems.sizes
    order, is_rough = np.argsort(-sizes, kind="stable"), np.zeros(len(sizes), np.bool_)
    while done < len(order):  # Each batch is padded to its first, largest problem.
        size = int(sizes[order[done]])
        block = 0 if table.is_held else min(size, LARGEST_BLOCK) ** 2
        count = max(1, min(tuning.SVM_DEVICE_VARIABLES // size, table.room // max(block, 1)))
        batch = order[done : done + count]
        stage = run.part("batch", *(0.2 + 0.8 * each / len(order) for each in (done, done + len(batch))))
        duals, terms = problems.at_zero(batch)
        steps = solve(duals, terms, table, stage)
        is_rough[batch] = problems.record(batch, duals, terms, steps)
        done += len(batch)
    return problems.among(is_rough)
