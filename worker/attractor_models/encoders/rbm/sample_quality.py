"""Two tests of whether samples look like held-out rows."""

import torch
from torch import Tensor

from attractor_models.accel.products import product
from attractor_models.encoders.rbm.independent import mean_row
from attractor_models.encoders.rbm.modes import squared_distances

_MOST_INPUTS = 1024  # whose pairs are compared
_ROUNDING = 1e-5  # of a squared length, within which two distances are equal


class PairCorrelations:
    """The connected correlations <x_i x_j> - <x_i><x_j> of held-out rows, for inputs of different columns."""

    def __init__(self, rows: Tensor, weights: Tensor | None, columns: Tensor, generator: torch.Generator):
        """`columns` (V,) has the column of each input. Of very long rows, some inputs are drawn at random."""
        self._inputs = torch.randperm(len(columns), generator=generator, device=rows.device)[:_MOST_INPUTS]
        self._is_pair = (columns[self._inputs, None] < columns[self._inputs]).to(rows.dtype)
        self._wanted = self._centred(rows, weights)

    def pearson(self, samples: Tensor) -> float:
        """Between those of the samples and of the held-out rows. It is 0 where either does not vary."""
        found = self._centred(samples, None)
        lengths = float(found.norm()) * float(self._wanted.norm())
        return float((found * self._wanted).sum()) / lengths if lengths > 0 else 0.0

    def _centred(self, rows: Tensor, weights: Tensor | None) -> Tensor:
        rows = rows.index_select(1, self._inputs)
        rows = rows - mean_row(rows, weights)
        rows = (rows if weights is None else rows * weights.sqrt()[:, None]).T.contiguous()
        pairs = product(rows, rows).mul_(self._is_pair)
        return pairs.sub_(self._is_pair * (pairs.sum() / self._is_pair.sum().clamp(min=1)))


def adversarial_accuracy(samples: Tensor, rows: Tensor) -> float:
    """The share of both sets, of one size, whose nearest neighbour is in their own set. A tie counts half.

    It is 0.5 if the sets are alike, more if they can be told apart, and less if one copies the other.
    """
    count, both = len(rows), torch.cat([samples, rows])
    distances = squared_distances(both, both).fill_diagonal_(torch.inf).view(2 * count, 2, count).amin(2)
    lead = distances[:, 1] - distances[:, 0]
    lead = lead.where(lead.abs() > _ROUNDING * both.square().sum(1), 0).sign()
    return float(lead[:count].sum() - lead[count:].sum()) / (4 * count) + 0.5
