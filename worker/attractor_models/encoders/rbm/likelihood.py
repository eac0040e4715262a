"""The log-likelihood of rows under an RBM, and the cross-checks that say how far an estimate can be trusted.

ln p(v) = -F(v) - ln Z. The free energy F is exact, so all the doubt is in ln Z.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.encoders.rbm.floor import log_z_floor
from attractor_models.encoders.rbm.machine import Bridge, Machine
from attractor_models.encoders.rbm.partition import (
    Estimate,
    anneal,
    exact_log_z,
    is_paired,
    log_mean,
    summed_side,
)
from attractor_models.encoders.rbm.units import BINARY, Units
from attractor_models.run import Run

RISK = 0.05  # the chance that the rigorous bound fails
_SHORTER = 10
_STEPS_A_DRAW, _MOST_DRAWS = 100, 3000  # so that growing the floor costs a small part of the annealing
_QUICK_CHAINS = 48
_QUICK_ROWS = 4000  # of each set, in the floor. Narrow wells at single rows are a fault of small sets
_QUICK_TERMS = 1 << 26


@dataclass(frozen=True)
class Annealed:
    """Three runs of annealing. Each figure stands for ln Z, and is raised to the floor if it fell short."""

    forward: Estimate  # from independent units; tends to be too low
    shorter: Estimate  # the same in `shorter_steps`; tends to be lower still
    shorter_steps: int
    reverse: Estimate  # from rows of the data; tends to be too high
    reverse_chains: int
    raise_log_z: float  # the mean, over those rows, of the ln Z that each implies alone (RAISE)
    forward_chains: Tensor  # (C,) each chain's own estimate, as it came
    floor: float  # ln Z is certainly at least this

    @property
    def unraised(self) -> float:
        """The forward estimate as it came."""
        return float(self.forward_chains.logsumexp(0)) - math.log(len(self.forward_chains))

    @property
    def lower_bound(self) -> float:
        """The estimate of Z is unbiased, so by Markov's inequality it exceeds Z / RISK at most that often."""
        return max(self.unraised + math.log(RISK), self.floor)


@dataclass(frozen=True)
class LogZ:
    """ln Z, and the range that the cross-checks leave open. An exact value leaves none."""

    value: float
    low: float
    high: float
    disagreement: float = 0.0  # nats between the forward estimate and the reverse one, or the floor
    is_exact: bool = False


def annealed_log_z(
    machine: Machine,
    training: Tensor,
    rows: Tensor,
    run: Run,
    *,
    chains: int,
    temperatures: int,
    offset: float = 0,
    known: Sequence[Tensor] = (),
) -> Annealed:
    """AIS from the base rates of `training`, and back from a few of `rows`. `offset` is added to ln Z.

    The floor is summed over both sets of rows, any other `known` states, and the ends of the chains.
    """
    bridge = Bridge(machine, starting_fields(machine.visible, training))
    start = bridge.log_z_at_start() + offset

    count, generator = max(chains // 5, min(chains, 16)), run.part("rows").generator()
    returning = rows[torch.randint(len(rows), (count,), generator=generator, device=run.device)]
    shorter_steps = max(temperatures // _SHORTER, 1)

    each, back, ends = anneal(bridge, chains, returning, temperatures, run.part("full", 0, 0.88))
    shorter, _, more = anneal(bridge, chains, returning[:0], shorter_steps, run.part("shorter", 0.88, 0.96))
    states = [training, rows, *known, ends, more]
    forward = log_mean(start + each, run)
    draws = min(chains * temperatures // _STEPS_A_DRAW, _MOST_DRAWS)
    stage = run.part("floor", 0.96, 1)
    floor = offset + log_z_floor(machine, states, stage, draws=draws, estimate=forward.value - offset)
    over_z = log_mean(back - start, run)
    return Annealed(
        forward=forward.at_least(floor),
        shorter=log_mean(start + shorter, run).at_least(floor),
        shorter_steps=shorter_steps,
        reverse=Estimate(-over_z.value, -over_z.high, -over_z.low, over_z.effective_size).at_least(floor),
        reverse_chains=count,
        raise_log_z=max(start - float(back.mean()), floor),
        forward_chains=start + each,
        floor=floor,
    )


def quick_log_z(
    machine: Machine, training: Tensor, rows: Tensor, known: Sequence[Tensor], run: Run, *, temperatures: int
) -> LogZ:
    """ln Z for a small part of the cost of training: exactly if that is cheap, or else by a few chains."""
    width, units = summed_side(machine).weights.shape
    if width << units <= _QUICK_TERMS or is_paired(machine):
        exact = exact_log_z(machine, run)
        return LogZ(exact, exact, exact, is_exact=True)
    training, rows = (part[:: math.ceil(len(part) / _QUICK_ROWS)] for part in (training, rows))
    runs = annealed_log_z(
        machine, training, rows, run, chains=_QUICK_CHAINS, temperatures=temperatures, known=known
    )
    forward, reverse = runs.forward, runs.reverse.value
    apart = max(abs(reverse - forward.value), forward.value - runs.unraised)
    return LogZ(forward.value, min(forward.low, reverse), max(forward.high, reverse), apart)


def starting_fields(units: Units, rows: Tensor) -> Tensor:
    """Base rates, raised a little so that the first chains also try pixels that the data hardly uses."""
    return ((rows.mean(0) + 0.05) / 1.1).logit() if units is BINARY else units.base_fields(rows)


def unnormalized(machine: Machine, rows: Tensor, run: Run) -> Tensor:
    """(B, V) -> -F(v) = ln p(v) + ln Z, in float64."""
    parts = []
    for index, part in enumerate(rows.split(tuning.BLOCK_ROWS)):
        run.progress(index * tuning.BLOCK_ROWS / len(rows), "Scoring rows")
        parts.append(-machine.free_energy(part))
    return torch.cat(parts)
