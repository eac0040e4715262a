"""The log-likelihood of rows under an RBM, and the cross-checks that say how far an estimate can be trusted.

ln p(v) = -F(v) - ln Z. The free energy F is exact, so all the doubt is in ln Z.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from attractor_worker.models.rbm.machine import Bridge, Machine
from attractor_worker.models.rbm.partition import Estimate, anneal, log_mean
from attractor_worker.models.rbm.units import BINARY, Units
from attractor_worker.models.run import Run

RISK = 0.05  # the chance that the rigorous bound fails
_SHORTER = 10
_CHUNK = 2048


@dataclass(frozen=True)
class Annealed:
    """Three runs of annealing. Each figure stands for ln Z."""

    forward: Estimate  # from independent units; tends to be too low
    shorter: Estimate  # the same in `shorter_steps`; tends to be lower still
    shorter_steps: int
    reverse: Estimate  # from rows of the data; tends to be too high
    reverse_chains: int
    raise_log_z: float  # the mean, over those rows, of the ln Z that each implies alone (RAISE)
    forward_chains: Tensor  # (C,) each chain's own estimate

    @property
    def lower_bound(self) -> float:
        """The estimate of Z is unbiased, so by Markov's inequality it exceeds Z / RISK at most that often."""
        return self.forward.value + math.log(RISK)


def annealed_log_z(
    machine: Machine,
    training: Tensor,
    rows: Tensor,
    run: Run,
    *,
    chains: int,
    temperatures: int,
    offset: float = 0,
) -> Annealed:
    """AIS from the base rates of `training`, and back from a few of `rows`. `offset` is added to ln Z."""
    bridge = Bridge(machine, starting_fields(machine.visible, training))
    start = bridge.log_z_at_start() + offset

    count, generator = max(chains // 5, min(chains, 16)), run.part("rows").generator()
    returning = rows[torch.randint(len(rows), (count,), generator=generator, device=run.device)]
    shorter_steps = max(temperatures // _SHORTER, 1)

    each, back = anneal(bridge, chains, returning, temperatures, run.part("full", 0, 0.92))
    shorter, _ = anneal(bridge, chains, returning[:0], shorter_steps, run.part("shorter", 0.92, 1))
    over_z = log_mean(back - start, run)
    return Annealed(
        forward=log_mean(start + each, run),
        shorter=log_mean(start + shorter, run),
        shorter_steps=shorter_steps,
        reverse=Estimate(-over_z.value, -over_z.high, -over_z.low, over_z.effective_size),
        reverse_chains=count,
        raise_log_z=start - float(back.mean()),
        forward_chains=start + each,
    )


def starting_fields(units: Units, rows: Tensor) -> Tensor:
    """Base rates, raised a little so that the first chains also try pixels that the data hardly uses."""
    return ((rows.mean(0) + 0.05) / 1.1).logit() if units is BINARY else units.base_fields(rows)


def unnormalized(machine: Machine, rows: Tensor, run: Run) -> Tensor:
    """(B, V) -> -F(v) = ln p(v) + ln Z, in float64."""
    parts = []
    for index, part in enumerate(rows.split(_CHUNK)):
        run.progress(index * _CHUNK / len(rows), "Scoring rows")
        parts.append(-machine.free_energy(part))
    return torch.cat(parts)


def independent_bits(training: Tensor, rows: Tensor) -> float:
    """The mean ln p(row) when each column is a coin of its own, with the rate that it has in `training`."""
    fields = BINARY.base_fields(training).double()
    return float(rows.mean(0).double() @ fields - BINARY.log_partition(fields[None]))


def independent_normals(training: Tensor, rows: Tensor, least_deviation: Tensor) -> float:
    """The same for normal columns. The least deviation keeps a constant column's density finite."""
    deviation, mean = torch.std_mean(training, 0, correction=0)
    columns = torch.distributions.Normal(mean, deviation.maximum(least_deviation))
    return float(columns.log_prob(rows).sum(1, dtype=torch.float64).mean())
