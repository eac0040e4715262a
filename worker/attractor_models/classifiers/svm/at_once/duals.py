"""Solves a batch of dual problems together, in rounds. The host waits for the device only twice a round.

A round takes SMO steps on a working set of each problem, or on all the rows of a small problem. It then
updates every gradient in float64, from the kernel rows of the variables that moved.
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

# A round counts as at least this many steps, so that stalled rounds also reach the limit.
_STEPS_A_ROUND = 200


class Settings(NamedTuple):
    """The (B,) stopping rules, warm starts and rounding errors of a batch of problems."""

    tol: Tensor
    limit: Tensor  # The most steps that it may take.
    rungs: Tensor  # How many warm starts come before its own C, as in `Training.rungs`.
    typical_error: Tensor  # This and the next are the rounding errors of one kernel value.
    worst_error: Tensor


class Duals(NamedTuple):
    """As `svm.dual.Dual`, with (B, N) tensors. A short problem is padded with rows whose bounds are zero."""

    ids: Tensor  # This and `starts` locate each row in the `KernelTable`.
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
        """The gradient where a variable may rise, and its negative where one may fall; elsewhere -inf."""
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

    def noise(self, settings: Settings) -> Tensor:
        """An estimate of the largest rounding error in a gradient, as in `gram.sum_error`."""
        length = torch.linalg.vector_norm(self.beta, dim=1)
        noise: Tensor = 3 * settings.typical_error * length + settings.worst_error * self.beta.abs().amax(1)
        return noise


def solve(duals: Duals, settings: Settings, table: KernelTable, run: Run) -> Tensor:
    """Solve the duals in place, from zero through each one's rungs of C. Return each one's step count."""
    steps, most = torch.zeros_like(settings.limit), int(settings.rungs.max())
    for turn, power in enumerate(range(most, -1, -1)):
        share = (settings.rungs >= power).double()[:, None] / 10**power
        rung = duals._replace(low=duals.low * share, high=duals.high * share)
        _stretch(rung)
        _ascend(rung, settings, table, steps, run.part("rung", turn / (most + 1), (turn + 1) / (most + 1)))
    return steps


def _stretch(duals: Duals) -> None:
    """The bounds have grown tenfold. Scale beta with them, if that raises the objective."""
    square, bounds = duals.square_norm(), duals.low + duals.high
    stretch = torch.where((2 * duals.objective() > 10 * square) | (square <= 0), 10, 1)[:, None]
    beta = duals.beta * stretch
    torch.where(beta.abs() > bounds.abs() * (1 - 1e-14), bounds, beta, out=duals.beta)
    duals.gradient.sub_(duals.target).mul_(stretch).add_(duals.target)


def _ascend(duals: Duals, settings: Settings, table: KernelTable, steps: Tensor, run: Run) -> None:
    entered = torch.zeros_like(duals.ids)  # the round in which each row last joined the working set
    is_whole, shown = duals.ids.shape[1] <= LARGEST_BLOCK, 0.0
    for turn in count(1):
        top, bottom = duals.extremes()
        gap = top - bottom
        going = (gap >= settings.tol) & (steps.clamp(min=_STEPS_A_ROUND * turn - 1000) < settings.limit)
        # Float32 can make progress until the gap is as small as its rounding error.
        if table.dtype == torch.float32:
            going &= duals.noise(settings) < gap
        if not len(active := going.nonzero()[:, 0]):
            return
        shown = max(shown, 1 - len(active) / len(going), 1 - math.exp(-turn / 20))
        run.progress(shown, f"Round {turn}, with {len(active):,} problems left")

        part = Duals(*(each[active] for each in duals))
        chosen = part
        if not is_whole:
            places, entered[active] = _working_set(part, entered[active], turn)
            chosen = Duals(*(each.gather(1, places) for each in part))
        # The rows outside a working set will move its optimum, so a tenth of the gap is close enough there.
        goals = (gap / (100 if is_whole else 10)).maximum(0.98 * settings.tol)[active]
        limits = (settings.limit - steps)[active].clamp_(max=tuning.SVM_DEVICE_STEPS)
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
    """The indices of each problem's working set, and the updated `entered`.

    The worst violators come first, then the free variables, then the rows that joined most recently.
    """
    for violations in duals.violations():
        entered.scatter_(1, violations.topk(LARGEST_BLOCK // 4, sorted=False).indices, turn)
    priority = entered + turn * (duals.free + 2 * (entered == turn))
    return priority.argsort(dim=1, descending=True, stable=True)[:, :LARGEST_BLOCK].sort().values, entered
