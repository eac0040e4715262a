"""Many dual problems side by side, solved in rounds. The host is asked twice a round, and never in a step.

A round takes SMO steps on a working set of each problem, which is all of a small one. It then brings every
gradient up to date in float64, from the rows that moved.
"""

import math
from itertools import count
from typing import NamedTuple

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.smo import LARGEST_BLOCK, Variables, move_all_pairs
from attractor_models.classifiers.svm.at_once.kernel_table import KernelTable
from attractor_models.run import Run

_STEPS_A_ROUND = 200  # What a round counts for at least, or ones that get nowhere could go on for hours.


class Terms(NamedTuple):
    """What each of B problems must reach, and at what cost."""

    tol: Tensor
    limit: Tensor  # of steps
    rungs: Tensor  # how many times its C is raised tenfold
    typical_error: Tensor  # of one kernel value
    worst_error: Tensor


class Duals(NamedTuple):
    """As `svm.dual.Dual`, with (B, N) tensors. A short problem is padded with rows whose bounds are zero."""

    ids: Tensor  # with `starts`, the rows in the kernel table
    starts: Tensor
    target: Tensor
    low: Tensor
    high: Tensor
    beta: Tensor
    gradient: Tensor

    @property
    def free(self) -> Tensor:
        return (self.beta > self.low) & (self.beta < self.high)

    def violations(self) -> tuple[Tensor, Tensor]:
        """The gradients that may rise, and minus those that may fall. The others are -inf."""
        rising = self.gradient.masked_fill(self.beta >= self.high, -torch.inf)
        return rising, self.gradient.neg().masked_fill_(self.beta <= self.low, -torch.inf)

    def extremes(self) -> tuple[Tensor, Tensor]:
        rising, falling = self.violations()
        return rising.amax(1), -falling.amax(1)

    def bias(self) -> Tensor:
        free, (top, bottom) = self.free, self.extremes()
        return torch.where(free.any(1), (self.gradient * free).sum(1) / free.sum(1), (top + bottom) / 2)

    def square_norm(self) -> Tensor:
        return (self.beta * (self.target - self.gradient)).sum(1)

    def objective(self) -> Tensor:
        return (self.beta * (self.target + self.gradient)).sum(1) / 2

    def noise(self, terms: Terms) -> Tensor:
        """About the most that the kernel's rounding has added to a gradient."""
        length = torch.linalg.vector_norm(self.beta, dim=1)
        noise: Tensor = 3 * terms.typical_error * length + terms.worst_error * self.beta.abs().amax(1)
        return noise


def solve(duals: Duals, terms: Terms, table: KernelTable, run: Run) -> Tensor:
    """Solves the duals in place, from zero and up each one's rungs of C. Returns the steps of each."""
    steps, most = torch.zeros_like(terms.limit), int(terms.rungs.max())
    for turn, power in enumerate(range(most, -1, -1)):
        share = (terms.rungs >= power).double()[:, None] / 10**power
        rung = duals._replace(low=duals.low * share, high=duals.high * share)
        _stretch(rung)
        _ascend(rung, terms, table, steps, run.part("rung", turn / (most + 1), (turn + 1) / (most + 1)))
    return steps


def _stretch(duals: Duals) -> None:
    """The bounds have grown tenfold. Beta does so too, if that raises the objective."""
    square, bounds = duals.square_norm(), duals.low + duals.high
    stretch = torch.where((2 * duals.objective() > 10 * square) | (square <= 0), 10, 1)[:, None]
    beta = duals.beta * stretch
    torch.where(beta.abs() > bounds.abs() * (1 - 1e-14), bounds, beta, out=duals.beta)
    duals.gradient.sub_(duals.target).mul_(stretch).add_(duals.target)


def _ascend(duals: Duals, terms: Terms, table: KernelTable, steps: Tensor, run: Run) -> None:
    entered = torch.zeros_like(duals.ids)  # the round in which each row last joined the working set
    is_whole, shown = duals.ids.shape[1] <= LARGEST_BLOCK, 0.0
    for turn in count(1):
        top, bottom = duals.extremes()
        gap = top - bottom
        going = (gap >= terms.tol) & (steps.clamp(min=_STEPS_A_ROUND * turn - 1000) < terms.limit)
        if table.dtype == torch.float32:  # It is good enough until the gap is down to its noise.
            going &= duals.noise(terms) < gap
        if not len(active := going.nonzero()[:, 0]):
            return
        shown = max(shown, 1 - len(active) / len(going), 1 - math.exp(-turn / 20))
        run.progress(shown, f"Round {turn}, with {len(active):,} problems left")

        part = Duals(*(each[active] for each in duals))
        chosen = part
        if not is_whole:
            places, entered[active] = _working_set(part, entered[active], turn)
            chosen = Duals(*(each.gather(1, places) for each in part))
        # The rows outside a working set will move its optimum, so one digit of the gap is enough there.
        goals = (gap / (100 if is_whole else 10)).maximum(0.98 * terms.tol)[active]
        limits = (terms.limit - steps)[active].clamp_(max=tuning.SVM_DEVICE_STEPS)
        centred = (chosen.gradient - ((top + bottom) / 2)[active, None]).to(table.dtype)
        after = Variables(chosen.beta.clone(), centred, chosen.low, chosen.high)
        steps[active] += move_all_pairs(table.blocks(chosen.ids, chosen.starts), after, goals, limits)

        change = chosen.beta - after.beta
        moved = (
            change.abs().topk(max(1, int(change.count_nonzero(1).max())), sorted=False).indices.sort().values
        )
        sources = (each.gather(1, moved) for each in (chosen.ids, chosen.starts, change))
        table.add_rows(*sources, part.ids, part.gradient)  # type: ignore[call-arg]
        duals.beta[active] = after.beta if is_whole else part.beta.scatter_(1, places, after.beta)
        duals.gradient[active] = part.gradient


def _working_set(duals: Duals, entered: Tensor, turn: int) -> tuple[Tensor, Tensor]:
    """The worst violators of each side, and then the free rows and the others that entered last."""
    for violations in duals.violations():
        entered.scatter_(1, violations.topk(LARGEST_BLOCK // 4, sorted=False).indices, turn)
    priority = entered + turn * (duals.free + 2 * (entered == turn))
    return priority.argsort(dim=1, descending=True, stable=True)[:, :LARGEST_BLOCK].sort().values, entered
