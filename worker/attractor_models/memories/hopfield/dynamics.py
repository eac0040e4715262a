"""One step of a network, for every neuron at once. `accel.sweep` takes them one at a time.

A neuron takes the sign of its field. On a tie it keeps its value, and an unknown one (0) goes to the
background (-1). At a temperature T it is +1 with probability 1 / (1 + exp(-2h/T)) (Glauber).
"""

import torch
from torch import Tensor


def signs(fields: Tensor, states: Tensor, tie: float) -> Tensor:
    """The int8 sign of each field under the tie rule. Overwrites `fields`."""
    above = fields.add_(states.to(fields.dtype), alpha=tie).gt_(tie / 2)
    return above.to(torch.int8).mul_(2).sub_(1)


def heated(fields: Tensor, temperature: float, generator: torch.Generator) -> Tensor:
    """Fields plus logistic noise, so that their signs follow Glauber's probabilities."""
    if not temperature:
        return fields
    uniform = torch.rand(fields.shape, generator=generator, device=fields.device)
    return fields.add_(uniform.logit_(1e-10), alpha=temperature / 2)
