"""An RBM's log partition function: exactly, or by annealed importance sampling (AIS)."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.bernoulli import is_compiled
from attractor_models.encoders.rbm import annealing_loops
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import BINARY, numbered_states, real_inputs, state_count
from attractor_models.run import Run
from attractor_models.training.cuda_graphs import replayed

_RESAMPLES = 1000
_QUICK_TERMS = 1 << 26
_FLOAT64_UP_TO = 1 << 24  # terms; a longer sum is taken in float32, and is right to about 1e-4 nats


def sums_visible(machine: Machine) -> bool:
    """Whether the visible layer has fewer states than the hidden one, so that an exact sum runs over it."""
    return state_count(machine.visible, len(machine.weights)) < 1 << len(machine.hidden_bias)


def exact_size(machine: Machine) -> tuple[float, int]:
    """The states that an exact sum runs over, and the units of the other layer."""
    visible, hidden = machine.weights.shape
    return (
        (state_count(machine.visible, visible), hidden) if sums_visible(machine) else (1 << hidden, visible)
    )


def is_paired(machine: Machine) -> bool:
    """Whether no unit is joined to more than one other, so that Z is a product over pairs."""
    joined = machine.weights != 0
    return bool(joined.sum(0).max() <= 1 and joined.sum(1).max() <= 1)


def is_summable(machine: Machine) -> bool:
    """Whether the sum over the states of one layer takes well under a second."""
    states, others = exact_size(machine)
    return states * others <= _QUICK_TERMS


def _paired_log_z(machine: Machine) -> float:
    """Each hidden unit is summed out into the field of its discrete input, or takes in its Gaussian one."""
    machine = machine.to(torch.float64)
    a, b, is_real = machine.visible_bias, machine.hidden_bias, real_inputs(machine.visible, machine.weights.T)
    real, discrete = machine.weights * is_real[:, None], machine.weights * ~is_real[:, None]
    off, on = (x.logaddexp(torch.zeros_like(x)) for x in (b, b + discrete))
    hidden = BINARY.log_partition((b + a @ real + real.square().sum(0) / 2)[None])
    return float(machine.visible.log_partition((a + (on - off).sum(1))[None]) + hidden)


def exact_log_z(machine: Machine, run: Run) -> float:
    """ln of the sum over all h of exp(b.h) times the visible layer's own partition function, given h."""
    if is_paired(machine):
        return _paired_log_z(machine)
    total = torch.full((), -math.inf, dtype=torch.float64, device=run.device)
    for terms in summed_terms(machine, run):
        total = total.logaddexp(terms.logsumexp(0))
    return float(total)


def summed_terms(machine: Machine, run: Run) -> Iterator[Tensor]:
    """ln of the unnormalised probability of each state of the summed layer, in numbered order."""
    machine, at_a_time = machine.to(torch.float64), _block_values(machine)
    if sums_visible(machine) and machine.visible is not BINARY:
        count, step = int(exact_size(machine)[0]), max(at_a_time // max(machine.weights.shape), 1)
        for first in range(0, count, step):
            run.progress(first / count, "Summing over all states")
            numbers = torch.arange(first, min(first + step, count), device=run.device)
            yield -machine.free_energy(numbered_states(machine.visible, numbers, len(machine.weights)))
        return
    machine = machine.transposed() if sums_visible(machine) else machine
    width, units = machine.weights.shape
    dtype = torch.float64 if width << units <= _FLOAT64_UP_TO else torch.float32

    # Fields are sums over units, so those of the first few units are tabled once and the rest added on.
    tabled = min(units, max(at_a_time // width, 1).bit_length() - 1)
    rows = torch.cat([machine.weights, machine.hidden_bias[None]]).T
    table = numbered_states(BINARY, torch.arange(1 << tabled, device=run.device), tabled) @ rows[:tabled]
    fields, biases = (table[:, :-1] + machine.visible_bias).to(dtype), table[:, -1].contiguous()
    numbers = torch.arange(1 << (units - tabled), device=run.device)
    for index in range(len(numbers)):
        run.progress(index / len(numbers), "Summing over all states")
        rest = numbered_states(BINARY, numbers[index], units - tabled) @ rows[tabled:]
        yield machine.visible.log_partition(fields + rest[:-1].to(dtype)) + biases + rest[-1]


def _block_values(machine: Machine) -> int:
    return tuning.FLOAT64_VALUES if machine.weights.is_cpu else tuning.DEVICE_VALUES // 4


def schedule(steps: int, device: torch.device) -> Tensor:
    """`steps + 1` betas from 0 to 1, three times as close in the cold half, where chains mix slowly."""
    betas = np.interp(np.linspace(0, 1, steps + 1), [0, 0.25, 1], [0, 0.5, 1])
    return torch.tensor(betas, dtype=torch.float32, device=device)


def anneal(
    bridge: Bridge, chains: int, returning: Tensor | None, steps: int, run: Run, masses: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Log weights, in float64, of chains that go from beta 0 to 1, and of (R, V) states that go back.

    A forward weight has mean Z(1) / Z(0). If the returning states are samples of the machine, theirs has
    mean Z(0) / Z(1). Both kinds travel in one batch, which costs little more than one of them.
    The third tensor has the (C, V) states in which the forward chains end.

    The states that go back reach only the modes that they lie in. So they have a mixture of their own, whose
    shares are the modes' `masses`, as far as those are known.
    """
    generator, betas = run.generator(), schedule(steps, run.device)
    visible = bridge.start(chains, generator).visible
    if returning is not None:
        visible = torch.cat([visible, returning])
        if bridge.shares is not None and masses is not None:
            each = bridge.shares.expand(chains, -1), masses.expand(len(returning), -1)
            bridge = replace(bridge, shares=torch.cat(each))
    ladders = torch.stack([betas, betas.flip(0)], 1)
    ladder_of = (torch.arange(len(visible), device=run.device) >= chains).long()
    climb = annealing_loops.climb if is_compiled(visible) and bridge.machine.has_compiled_gibbs else _climb
    log_weights, visible = climb(bridge, visible, ladders, ladder_of, generator, run)
    ends = bridge.move(bridge.at(visible), 1.0, generator).visible
    return log_weights[:chains], log_weights[chains:], ends[:chains]


def _climb(
    bridge: Bridge, visible: Tensor, ladders: Tensor, ladder_of: Tensor, generator: torch.Generator, run: Run
) -> tuple[Tensor, Tensor]:
    """Take (C, V) states along their own columns of `ladders`. Returns their log weights and last states."""
    last, steps = bridge.at(visible), len(ladders) - 1
    log_weights = torch.zeros(len(visible), dtype=torch.float64, device=run.device)

    def step(rungs: Tensor) -> None:
        old, new = rungs.index_select(1, ladder_of)[..., None]
        now = bridge.move(last, old, generator)
        log_weights.add_(bridge.gain(now, old, new))
        last.visible.copy_(now.visible)
        last.fields.copy_(now.fields)
        last.affinities.copy_(now.affinities)

    with replayed(step, generator) as take_step:
        for rung in range(steps):
            run.progress((rung + 1) / steps, "Annealing")
            take_step(ladders[rung : rung + 2])
    return log_weights, last.visible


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
