"""What one fit asks of a solver, for one value of C or a rising series of them."""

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
    gram: Gram  # Its first rows are the labelled ones.
    labels: Indices  # from 0, with none left out
    weights: Floats  # each labelled row's factor of C
    costs: Sequence[float]
    tol: float
    max_iter: int | None
    cache_bytes: int
    folds: Folds  # to cross-validate on at the last of the costs; usually none

    def empty_solutions(self) -> Solutions:
        classes = int(self.labels.max()) + 1
        return Solutions.empty(len(self.costs), len(self.labels), classes, len(self.folds.holds) > 0)

    def rungs(self, cost: float, above: float | None = None) -> list[float]:
        """Values of C that rise tenfold up to `cost`, from `above`, or from a C that is easy to solve.

        From zero, multipliers take millions of steps to reach a large C. Those of the rung below, multiplied
        by ten, start near it.
        """
        if above is None:
            above = 10 / (self.gram.sizes.mean * self.weights.mean() or 1)
            if not self.gram.kernel.is_inner_product:  # From a smaller C it would end in another optimum.
                above = math.inf
        lower = (cost / 10**power for power in range(_MOST_RUNGS, 0, -1))
        return [*(each for each in lower if each > 1.001 * above), cost]

    def ladder(self) -> tuple[Indices, Floats]:
        """The rungs through all of `costs`: the place of the cost that each leads to, and its own C."""
        starts = [None, *self.costs]
        ladder = [(m, rung) for m, cost in enumerate(self.costs) for rung in self.rungs(cost, starts[m])]
        goals, rungs = zip(*ladder, strict=True)
        return np.array(goals), np.array(rungs, np.float64)
