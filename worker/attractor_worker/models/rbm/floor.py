"""A floor under ln Z that no chance can break.

Z is a sum of positive terms, so any part of the sum is less than Z. Annealing can miss the narrow wells that
an overfitted machine digs at its training rows, but a sum that starts from those rows cannot.
"""

import torch
from torch import Tensor

from attractor_worker.models.equal_rows import distinct, distinct_places
from attractor_worker.models.rbm.machine import Machine
from attractor_worker.models.rbm.units import BINARY

_NEGLIGIBLE = 30  # nats under the likeliest state: a billion such states add 1e-4 to the floor
_MOST_STARTS, _START_VALUES = 1000, 1 << 17  # how many of the likeliest states are followed downhill
_DESCENT_STEPS, _MEAN_FIELD_STEPS = 3, 10


def log_z_floor(machine: Machine, states: Tensor, scores: Tensor) -> float:
    """The greatest of three floors, from (B, V) visible states, which may repeat, and their (B,) -F(v).

    The first sums over those states and the ones downhill from them, if the visible units are binary. The
    second sums over the hidden states on the way, each with the whole visible layer in closed form. The third
    is the mean-field bound, which is the closest where the weights are small.
    """
    count = min(max(_START_VALUES // max(machine.weights.shape), 16), _MOST_STARTS, len(states))
    starts = distinct(states[scores.topk(count).indices])
    visible, hidden = _downhill(machine, starts)
    floors = [
        _log_sum(hidden, -machine.transposed().free_energy(hidden)),
        _mean_field(machine, starts[: count // 8 + 1]),
    ]
    if machine.visible is BINARY:
        weighty = scores >= scores.max() - _NEGLIGIBLE
        terms = torch.cat([scores[weighty], -machine.free_energy(visible)])
        floors.append(_log_sum(torch.cat([states[weighty], visible]), terms))
    return max(floors)


def _log_sum(states: Tensor, scores: Tensor) -> float:
    """ln of the sum of exp(score), with each distinct state counted once."""
    return float(scores[distinct_places(states)].logsumexp(0))


def _downhill(machine: Machine, visible: Tensor) -> tuple[Tensor, Tensor]:
    """The visible and the hidden states that are met as each layer in turn takes its likeliest state."""
    visibles, hiddens = [], []
    for _ in range(_DESCENT_STEPS):
        hiddens.append(distinct(machine.hidden.mode(machine.hidden_fields(visible))))
        visibles.append(visible := machine.visible.mode(machine.visible_fields(hiddens[-1])))
    return torch.cat(visibles), torch.cat(hiddens)


def _mean_field(machine: Machine, visible: Tensor) -> float:
    """For independent hidden units of any means m, ln Z >= b.m + entropy(m) + ln Z_visible(a + Wm)."""
    for _ in range(_MEAN_FIELD_STEPS):
        means = machine.encode(visible, sparse=False)
        visible = machine.decode(means)
    entropy = (torch.special.entr(means) + torch.special.entr(1 - means)).sum(1, dtype=torch.float64)
    rest = machine.visible.log_partition(machine.visible_fields(means, sparse=False))
    return float((means.double() @ machine.hidden_bias.double() + entropy + rest).max())
