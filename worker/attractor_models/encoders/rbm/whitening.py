"""A gradient that treats all directions of the rows more alike.

Pixels vary together, so a few directions hold most of the rows' variance. They limit the learning rate, at
which all the finer detail is then learned slowly. Dividing the gradient by the variance along those
directions lifts the limit, and leaves the optimum where it is.
"""

import math

import torch
from torch import Tensor

_MOST_DIRECTIONS, _SPARE_DIRECTIONS = 48, 8
_ROWS = 1000  # The directions are estimated from this many rows.
_ROUNDS = 2  # Subspace iteration stops this early, since rough directions serve as well as exact ones.
_LEAST_VARIANCE = 1e-3  # as a share of the greatest, so that no direction stops learning


class Whitening:
    def __init__(self, rows: Tensor, generator: torch.Generator) -> None:
        rows = rows[:: math.ceil(len(rows) / _ROWS)]
        rows = rows - rows.mean(0)
        count = min(_MOST_DIRECTIONS, min(rows.shape) // 4)
        axes = rows.new_empty(rows.shape[1], count + _SPARE_DIRECTIONS).normal_(generator=generator)
        for _ in range(_ROUNDS):
            axes = torch.linalg.qr(rows.T @ (rows @ axes)).Q
        along = rows @ axes
        variances, turn = torch.linalg.eigh((along.T @ along).double())
        variances = variances.flip(0).clamp(min=1e-30)
        level = variances[count].maximum(_LEAST_VARIANCE * variances[0])
        self.axes = (axes @ turn.flip(1)[:, :count].to(axes.dtype)).T.contiguous()  # (R, V)
        self.excess = self.axes.T * (1 - level / variances[:count]).clamp(min=0).to(axes.dtype)

    def apply(self, gradient: Tensor) -> Tensor:
        """Shrink a (V, H) gradient in place, as if no direction varied more than the first one left out."""
        return gradient.addmm_(self.excess, self.axes @ gradient, alpha=-1)
