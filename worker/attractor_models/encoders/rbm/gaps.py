"""Rows with gaps. An RBM marks a gap with NaN, in every input of the column that lacks its value."""

import numpy as np
import torch
from torch import Tensor

from attractor_models.encoders.rbm.units import BINARY, Categorical, Units, parts_of
from attractor_models.preprocessing.coder import Coder
from attractor_models.run import Array


def with_gaps(coded: Tensor, x: Array, coder: Coder) -> Tensor:
    """The coded rows, with NaN again wherever the coder filled a gap in the rows `x`."""
    if x.dtype.kind != "f" or not np.isnan(x.min(initial=0)):
        return coded
    return coded.masked_fill(torch.from_numpy(np.isnan(x)[:, coder.source]).to(coded.device), torch.nan)


def has_gaps(rows: Tensor) -> bool:
    return bool(rows.sum().isnan())


def mean_filled(rows: Tensor) -> Tensor:
    """The rows with each input's mean in its gaps, for work that needs only a rough stand-in for them."""
    return torch.where(rows.isnan(), rows.nanmean(0).nan_to_num(), rows) if has_gaps(rows) else rows


def known_std_mean(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The deviation and the mean of each input's known values."""
    deviation, mean = torch.std_mean(mean_filled(rows), 0, correction=0)
    if has_gaps(rows):
        deviation *= (len(rows) / (~rows.isnan()).sum(0).clamp(min=1)).sqrt()
    return deviation, mean


def unseen_values(units: Units, rows: Tensor) -> Tensor:
    """(B, V) bool: the inputs of columns whose value no unit stands for, such as a new category."""
    is_unseen = torch.zeros_like(rows, dtype=torch.bool)
    for part, places in parts_of(units):
        values = rows[:, places]
        if part is BINARY:
            is_unseen[:, places] = (values * (1 - values)).abs() > 0
        elif isinstance(part, Categorical):
            is_unseen[:, places] = part.totals(values) == 0
    return is_unseen


def are_bits(units: Units, rows: Tensor) -> bool:
    """Whether the rows are whole states of a binary layer."""
    return units is BINARY and torch.equal(rows * rows, rows)
