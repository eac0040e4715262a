"""An RBM's log partition function: exactly, or by annealed importance sampling (AIS)."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.encoders.rbm.machine import Bridge, Machine
from attractor_models.encoders.rbm.units import BINARY
from attractor_models.run import Run
from attractor_models.training.cuda_graphs import replayed

_RESAMPLES = 1000
_FLOAT64_UP_TO = 1 << 24  # terms; a longer sum is taken in float32, and is right to about 1e-4 nats


def summed_side(machine: Machine) -> Machine:
    """The machine, turned so that its hidden layer is the binary one with fewer states."""
    visible, hidden = machine.weights.shape
    return machine.transposed() if machine.visible is BINARY and visible < hidden else machine


def is_paired(machine: Machine) -> bool:
    """Whether no unit is joined to more than one other, so that Z is a product over pairs."""
    joined = machine.weights != 0
    return bool(joined.sum(0).max() <= 1 and joined.sum(1).max() <= 1)


def _paired_log_z(machine: Machine) -> float:
    """With all hidden units off, the sum is the visible layer's own. Each one that is on scales it."""
    machine = machine.to(torch.float64)
    log_partition, a = machine.visible.log_partition, machine.visible_bias
    columns = machine.weights.abs().argmax(0)
    shifts = log_partition((a[columns] + machine.weights.sum(0))[:, None]) - log_partition(a[columns, None])
    return float(log_partition(a[None]) + BINARY.log_partition((machine.hidden_bias + shifts)[None]))


def exact_log_z(machine: Machine, run: Run) -> float:
    """ln of the sum over all h of exp(b.h) times the visible layer's own partition function, given h."""
    if is_paired(machine):
        return _paired_log_z(machine)
    machine = summed_side(machine).to(torch.float64)
    width, units = machine.weights.shape
    dtype = torch.float64 if width << units <= _FLOAT64_UP_TO else torch.float32

    # Fields are sums over units, so those of the first few units are tabled once and the rest added on.
    at_a_time = tuning.FLOAT64_VALUES if machine.weights.is_cpu else tuning.DEVICE_VALUES // 4
    tabled = min(units, max(at_a_time // width, 1).bit_length() - 1)
    rows = torch.cat([machine.weights, machine.hidden_bias[None]]).T
    table = _bits(torch.arange(1 << tabled, device=run.device), tabled) @ rows[:tabled]
    fields, biases = (table[:, :-1] + machine.visible_bias).to(dtype), table[:, -1].contiguous()
    totals = table.new_empty(1 << (units - tabled))
    numbers = torch.arange(len(totals), device=run.device)
    for index in range(len(totals)):
        run.progress(index / len(totals), "Summing over all states")
        rest = _bits(numbers[index], units - tabled) @ rows[tabled:]
        terms = machine.visible.log_partition(fields + rest[:-1].to(dtype)) + biases
        totals[index] = terms.logsumexp(0) + rest[-1]
    return float(totals.logsumexp(0))


def _bits(numbers: Tensor, count: int) -> Tensor:
    return (numbers[..., None] >> torch.arange(count, device=numbers.device) & 1).double()


def schedule(steps: int, device: torch.device) -> Tensor:
    """`steps + 1` betas from 0 to 1, three times as close in the cold half, where chains mix slowly."""
    betas = np.interp(np.linspace(0, 1, steps + 1), [0, 0.25, 1], [0, 0.5, 1])
    return torch.tensor(betas, dtype=torch.float32, device=device)


def anneal(
    bridge: Bridge, chains: int, returning: Tensor, steps: int, run: Run
) -> tuple[Tensor, Tensor, Tensor]:
    """Log weights, in float64, of chains that go from beta 0 to 1, and of (R, V) states that go back.

    A forward weight has mean Z(1) / Z(0). If the returning states are samples of the machine, theirs has
    mean Z(0) / Z(1). Both kinds travel in one batch, which costs little more than one of them.
    The third answer is the (C, V) states in which the forward chains end.
    """
    generator, betas = run.generator(), schedule(steps, run.device)
    fields = bridge.at(torch.cat([bridge.start(chains, generator).visible, returning])).fields
    log_weights = torch.zeros(len(fields), dtype=torch.float64, device=run.device)
    ladders = torch.stack([betas, betas.flip(0)], 1)
    ladder_of_chain = (torch.arange(len(fields), device=run.device) >= chains).long()

    def climb(rungs: Tensor) -> None:
        old, new = rungs.index_select(1, ladder_of_chain)[..., None]
        now = bridge.move(fields, old, generator)
        log_weights.add_(bridge.gain(now, old, new))
        fields.copy_(now.fields)

    with replayed(climb, generator) as step:
        for rung in range(steps):
            run.progress((rung + 1) / steps, "Annealing")
            step(ladders[rung : rung + 2])
    return log_weights[:chains], log_weights[chains:], bridge.move(fields[:chains], 1.0, generator).visible


@dataclass(frozen=True)
class Estimate:
    """The logarithm of a mean of importance weights, with its diagnostics."""

    value: float
    low: float  # low and high: the middle 95% of a bootstrap over the chains
    high: float
    effective_size: float  # (sum w)^2 / sum w^2, from 1 to the number of chains

    def at_least(self, floor: float) -> "Estimate":
        return Estimate(
            max(self.value, floor), max(self.low, floor), max(self.high, floor), self.effective_size
        )


def log_mean(log_weights: Tensor, run: Run) -> Estimate:
    count, top = len(log_weights), float(log_weights.max())
    weights = (log_weights - top).exp()
    generator = run.part("bootstrap").generator()
    picks = torch.randint(count, (_RESAMPLES, count), generator=generator, device=run.device)
    resampled = log_weights[picks].logsumexp(1) - math.log(count)
    low, high = resampled.quantile(resampled.new_tensor([0.025, 0.975])).tolist()
    return Estimate(
        top + math.log(weights.mean()), low, high, float(weights.sum() ** 2 / weights.square().sum())
    )
