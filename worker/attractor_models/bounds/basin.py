"""Certified radii: any r flips of a stored pattern, however chosen, are repaired in one step.

A tie counts as a failure, so the radius is -1 for a pattern that is not a strict fixed point.
"""

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import whole_product
from attractor_models.accel.threads import slices
from attractor_models.memories.dense import Dense
from attractor_models.memories.hopfield import Hopfield
from attractor_models.protocols import ModelError
from attractor_models.run import Run

_WEAKEST = 8  # This many neurons with the smallest margins give a first upper limit on the radius.
_SAFETY = 1e-9  # Keeps rounding errors from certifying a radius at which there is a tie.


def certified_radii(memory: Hopfield | Dense, chosen: Tensor, run: Run) -> Tensor:
    """The radius of each of the `chosen` stored patterns, at zero temperature."""
    if isinstance(memory, Dense) and memory.energy not in ("polynomial", "exponential"):
        raise ModelError("Radii are certified for the energies `polynomial` and `exponential`, and no other.")
    size = 1 if isinstance(memory, Hopfield) else max(1, tuning.RECALL_VALUES // len(memory.patterns))
    radii = []
    for rows in slices(len(chosen), size):
        run.progress(rows.start / len(chosen), "Certifying")
        part = chosen[rows]
        if isinstance(memory, Hopfield):
            network = memory.couplings
            radii.append(torch.tensor([linear_radius(part[0], network.matrix, network.bias, network.tie)]))
        elif memory.energy == "exponential":
            radii.append(exponential_radius(part, memory.patterns, memory.beta))
        else:
            radii.append(polynomial_radius(part, memory.patterns, memory.degree))
    return torch.cat(radii)


def linear_radius(pattern: Tensor, weights: Tensor, bias: Tensor | None, tie: float) -> int:
    """The largest r with 2 S_i(r) < g_i at every neuron i.

    g_i = x_i (Wx + b)_i is the margin, and S_i(r) the sum of the r largest positive x_i W_ij x_j.
    """
    x = pattern.to(weights.dtype)
    margins = x * (weights @ x + (0 if bias is None else bias)) - tie
    if margins.min() <= 0:
        return -1

    def radius(neurons: Tensor, limit: int) -> int:
        support = (weights[neurons] * x).mul_(x[neurons, None]).relu_()
        losses = 2 * support.topk(limit).values.cumsum(1)
        return int((losses < margins[neurons, None]).sum(1).min())

    order = margins.argsort()
    return radius(order, radius(order[:_WEAKEST], len(x)))


def exponential_radius(chosen: Tensor, patterns: Tensor, beta: float) -> Tensor:
    """The largest r for which the sum of exp(-2 beta (d - 1 - 2r)) over the other patterns is below 1.

    d is each one's Hamming distance from the chosen pattern. An exact copy only helps, so it is left out.
    """
    neurons = patterns.shape[1]
    distances = (neurons - whole_product(chosen, patterns)).double() / 2
    rivals = (-2 * beta * (distances - 1)).masked_fill_(distances == 0, -torch.inf).logsumexp(1)
    return (-rivals / (4 * beta) - _SAFETY).floor().clamp(-1, neurons).long()


def polynomial_radius(chosen: Tensor, patterns: Tensor, degree: int) -> Tensor:
    """The largest r for which G(N - 1 - 2r) exceeds the sum of G(|x.y| + 1 + 2r) over the other patterns y.

    G(m) = (m + 1)^n - (m - 1)^n is what a pattern with overlap m adds to a neuron's field. Its size grows
    with |m|, so r can be found by bisection.
    """
    neurons = patterns.shape[1]
    overlaps = whole_product(chosen, patterns)
    others = overlaps < neurons

    def vote(m: Tensor) -> Tensor:
        return ((m + 1) / neurons) ** degree - ((m - 1) / neurons) ** degree

    low = overlaps.new_full((len(chosen),), -1, dtype=torch.long)
    high = torch.full_like(low, neurons // 2)
    while (high - low).max() > 1:
        r = ((low + high + 1) // 2).double()
        against = (vote((overlaps.abs() + 1 + 2 * r[:, None]).clamp_(max=neurons - 1)) * others).sum(1)
        safe = (vote(neurons - 1 - 2 * r) > against * (1 + _SAFETY)) & (r < high)
        low, high = torch.where(safe, r.long(), low), torch.where(safe, high, r.long())
    return low
