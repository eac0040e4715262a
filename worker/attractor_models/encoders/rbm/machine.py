"""An RBM as a distribution: p(v, h) = exp(a.v + b.h + v'Wh - own energies) / Z."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel.bernoulli import fused_draw, is_compiled
from attractor_models.accel.categorical import Edges
from attractor_models.accel.sparse import Matrix
from attractor_models.encoders.rbm.gibbs import gibbs_steps
from attractor_models.encoders.rbm.units import BINARY, Categorical, Units
from attractor_models.run import State

PARTS = "weights", "visible_bias", "hidden_bias"
_NO_COLUMNS = np.empty(0, np.int64)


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
        return self._up.times(visible, self.hidden_bias, sparse=sparse and _is_bits(self.visible))

    def visible_fields(self, hidden: Tensor, *, sparse: bool = True) -> Tensor:
        """(B, H) -> a + Wh."""
        return self._down.times(hidden, self.visible_bias, sparse=sparse and _is_bits(self.hidden))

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
        if is_compiled(fields) and self.has_compiled_gibbs:
            biases = self.visible_bias, self.hidden_bias
            return gibbs_steps(self._up, self._down, biases, self.edges, fields, steps, generator)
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

    @property
    def has_compiled_gibbs(self) -> bool:
        return self.hidden is BINARY and _is_bits(self.visible)

    @property
    def edges(self) -> Edges:
        """Where each column of categories starts among the visible units. Binary units have none."""
        return self.visible.edges if isinstance(self.visible, Categorical) else _NO_COLUMNS

    def state(self) -> State:
        return {name: getattr(self, name) for name in PARTS}

    def transposed(self) -> "Machine":
        """The same distribution, with the layers' names exchanged."""
        return Machine(self.weights.T, self.hidden_bias, self.visible_bias, self.hidden, self.visible)

    def to(self, dtype: torch.dtype) -> "Machine":
        weights, a, b = (part.to(dtype) for part in (self.weights, self.visible_bias, self.hidden_bias))
        return Machine(weights, a, b, self.visible, self.hidden)

    @cached_property
    def factors(self) -> tuple[Tensor, Tensor]:
        """Q and R of W = QR, where the columns of Q are orthonormal."""
        q, r = torch.linalg.qr(self.weights)
        return q, r.contiguous()

    @cached_property
    def _up(self) -> Matrix:
        return Matrix(self.weights)

    @cached_property
    def _down(self) -> Matrix:
        return Matrix(self.weights.T)


def _is_bits(units: Units) -> bool:
    return units is BINARY or isinstance(units, Categorical)
