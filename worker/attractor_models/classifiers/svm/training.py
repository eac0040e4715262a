"""The input of a solver: the data and settings of one fit, for one value of C or a rising series of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.loops import Floats, Indices
from attractor_models.classifiers.svm.solutions import Solutions
from attractor_models.run import Folds

_MOST_RUNGS = 8


class Training(NamedTuple):
    gram: Gram  # Its first rows are the labelled ones. Any others are held out for prediction.
    labels: Indices  # Class numbers from 0, all of which occur.
    weights: Floats  # Each labelled row's factor of C.
    costs: Sequence[float]
    tol: float
    max_iter: int | None
    cache_bytes: int
    folds: Folds  # The folds to cross-validate on, at the last of the costs. Usually there are none.

    def empty_solutions(self) -> Solutions:
        classes = int(self.labels.max()) + 1
        return Solutions.empty(len(self.costs), len(self.labels), classes, len(self.folds.holds) > 0)

    def rungs(self, cost: float, above: float | None = None) -> list[float]:
        """The values of C to solve in turn, each ten times the last, ending at `cost`.

        Starting from zero, the multipliers take millions of steps to reach a large C. The solution for a
        tenth of that C, multiplied by ten, is a good warm start. The rungs begin above the C that is already
        solved, `above`, or else above one that is easy to solve from zero.
        """
        if above is None:
            above = 10 / (self.gram.sizes.mean * self.weights.mean() or 1)
            # The problem is not convex, so a warm start could lead to a different local optimum.
            if not self.gram.kernel.is_inner_product:
                above = math.inf
        lower = (cost / 10**power for power in range(_MOST_RUNGS, 0, -1))
        return [*(each for each in lower if each > 1.001 * above), cost]

    def ladder(self) -> tuple[Indices, Floats]:
        """The `rungs` through all of `costs`: the index of the cost that each leads to, and its own C."""
        starts = [None, *self.costs]
        ladder = [(m, rung) for m, cost in enumerate(self.costs) for rung in self.rungs(cost, starts[m])]
        goals, rungs = zip(*ladder, strict=True)
        return np.array(goals), np.array(rungs, np.float64)
