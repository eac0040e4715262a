"""A network's weights and biases, held as a matrix or as its factors."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from attractor_models.accel.products import product, whole_beats_float, whole_product

ROUNDING = 1e-5  # of a field near 1, summed in float32


def symmetric(half: Tensor) -> Tensor:
    """A + A' with a zero diagonal. Copying the transpose first is up to four times as fast as adding it."""
    return half.T.clone(memory_format=torch.contiguous_format).add_(half).fill_diagonal_(0)


@dataclass(frozen=True, kw_only=True)
class Couplings:
    """Symmetric weights W with a zero diagonal, and biases b.

    Give `weights` (N, N), or `factors` F (K, N) for W = F'F less its diagonal. With K < N/2 the factors
    cost 2NK a state in place of N^2.
    """

    weights: Tensor | None = None
    factors: Tensor | None = None
    bias: Tensor | None = None
    # For real factors: a typical int8 state c, and its fields in full precision. With h = W (s - c) + h(c),
    # the many values that images share drop out of the sums, where their rounding would exceed `tie`.
    centre: tuple[Tensor, Tensor] | None = None
    # What W and b are multiplied by in the textbook. Keeping it apart lets whole weights stay whole.
    unit: float = 1.0
    tie: float = ROUNDING  # a field smaller than this is zero

    def fields(self, states: Tensor) -> Tensor:
        """h = W s + b for (C, N) int8 states."""
        if self.weights is not None and self.weights.dtype == torch.int8 and whole_beats_float(states.device):
            return whole_product(states, self.weights).float()
        if self.factors is None or 2 * len(self.factors) >= states.shape[1]:
            return product(states.to(self.matrix.dtype), self.matrix, self.bias)
        states, bias = (states - self.centre[0], self.centre[1]) if self.centre else (states, self.bias)
        real = states.to(self._columns.dtype)
        if self.factors.dtype == torch.int8:
            overlaps = whole_product(states, self.factors).to(real.dtype)
        else:
            overlaps = product(real, self.factors)
        return product(overlaps, self._columns, bias).addcmul_(real, self._diagonal, value=-1)

    def energy(self, states: Tensor) -> Tensor:
        """E = -s'Ws/2 - b's."""
        fields = self.fields(states).double()
        if self.bias is not None:
            fields += self.bias
        return -0.5 * self.unit * (fields * states).sum(1)

    def size_in_bytes(self) -> int:
        """Of the matrix, or of its factors where the fields are taken from those."""
        held = self.factors if self.weights is None else self.weights
        assert held is not None
        count, width = held.shape
        size = 4 * width**2 if self.weights is None and 2 * count >= width else held.nbytes
        return size + (0 if self.bias is None else self.bias.nbytes)

    @cached_property
    def matrix(self) -> Tensor:
        if self.weights is not None:
            return self.weights.float()
        return product(self._columns, self._columns).fill_diagonal_(0)

    @cached_property
    def _columns(self) -> Tensor:
        assert self.factors is not None
        # A whole field can reach K N, and float32 counts only to 2^24.
        too_large = self.factors.dtype == torch.int8 and self.factors.numel() >= 1 << 24
        return self.factors.T.contiguous().to(torch.float64 if too_large else torch.float32)

    @cached_property
    def _diagonal(self) -> Tensor:
        return self._columns.square().sum(1)
