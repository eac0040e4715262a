"""A lower bound on ln Z that is certain, which we call its floor.

Z is a sum of positive terms, so any part of the sum is less than Z. Annealing can miss the narrow peaks that
an overfitted machine has at its training rows, but a sum that starts from those rows cannot.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import BINARY, is_discrete
from attractor_models.run import Run
from attractor_models.search.fingerprints import first_equal

_NEGLIGIBLE = 25  # States so many nats under the likeliest are left out. A million of them would add 1e-5.
# How many of the likeliest states are followed downhill: fewer where they are long.
_LEAST_STARTS, _MOST_STARTS, _START_VALUES = 16, 1000, 1 << 17
_DESCENT_STEPS, _MEAN_FIELD_STEPS, _ROUNDS = 3, 10, 10
_NEAR = 5  # The sum over known states is worth growing if it is within this many nats of the estimate.


def log_z_floor(
    machine: Machine, sets: Sequence[Tensor], run: Run, *, draws: int = 0, estimate: float = -math.inf
) -> float:
    """The greatest of three floors, from sets of (B, V) visible states, which may repeat.

    The first sums over those states and the ones downhill from them, if the visible units are discrete. The
    second sums over the hidden states on the way, each with the whole visible layer in closed form. The third
    is the mean-field bound, which is the closest where the weights are small.

    If the first comes near an `estimate` of ln Z, a few peaks hold much of the mass. The sum then grows
    by rounds of so many `draws` from around those peaks.
    """
    states, scores = _likeliest(machine, sets, run)
    count = min(max(_START_VALUES // max(machine.weights.shape), _LEAST_STARTS), _MOST_STARTS, len(states))
    starts = _distinct(states[scores.topk(count).indices])
    visible, hidden = _downhill(machine, starts)
    floors = [
        float((-machine.transposed().free_energy(_distinct(hidden))).logsumexp(0)),
        _mean_field(machine, starts[: count // 8 + 1]),
    ]
    if is_discrete(machine.visible):
        states, scores = _joined(machine, states, scores, visible)
        if draws and scores.logsumexp(0) > estimate - _NEAR:
            scores = _grown(machine, states, scores, draws, run.generator())
        floors.append(float(scores.logsumexp(0)))
    return max(floors)


def _likeliest(machine: Machine, sets: Sequence[Tensor], run: Run) -> tuple[Tensor, Tensor]:
    """The states that matter to a sum, and their -F(v). Each chunk gives at least its best few."""
    chunks = [chunk for states in sets for chunk in states.split(tuning.BLOCK_ROWS)]
    states, scores = [], []
    for index, chunk in enumerate(chunks):
        run.progress(index / len(chunks), "Summing over the known states")
        if machine.visible is not BINARY:  # A row whose gap was filled with a mean is not a state.
            chunk = machine.visible.nearest(chunk)
        found = -machine.free_energy(chunk)
        best = found.topk(min(_LEAST_STARTS, len(found))).values
        is_kept = found >= torch.minimum(best[0] - _NEGLIGIBLE, best[-1])
        states.append(chunk[is_kept])
        scores.append(found[is_kept])
    return torch.cat(states), torch.cat(scores)


def _joined(machine: Machine, states: Tensor, scores: Tensor, more: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct states among both sets, and their -F(v)."""
    states, scores = torch.cat([states, more]), torch.cat([scores, -machine.free_energy(more)])
    places = _distinct_places(states)
    return states[places], scores[places]


def _grown(
    machine: Machine, states: Tensor, scores: Tensor, draws: int, generator: torch.Generator
) -> Tensor:
    """The -F(v) of these states, and of those that Gibbs steps reach from the likeliest of them."""
    for _ in range(_ROUNDS):
        # Drawing by the square root of the probability reaches the lesser peaks too.
        picks = (scores / 2).softmax(0).multinomial(draws, replacement=True, generator=generator)
        reached = machine.gibbs(machine.hidden_fields(states[picks]), 1, generator)[0]
        states, scores = _joined(machine, states, scores, reached)
    return scores


def _downhill(machine: Machine, visible: Tensor) -> tuple[Tensor, Tensor]:
    """The visible and the hidden states that are met as each layer in turn takes its likeliest state."""
    visibles, hiddens = [], []
    for _ in range(_DESCENT_STEPS):
        hiddens.append(_distinct(machine.hidden.mode(machine.hidden_fields(visible))))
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


def _distinct_places(states: Tensor) -> Tensor:
    first = first_equal((states.float() + 0.0).cpu().numpy())  # Adding zero turns -0.0 into 0.0.
    places: Tensor = torch.from_numpy(first).unique().to(states.device)
    return places


def _distinct(states: Tensor) -> Tensor:
    return states[_distinct_places(states)]
