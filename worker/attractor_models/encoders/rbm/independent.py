"""Independent columns: the distribution that an RBM must beat, and an RBM that equals it."""

import math

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.encoders.rbm.gaps import are_bits, known_std_mean, mean_filled
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.marginals import in_own_scale, unnormalized
from attractor_models.encoders.rbm.units import Units, real_inputs
from attractor_models.run import Run

_DISCRETE_WEIGHT = 4.0  # a hidden unit then copies its input nine times in ten
_GAUSSIAN_WEIGHT = 0.2  # two normal curves so close together add up to one, to within 1e-8 nats


def typical(deviations: Tensor) -> float:
    """The median deviation among the columns that vary."""
    return float(deviations[deviations > 0].median()) if deviations.any() else 1.0


def mean_row(rows: Tensor, weights: Tensor | None) -> Tensor:
    return rows.mean(0) if weights is None else weights @ rows / weights.sum()


def base_fields(units: Units, rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """(V,) under which independent units have the rows' means. One imagined row of each value is added."""
    count = len(rows) if weights is None else float(weights.sum())
    return units.base_fields(mean_row(rows, weights).double(), 1 / count).to(rows.dtype)


def log_likelihoods(units: Units, training: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """(B,) ln p(row) in float64, when each column is a coin, a die or a normal variable of its own.

    They are fitted to the `training` rows, which may have `weights`.
    """
    parts = rows.split(max(tuning.FLOAT64_VALUES // rows.shape[1], 1))
    fields, center, scale = (each.double() for each in _fitted(units, training, weights))
    log_z = units.log_partition(fields[None])
    if all(are_bits(units, part) for part in parts):
        return torch.cat([part.double() @ fields for part in parts]) - log_z
    alone = Machine(fields.new_zeros(len(fields), 1), fields, fields.new_zeros(1), units)
    run = Run(device=rows.device)  # Between independent units, even the rough sum over gaps is exact.
    scores = [
        in_own_scale(unnormalized(alone, (x - center) / scale, run, rough=True), x, scale) for x in parts
    ]
    return torch.cat(scores) - log_z - math.log(2)


def machine(
    units: Units, rows: Tensor, hidden: int, row_weights: Tensor | None = None
) -> tuple[Machine, Tensor, Tensor]:
    """A machine with that distribution, and the centre and scale that standardise rows for it.

    Zero weights would do, but would give every row the same code. A hidden unit that is joined to a single
    input leaves the columns independent too, so each unit copies one, starting with those that vary most.
    """
    fields, center, scale = _fitted(units, rows, row_weights)
    is_real = real_inputs(units, rows)
    inputs = mean_filled(rows).var(0, correction=0).argsort(descending=True, stable=True)[:hidden]
    weights = rows.new_zeros(rows.shape[1], hidden)
    strengths = torch.where(is_real, _GAUSSIAN_WEIGHT, _DISCRETE_WEIGHT).to(rows.dtype)
    weights[inputs, torch.arange(len(inputs), device=rows.device)] = strengths[inputs]
    joined = weights.sum(1)
    # Summing out a hidden unit of weight w and bias -w / 2 adds w / 2 to the field of a discrete input.
    copying = Machine(weights, fields - joined / 2, -(weights * ~is_real[:, None]).sum(0) / 2, units)
    return copying, center, scale / (1 + is_real * joined**2 / 4).sqrt()


def _fitted(units: Units, rows: Tensor, weights: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The independent units' fields, and the centre and scale under which they see the rows."""
    fields, is_real = base_fields(units, mean_filled(rows), weights), real_inputs(units, rows)
    if not is_real.any():
        return fields, torch.zeros_like(fields), torch.ones_like(fields)
    deviation, mean = known_std_mean(rows)
    least = typical(deviation[is_real]) / 2  # It keeps a constant column's density finite.
    return fields * ~is_real, mean * is_real, deviation.clamp(min=least).where(is_real, 1)
