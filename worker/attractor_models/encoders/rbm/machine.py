"""An RBM as a distribution: p(v, h) = exp(a.v + b.h + v'Wh - own energies) / Z."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from attractor_models.accel.bernoulli import fused_draw
from attractor_models.encoders.rbm.sparse import Matrix
from attractor_models.encoders.rbm.units import BINARY, Units


@dataclass(frozen=True)
class Machine:
    """The weights must not change while a machine is in use: it keeps copies laid out for speed."""

    weights: Tensor  # W: (V, H)
    visible_bias: Tensor  # a: (V,)
    hidden_bias: Tensor  # b: (H,)
    visible: Units = BINARY
    hidden: Units = BINARY

    def hidden_fields(self, visible: Tensor, *, sparse: bool = True) -> Tensor:
        """(B, V) -> b + W'v. Say `sparse=False` of probabilities, which are never zero."""
        return self._up.times(visible, self.hidden_bias, sparse=sparse and self.visible is BINARY)

    def visible_fields(self, hidden: Tensor, *, sparse: bool = True) -> Tensor:
        """(B, H) -> a + Wh."""
        return self._down.times(hidden, self.visible_bias, sparse=sparse and self.hidden is BINARY)

    def encode(self, visible: Tensor, *, sparse: bool = True) -> Tensor:
        """E[h | v]."""
        return self.hidden.mean(self.hidden_fields(visible, sparse=sparse))

    def decode(self, hidden: Tensor) -> Tensor:
        """E[v | h]."""
        return self.visible.mean(self.visible_fields(hidden, sparse=False))

    def free_energy(self, visible: Tensor) -> Tensor:
        """(B, V) -> F(v) in float64, where p(v) = exp(-F(v)) / Z."""
        own = self.visible.own_energy(visible) - (visible * self.visible_bias).sum(1, dtype=torch.float64)
        return own - self.hidden.log_partition(self.hidden_fields(visible))

    def gibbs(self, fields: Tensor, steps: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Sample h, then v, `steps` times. From hidden fields to the last v and its hidden fields."""
        visible = self._draw_visible(self.hidden.sample(fields, generator), generator)
        for _ in range(steps - 1):
            visible = self._draw_visible(self._draw_hidden(visible, generator), generator)
        return visible, self.hidden_fields(visible)

    def _draw_hidden(self, visible: Tensor, generator: torch.Generator) -> Tensor:
        drawn = (
            fused_draw(visible, self.weights, self.hidden_bias, generator) if self.hidden is BINARY else None
        )
        return self.hidden.sample(self.hidden_fields(visible), generator) if drawn is None else drawn

    def _draw_visible(self, hidden: Tensor, generator: torch.Generator) -> Tensor:
        weights, bias = self.weights.T, self.visible_bias
        drawn = fused_draw(hidden, weights, bias, generator) if self.visible is BINARY else None
        return self.visible.sample(self.visible_fields(hidden), generator) if drawn is None else drawn

    def transposed(self) -> "Machine":
        """The same distribution, with the layers' names exchanged."""
        return Machine(self.weights.T, self.hidden_bias, self.visible_bias, self.hidden, self.visible)

    def to(self, dtype: torch.dtype) -> "Machine":
        weights, a, b = (part.to(dtype) for part in (self.weights, self.visible_bias, self.hidden_bias))
        return Machine(weights, a, b, self.visible, self.hidden)

    @cached_property
    def _up(self) -> Matrix:
        return Matrix(self.weights)

    @cached_property
    def _down(self) -> Matrix:
        return Matrix(self.weights.T)


@dataclass(frozen=True)
class Chains:
    """Visible states (C, V) with their hidden fields (C, H): one product serves both weighing and moving."""

    visible: Tensor
    fields: Tensor


@dataclass(frozen=True)
class Bridge:
    """The machines between independent units (beta 0) and a given machine (beta 1).

    At beta the parameters are beta W, beta b and (1 - beta) base + beta a. Each chain may have its own,
    as a (C, 1) column.
    """

    machine: Machine
    base: Tensor  # (V,) visible fields at beta 0

    def at(self, visible: Tensor) -> Chains:
        return Chains(visible, self.machine.hidden_fields(visible))

    def start(self, count: int, generator: torch.Generator) -> Chains:
        """Exact samples at beta 0."""
        return self.at(self.machine.visible.sample(self.base.expand(count, -1), generator))

    def log_z_at_start(self) -> float:
        visible = self.machine.visible.log_partition(self.base[None].double())
        hidden = self.machine.hidden.log_partition(torch.zeros_like(self.machine.hidden_bias)[None].double())
        return float(visible + hidden)

    def move(self, hidden_fields: Tensor, beta: Tensor | float, generator: torch.Generator) -> Chains:
        """One Gibbs step that leaves the machine at beta unchanged."""
        hidden = self.machine.hidden.sample(beta * hidden_fields, generator)
        fields = torch.lerp(self.base, self.machine.visible_fields(hidden), beta)
        return self.at(self.machine.visible.sample(fields, generator))

    def gain(self, chains: Chains, old: Tensor, new: Tensor) -> Tensor:
        """(C,) in float64: how much the logarithm of unnormalised p(v) grows from beta `old` to `new`."""
        log_partition = self.machine.hidden.log_partition
        biases = (new - old)[:, 0] * (chains.visible @ self._bias_change)
        return log_partition(new * chains.fields) - log_partition(old * chains.fields) + biases

    @cached_property
    def _bias_change(self) -> Tensor:
        return self.machine.visible_bias - self.base
