"""The weight of rows that are no state of the visible units: those with a gap or an unseen value.

The coder fills a gap with the column's frequencies, and sets no input for a category that it does not know.
A gap that it filled with a state, such as a Gaussian unit's mean, shows only in a (B, V) mask `gaps`.
"""

import math

import torch
from torch import Tensor

from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import BINARY, GAUSSIAN, Categorical, Units, parts_of

_MEAN_FIELD_STEPS = 5
# A unit normal's entropy, less the half that its variance adds to the energy at its mean.
_GAUSSIAN_GAIN = math.log(2 * math.pi) / 2


def log_weights(machine: Machine, rows: Tensor, gaps: Tensor | None = None) -> Tensor:
    """(B, V) -> ln p(row) + ln Z in float64, which for a whole row is -F(row).

    A gap is summed over by mean field, which errs low, and is exact for independent units. An unseen value
    counts as the least likely one of its column.
    """
    units = machine.visible
    if gaps is None and are_bits(units, rows):
        return -machine.free_energy(rows)
    is_gap, is_unseen = gaps_in(units, rows, gaps)
    if not (is_gap | is_unseen).any():
        return -machine.free_energy(rows)
    rows = rows.where(~is_unseen, 0)
    for _ in range(_MEAN_FIELD_STEPS):
        fields = machine.visible_fields(machine.encode(rows, sparse=False), sparse=False)
        rows = torch.where(is_gap, units.mean(fields), torch.where(is_unseen, units.mode(-fields), rows))
    entropies = torch.special.entr(rows)
    for part, places in parts_of(units):
        if part is BINARY:
            entropies[:, places] += torch.special.entr(1 - rows[:, places])
        elif part is GAUSSIAN:
            entropies[:, places] = _GAUSSIAN_GAIN
    return torch.where(is_gap, entropies, 0).sum(1, dtype=torch.float64) - machine.free_energy(rows)


def are_bits(units: Units, rows: Tensor) -> bool:
    """Whether the rows are whole states of a binary layer."""
    return units is BINARY and torch.equal(rows * rows, rows)


def gaps_in(units: Units, rows: Tensor, gaps: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Two (B, V) masks: of the inputs whose column has a gap, and of those whose value was never seen."""
    is_gap, is_unseen = (torch.zeros_like(rows, dtype=torch.bool) for _ in range(2))
    for part, places in parts_of(units):
        values = rows[:, places]
        if part is BINARY:
            is_gap[:, places], is_unseen[:, places] = (values > 0) & (values < 1), (values < 0) | (values > 1)
        elif isinstance(part, Categorical):
            is_gap[:, places] = part.totals(values * (1 - values)) > 0
            is_unseen[:, places] = part.totals(values) == 0
    return (is_gap, is_unseen) if gaps is None else (gaps, (is_gap | is_unseen) & ~gaps)
