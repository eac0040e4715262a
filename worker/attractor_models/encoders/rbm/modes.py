"""Finds a machine's modes roughly, so that annealing can start there. Chains seldom move between modes."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from attractor_models.accel.products import product
from attractor_models.encoders.rbm.bridge import Bridge
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import BINARY

_CHAINS_A_COMPONENT, _MOST_COMPONENTS = 3, 32
_SEEDS_A_CHAIN = 2  # Each set of states gives so many to the clustering, for each annealing chain.
_MOST_SEEDS = 256
_STEPS = 10  # Gibbs steps in which an exploring chain falls into a mode
_ROUNDS = 3  # of k-means
# Pseudocounts, as shares of the rows. The broad component gets more, so that it also tries rare values.
_IMAGINED, _BROADLY_IMAGINED = 0.01, 0.05


def bridges(
    machine: Machine, known: Sequence[Tensor], chains: int, generator: torch.Generator
) -> tuple[Bridge, Bridge]:
    """A bridge from the base rates of the first `known` set of (B, V) states, and one from the modes.

    The second is for so many chains. It has a component for each cluster among the known states and those
    that exploring chains reach. One more has the base rates, and one the likeliest state alone.
    """
    units, most = machine.visible, min(_SEEDS_A_CHAIN * chains, _MOST_SEEDS)
    count = max(min(chains // _CHAINS_A_COMPONENT, _MOST_COMPONENTS) - 2, 1)
    sets = [states[:: math.ceil(len(states) / most)] for states in known]
    sets.append(_explored(machine, most, generator))
    broad = units.base_fields((known or sets)[0].mean(0), _BROADLY_IMAGINED)
    seeds = torch.cat(sets)
    points, likeliest = machine.decode(machine.encode(seeds)), machine.free_energy(seeds).argmin()[None]
    centres = points[far_apart(points, count, likeliest)]
    for _ in range(_ROUNDS):
        nearest = squared_distances(points, centres).argmin(1)
        members = (nearest == torch.arange(len(centres), device=nearest.device)[:, None]).to(points.dtype)
        sizes = members.sum(1, keepdim=True)
        centres = torch.where(sizes > 0, members @ points / sizes, centres)
    bases = torch.cat([broad[None], units.base_fields(torch.cat([points[likeliest], centres]), _IMAGINED)])
    shares = torch.cat([sizes.new_zeros(2), sizes[:, 0]]) + sizes.mean()  # A small cluster may hold much.
    return Bridge(machine, broad), Bridge(machine, bases).sharing(shares, chains)


def far_apart(points: Tensor, count: int, first: Tensor) -> Tensor:
    """The places of so many points, from `first` (1,) on. Each is the farthest from all before it.

    Every cluster thus gets one before any gets two, however few points it has.
    """
    distances = squared_distances(points, points)
    places, nearest = [first], distances[first][0]
    for _ in range(min(count, len(points)) - 1):
        places.append(nearest.argmax()[None])
        nearest = nearest.minimum(distances[places[-1]][0])
    return torch.cat(places)


def squared_distances(rows: Tensor, others: Tensor) -> Tensor:
    return product(rows, -2 * others, others.square().sum(1)) + rows.square().sum(1, keepdim=True)


def _explored(machine: Machine, count: int, generator: torch.Generator) -> Tensor:
    """Where chains end that start with any share of the hidden units on, or with one strong unit alone.

    They find modes that no row of the data is near, and are all there is for weights that come without data.
    """
    units, device = len(machine.hidden_bias), machine.hidden_bias.device
    strongest = machine.weights.norm(dim=0).argsort(descending=True, stable=True)[: count // 3]
    alone = torch.where(strongest[:, None] == torch.arange(units, device=device), math.inf, -math.inf)
    odds = torch.linspace(0, 1, count - len(alone), device=device).logit()
    hidden = BINARY.sample(torch.cat([alone, odds[:, None].expand(-1, units)]), generator)
    fields = machine.visible_fields(hidden)
    # Half of them see the weights without the biases, which would draw them all to the usual mode.
    fields[::2] -= machine.visible_bias + machine.weights @ hidden.mean(0)
    visible = machine.visible.sample(fields, generator)
    return machine.gibbs(machine.hidden_fields(visible), _STEPS, generator)[0]
