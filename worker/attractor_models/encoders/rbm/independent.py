"""Independent columns: the distribution that an RBM must beat, and an RBM that equals it."""

import math

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import BINARY, GAUSSIAN, Units

_BINARY_WEIGHT = 4.0  # a hidden unit then copies its column nine times in ten
_GAUSSIAN_WEIGHT = 0.2  # two normal curves so close together add up to one, to within 1e-8 nats


def typical(deviations: Tensor) -> float:
    """The median deviation among the columns that vary."""
    return float(deviations[deviations > 0].median()) if deviations.any() else 1.0


def log_likelihoods(units: Units, training: Tensor, rows: Tensor) -> Tensor:
    """(B,) ln p(row) in float64, when each column is a coin or a normal variable fitted to `training`."""
    parts = rows.split(max(tuning.FLOAT64_VALUES // rows.shape[1], 1))
    if units is BINARY:
        fields = BINARY.base_fields(training).double()
        return torch.cat([part.double() @ fields for part in parts]) - BINARY.log_partition(fields[None])
    mean, deviation = _normals(training)
    squares = torch.cat([GAUSSIAN.own_energy((part - mean) / deviation) for part in parts])
    return -squares - (math.sqrt(2 * math.pi) * deviation.double()).log().sum()


def machine(units: Units, rows: Tensor, hidden: int) -> tuple[Machine, Tensor, Tensor]:
    """A machine with that distribution, and the centre and scale that standardise rows for it.

    Zero weights would do, but would give every row the same code. A hidden unit that is joined to a single
    column leaves the columns independent too, so each unit copies one, starting with those that vary most.
    """
    columns = rows.var(0, correction=0).argsort(descending=True, stable=True)[:hidden]
    weight = _BINARY_WEIGHT if units is BINARY else _GAUSSIAN_WEIGHT
    weights = rows.new_zeros(rows.shape[1], hidden)
    weights[columns, torch.arange(len(columns), device=rows.device)] = weight
    joined = weights.sum(1)
    if units is BINARY:
        # Summing out a hidden unit of weight w and bias -w / 2 adds w / 2 to the log-odds of its column.
        copying = Machine(weights, BINARY.base_fields(rows) - joined / 2, -weights.sum(0) / 2)
        return copying, torch.zeros_like(joined), torch.ones_like(joined)
    mean, deviation = _normals(rows)
    copying = Machine(weights, -joined / 2, rows.new_zeros(hidden), units)
    return copying, mean, deviation / (1 + joined**2 / 4).sqrt()


def _normals(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Each column's mean and deviation. A least deviation keeps a constant column's density finite."""
    deviation, mean = torch.std_mean(rows, 0, correction=0)
    return mean, deviation.clamp(min=typical(deviation) / 2)
