"""An asynchronous sweep of a Hopfield network: each cue's neurons are updated one at a time."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import parallel_map, shares
from attractor_models.accel.twins import triton_twin

Spins = NDArray[np.int8]
Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]


class Visits(NamedTuple):
    """The update order. All cues share one cyclic order of the neurons, and each starts at its own point."""

    order: Tensor  # (N,)
    starts: Tensor  # (C,)
    free: Tensor  # (C, N) bool: the neurons that may change

    @classmethod
    def drawn(cls, states: Tensor, free: Tensor | None, generator: torch.Generator) -> Self:
        count, neurons = states.shape
        order = torch.randperm(neurons, generator=generator, device=states.device)
        starts = torch.randint(neurons, (count,), generator=generator, device=states.device)
        free = states.new_ones((), dtype=torch.bool) if free is None else free
        return cls(order, starts, free.expand(count, neurons).contiguous())

    def of(self, cues: slice) -> Self:
        return self._replace(starts=self.starts[cues], free=self.free[cues])

    def neurons(self, turn: int) -> Tensor:
        """(C, 1): the neuron that each cue visits at this turn."""
        return self.order[(self.starts + turn) % len(self.order), None]

    def on_threads(
        self,
        visit: Callable[[NDArray[Any], Spins, Mask, Indices, Indices], None],
        sums: Tensor,
        states: Tensor,
    ) -> Tensor:
        """Run a compiled sweep on the cues in parallel, and return the new states.

        `visit` gets a share of the cues: their running `sums` and states, which it changes in place, their
        `free` masks, the order repeated twice so that it need not wrap around, and their starts.
        """
        new, order = states.clone(), self.order.repeat(2).numpy()
        running, spins, free, starts = (each.numpy() for each in (sums, new, self.free, self.starts))
        parallel_map(
            lambda c: visit(running[c], spins[c], free[c], order, starts[c]),
            shares(len(states), tuning.CUES_A_THREAD),
        )
        return new


def sweep(weights: Tensor, tie: float, fields: Tensor, states: Tensor, visits: Visits) -> Tensor:
    """The (C, N) int8 states after each free neuron has taken the sign of its field.

    A field within `tie` of zero leaves a neuron as it is, and sets an unknown one (0) to -1. `fields` may be
    overwritten.
    """
    twin = triton_twin(__name__, weights)
    fits = twin and len(weights) <= max(twin.WARPS) and weights.dtype == fields.dtype == torch.float32
    form = twin.in_triton if fits else in_numba if weights.is_cpu else in_torch
    return form(weights, tie, fields, states, visits)


def in_numba(weights: Tensor, tie: float, fields: Tensor, states: Tensor, visits: Visits) -> Tensor:
    return visits.on_threads(partial(_sweep, weights.numpy(), tie), fields, states)


def in_torch(weights: Tensor, tie: float, fields: Tensor, states: Tensor, visits: Visits) -> Tensor:
    spins = states.to(fields.dtype)
    for turn in range(len(weights)):
        i = visits.neurons(turn)
        old = spins.gather(1, i)
        new = 2 * (fields.gather(1, i) + tie * old > tie / 2) - 1
        change = (new - old) * visits.free.gather(1, i)
        fields.addcmul_(weights.index_select(0, i[:, 0]), change)
        spins.scatter_(1, i, old + change)
    return spins.to(torch.int8)


@loop()
def _sweep(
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
