"""The log-likelihood of rows under an RBM, and the cross-checks that say how far an estimate can be trusted.

ln p(v) = -F(v) - ln Z. The free energy F is exact, so all the doubt is in ln Z.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.encoders.rbm.floor import log_z_floor
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.modes import bridges, squared_distances
from attractor_models.encoders.rbm.partition import (
    Estimate,
    anneal,
    exact_log_z,
    is_paired,
    is_summable,
    log_mean,
)
from attractor_models.encoders.rbm.routes import (
    log_mean_weight,
    masses_of,
    modes_do_better,
    rebalanced,
    resampled,
)
from attractor_models.encoders.rbm.subspace import Subspace, is_reducible
from attractor_models.run import Run

RISK = 0.05  # the chance that the rigorous bound fails
_SHORTER = 10
_STEPS_A_DRAW, _MOST_DRAWS = 100, 3000  # These keep the floor much cheaper than the annealing.
_LEAST_CHAINS, _QUICK_CHAINS = 3, 48
_QUICK_ROWS = 4000  # The floor sums so many rows of a set. Only small sets cause peaks at single rows.
_OFFERED_ROWS = 2000  # The reverse run chooses its starting rows among this many.


@dataclass(frozen=True)
class Annealed:
    """Three runs of annealing. Each figure stands for ln Z, and is raised to the floor if it fell short."""

    forward: Estimate  # from independent units; tends to be too low
    shorter: Estimate  # the same in `shorter_steps`; tends to be lower still
    shorter_steps: int
    reverse: Estimate  # from rows of the data; tends to be too high
    reverse_chains: int
    raise_log_z: float  # the mean, over those rows, of the ln Z that each implies alone (RAISE)
    forward_chains: Tensor  # (C,) each chain's own estimate, which is not raised to the floor
    floor: float  # ln Z is certainly at least this
    is_from_modes: bool  # Whether the chains started at the modes, rather than at the base rates.

    @property
    def unraised(self) -> float:
        """The forward estimate before it was raised to the floor."""
        return log_mean_weight(self.forward_chains)

    @property
    def lower_bound(self) -> float:
        """By Markov's inequality, each route's estimate exceeds 2 Z / RISK at most half that often."""
        return max(self.unraised + math.log(RISK / 2), self.floor)


@dataclass(frozen=True)
class LogZ:
    """ln Z, and the range that the cross-checks leave open. An exact value leaves none."""

    value: float
    low: float
    high: float
    disagreement: float = 0.0  # nats between the forward estimate and the reverse one, or the floor
    is_exact: bool = False


class _Route(NamedTuple):
    """The log weights of one route's three runs, and the states in which the forward ones ended."""

    bridge: Bridge
    shorter: Tensor
    forward: Tensor
    reverse: Tensor
    ends: Tensor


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
    """AIS by both routes, and back from a few of `rows`. `offset` is added to ln Z.

    The modes are looked for, and the floor is summed, among the rows and any other `known` states.
    """
    if is_reducible(machine):
        subspace = Subspace(machine)
        machine, offset = subspace.machine, offset + subspace.log_z_outside
        training, rows, *known = map(subspace.project, (training, rows, *known))
    generator, shorter_steps = run.part("rows").generator(), max(temperatures // _SHORTER, 1)
    from_modes = max(chains // 2, min(chains, _QUICK_CHAINS), _LEAST_CHAINS)
    broad, modal = bridges(machine, [training, *known], from_modes, generator)
    start = broad.log_z_at_start() + offset
    offered = rows[torch.randint(len(rows), (_OFFERED_ROWS,), generator=generator, device=run.device)]
    offered = machine.visible.nearest(offered)

    def route(bridge: Bridge, count: int, stage: Run) -> _Route:
        """The shorter run comes first, and shows which modes deserve more chains."""
        shorter, _, more = anneal(bridge, count, None, shorter_steps, stage.part("shorter", 0, 0.08))
        returning = offered[: max(count // 5, min(count, 16))]
        if bridge.shares is not None:  # The rows are taken for samples, so they must share the modes alike.
            like = resampled(bridge, more, shorter, len(returning), generator)
            returning = offered[squared_distances(like, offered).argmin(1)]
        masses, bridge = masses_of(bridge, shorter), rebalanced(bridge, shorter, count)
        each, back, ends = anneal(bridge, count, returning, temperatures, stage.part("full", 0.08, 1), masses)
        return _Route(bridge, shorter, each, back, torch.cat([ends, more]))

    plain, other = (
        route(broad, chains, run.part("broad", 0, 0.6)),
        route(modal, from_modes, run.part("modes", 0.6, 0.96)),
    )
    is_from_modes = modes_do_better(other.bridge, other.forward, plain.forward)
    _, shorter, each, back, _ = other if is_from_modes else plain
    states = [training, rows, *known, plain.ends, other.ends]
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
        reverse_chains=len(back),
        raise_log_z=max(start - float(back.mean()), floor),
        forward_chains=start + each,
        floor=floor,
        is_from_modes=is_from_modes,
    )


def quick_log_z(
    machine: Machine, training: Tensor, rows: Tensor, known: Sequence[Tensor], run: Run, *, temperatures: int
) -> LogZ:
    """ln Z for a small part of the cost of training: exactly if that is cheap, or else by a few chains."""
    if is_summable(machine) or is_paired(machine):
        exact = exact_log_z(machine, run)
        return LogZ(exact, exact, exact, is_exact=True)
    training, rows = (part[:: math.ceil(len(part) / _QUICK_ROWS)] for part in (training, rows))
    runs = annealed_log_z(
        machine, training, rows, run, chains=_QUICK_CHAINS, temperatures=temperatures, known=known
    )
    forward, reverse = runs.forward, runs.reverse.value
    apart = max(abs(reverse - forward.value), forward.value - runs.unraised)
    return LogZ(forward.value, min(forward.low, reverse), max(forward.high, reverse), apart)
