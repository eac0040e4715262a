"""Three ways to draw the model's side of the gradient. Each gives visible states and their hidden fields."""

from typing import Protocol

import torch
from torch import Tensor

from attractor_models.encoders.rbm.bridge import Bridge, Chains
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.run import State

Drawn = tuple[Tensor, Tensor]


class NegativePhase(Protocol):
    memory: State  # carried from step to step, and changed only in place

    def draw(self, machine: Machine, data_fields: Tensor, generator: torch.Generator) -> Drawn: ...


class Contrastive:
    """CD-k: chains start afresh at the data."""

    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.memory: State = {}

    def draw(self, machine: Machine, data_fields: Tensor, generator: torch.Generator) -> Drawn:
        return machine.gibbs(data_fields, self.steps, generator)


class Persistent:
    """PCD-k: chains go on from where the last step left them."""

    def __init__(self, steps: int, fields: Tensor) -> None:
        self.steps = steps
        self.memory: State = {"fields": fields}

    def draw(self, machine: Machine, data_fields: Tensor, generator: torch.Generator) -> Drawn:
        visible, fields = machine.gibbs(self.memory["fields"], self.steps, generator)
        self.memory["fields"].copy_(fields)
        return visible, fields


class Tempering:
    """Parallel tempering: persistent chains at several temperatures, whose neighbours trade states.

    The hottest are independent units, which mix at once and hand fresh states down the ladder.
    """

    def __init__(self, steps: int, visible: Tensor, base: Tensor, temperatures: int) -> None:
        self.steps, self.base, self.count = steps, base, len(visible)
        self.betas = torch.linspace(1, 0, temperatures).to(base).repeat_interleave(self.count)[:, None]
        self.places = torch.arange(len(self.betas), device=base.device)
        self.memory: State = {
            "visible": visible.repeat(temperatures, 1),
            "swaps": base.new_zeros(temperatures - 1),  # a running share, for each pair of neighbours
            "turn": self.places.new_zeros(()),
        }

    def draw(self, machine: Machine, data_fields: Tensor, generator: torch.Generator) -> Drawn:
        bridge = Bridge(machine, self.base)
        chains = bridge.at(self.memory["visible"])
        for _ in range(self.steps):
            chains = self._swap(bridge, bridge.move(chains, self.betas, generator), generator)
        self.memory["visible"].copy_(chains.visible)
        return chains.visible[: self.count], chains.fields[: self.count]

    def _swap(self, bridge: Bridge, chains: Chains, generator: torch.Generator) -> Chains:
        """Metropolis trades, between even and odd pairs of rungs in turn."""
        places, count = self.places, self.count
        is_colder = (places // count + self.memory["turn"].add_(1)) % 2 == 0
        partners = torch.where(is_colder, places + count, places - count)
        partners = partners.where((partners >= 0) & (partners < len(places)), places)
        gains = bridge.gain(chains, self.betas, self.betas[partners])
        draws = torch.empty_like(gains).uniform_(generator=generator)[places.minimum(partners)]  # one a pair
        accepted = draws < (gains + gains[partners]).exp()
        swaps = self.memory["swaps"]
        swaps.lerp_(
            accepted[:-count].view(-1, count).to(swaps).mean(1), 0.02 * is_colder[:-count:count].to(swaps)
        )
        return chains.take(partners.where(accepted, places))
