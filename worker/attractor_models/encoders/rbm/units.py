"""The two kinds of unit. Given its field f, a unit has p(x) proportional to exp(f x - own energy of x)."""

import math
from typing import Protocol

import torch
from torch import Tensor

from attractor_models.accel.bernoulli import flip_coins, softplus_sums


class Units(Protocol):
    """A layer. Fields and states are (B, N); sums over the layer are (B,) in float64."""

    def mean(self, fields: Tensor) -> Tensor: ...

    def mode(self, fields: Tensor) -> Tensor: ...

    def sample(self, fields: Tensor, generator: torch.Generator) -> Tensor: ...

    def log_partition(self, fields: Tensor) -> Tensor:
        """ln of the sum, over all states x of the layer, of exp(f.x - own energy of x)."""

    def own_energy(self, states: Tensor) -> Tensor | float: ...

    def base_fields(self, rows: Tensor) -> Tensor:
        """(N,) fields under which independent units have about the means of `rows`."""


class Binary:
    def mean(self, fields: Tensor) -> Tensor:
        return fields.sigmoid()

    def mode(self, fields: Tensor) -> Tensor:
        return (fields > 0).to(fields.dtype)

    def sample(self, fields: Tensor, generator: torch.Generator) -> Tensor:
        return flip_coins(fields, generator)

    def log_partition(self, fields: Tensor) -> Tensor:
        return softplus_sums(fields)

    def own_energy(self, states: Tensor) -> float:
        return 0.0

    def base_fields(self, rows: Tensor) -> Tensor:
        # One imagined row of each value keeps a constant column finite.
        return ((rows.sum(0).double() + 1) / (len(rows) + 2)).logit().to(rows.dtype)


class Gaussian:
    """Unit variance."""

    def mean(self, fields: Tensor) -> Tensor:
        return fields

    def mode(self, fields: Tensor) -> Tensor:
        return fields

    def sample(self, fields: Tensor, generator: torch.Generator) -> Tensor:
        return torch.empty_like(fields).normal_(generator=generator).add_(fields)

    def log_partition(self, fields: Tensor) -> Tensor:
        return self.own_energy(fields) + fields.shape[1] * math.log(2 * math.pi) / 2

    def own_energy(self, states: Tensor) -> Tensor:
        return states.double().square().sum(1) / 2

    def base_fields(self, rows: Tensor) -> Tensor:
        return rows.mean(0)


BINARY, GAUSSIAN = Binary(), Gaussian()
