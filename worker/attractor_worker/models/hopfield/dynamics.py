"""One step of a network: every neuron at once, or one at a time.

A neuron takes the sign of its field. On a tie it keeps its value, and an unknown one (0) goes to the
background (-1). At a temperature T it is +1 with probability 1 / (1 + exp(-2h/T)) (Glauber).
"""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_worker.models.compiled import share_threads
from attractor_worker.models.hopfield.couplings import Couplings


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


def sweep_order(states: Tensor, generator: torch.Generator) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """A random order of the neurons, written out twice, and for each cue a random place to begin in it."""
    count, neurons = states.shape
    order = torch.randperm(neurons, generator=generator, device=states.device)
    starts = torch.randint(neurons, (count,), generator=generator, device=states.device)
    return order.repeat(2).cpu().numpy(), starts.cpu().numpy()


def free_neurons(free: Tensor | None, states: Tensor) -> NDArray[np.bool_]:
    """The mask for a sweep: one row for all cues, or one for each."""
    return np.ones((1, states.shape[1]), np.bool_) if free is None else free.cpu().contiguous().numpy()


def sweep(
    couplings: Couplings, fields: Tensor, states: Tensor, free: Tensor | None, generator: torch.Generator
) -> Tensor:
    """Visit every free neuron once, in random order. Overwrites `fields`."""
    new = states.to("cpu", copy=True)
    weights, order = couplings.matrix.cpu().numpy(), sweep_order(states, generator)
    share_threads()
    _sweep(weights, fields.cpu().numpy(), new.numpy(), free_neurons(free, states), *order, couplings.tie)
    return new.to(states.device)


@numba.njit(nogil=True, cache=True, parallel=True)
def _sweep(
    weights: NDArray[np.float32],
    fields: NDArray[np.float32],
    states: NDArray[np.int8],
    free: NDArray[np.bool_],
    order: NDArray[np.int64],
    starts: NDArray[np.int64],
    tie: float,
) -> None:
    for cue in numba.prange(len(states)):
        h, s, may_change = fields[cue], states[cue], free[np.int64(cue) % len(free)]
        for i in order[starts[cue] : starts[cue] + len(s)]:
            new = 2 * (h[i] + tie * s[i] > tie / 2) - 1
            if new != s[i] and may_change[i]:
                # The fields are kept up to date, so a neuron that stays costs nothing.
                change, row = np.float32(new - s[i]), weights[i]
                for j in range(len(h)):
                    h[j] += change * row[j]
                s[i] = new
