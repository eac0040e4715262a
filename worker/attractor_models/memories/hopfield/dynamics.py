"""One step of a network: every neuron at once, or one at a time.

A neuron takes the sign of its field. On a tie it keeps its value, and an unknown one (0) goes to the
background (-1). At a temperature T it is +1 with probability 1 / (1 + exp(-2h/T)) (Glauber).
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import parallel_map, shares

Spins = NDArray[np.int8]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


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


def in_random_order(
    visit: Callable[[NDArray[Any], Spins, Mask, Indices, Indices], None],
    running: Tensor,
    states: Tensor,
    free: Tensor | None,
    generator: torch.Generator,
) -> Tensor:
    """The states after a compiled loop has visited every free neuron once, on the CPU.

    `visit` is given some cues' `running` sums, states and masks, a random order of the neurons written out
    twice, and for each cue a random place to begin in it. It changes the first two.
    """
    count, neurons = states.shape
    order = torch.randperm(neurons, generator=generator, device=states.device).repeat(2).cpu().numpy()
    starts = torch.randint(neurons, (count,), generator=generator, device=states.device).cpu().numpy()
    new, sums = states.to("cpu", copy=True), running.cpu().numpy()
    masks = np.full(states.shape, True if free is None else free.cpu().numpy())
    parallel_map(
        lambda c: visit(sums[c], new.numpy()[c], masks[c], order, starts[c]),
        shares(count, tuning.CUES_A_THREAD),
    )
    return new.to(states.device)


@loop()
def sweep(
    weights: NDArray[np.float32],
    tie: float,
    fields: NDArray[np.float32],
    states: Spins,
    free: Mask,
    order: Indices,
    starts: Indices,
) -> None:
    """The fields are updated at each flip, so a neuron that stays costs nothing."""
    for cue in range(len(states)):
        h, s = fields[cue], states[cue]
        for i in order[starts[cue] : starts[cue] + len(s)]:
            new = 2 * (h[i] + tie * s[i] > tie / 2) - 1
            if new != s[i] and free[cue, i]:
                change, row = np.float32(new - s[i]), weights[i]
                for j in range(len(h)):
                    h[j] += change * row[j]
                s[i] = new
