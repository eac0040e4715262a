"""The two routes by which chains are annealed, and what their importance weights say.

From one broad base, chains find their own way, which is best where they can pass between the modes. From a
base with a component at each mode, they need not pass, which is the only way where they cannot.
"""

import math

import torch
from torch import Tensor

from attractor_models.encoders.rbm.bridge import Bridge

_TRUSTED = 0.6  # The part of a bridge's shares that follows a pilot run, which may itself be wrong.
_PRECISE = 0.1  # nats
_ROUNDING = 0.02  # nats


def modes_do_better(bridge: Bridge, from_modes: Tensor, from_broad: Tensor) -> bool:
    """Whether to use the route from the modes, whose bridge this is, given both routes' log weights.

    Annealing errs by missing mass, so a route that finds clearly more wins. Otherwise the more precise does.
    """
    lead = log_mean_weight(from_modes) - log_mean_weight(from_broad)
    own = standard_error(from_modes, members_of(bridge, len(from_modes)))
    other = standard_error(from_broad, torch.ones_like(from_broad)[None])
    doubt = 2 * math.hypot(own, other) + _ROUNDING
    return lead > doubt or (lead > -doubt and own < max(other, _PRECISE))


def rebalanced(bridge: Bridge, log_weights: Tensor, chains: int) -> Bridge:
    """A bridge that starts more of the chains in the modes where a pilot run found more probability."""
    if bridge.shares is None:
        return bridge
    return bridge.sharing(torch.lerp(bridge.shares, masses_of(bridge, log_weights), _TRUSTED), chains)


def masses_of(bridge: Bridge, log_weights: Tensor) -> Tensor:
    """(K,) the share of the machine's mass that the chains from each component found."""
    return members_of(bridge, len(log_weights)) @ log_weights.softmax(0)


def resampled(
    bridge: Bridge, ends: Tensor, log_weights: Tensor, count: int, generator: torch.Generator
) -> Tensor:
    """So many of the chains' (C, V) ends, drawn by weight with as few copies as can be, in a random order.

    In a large machine most of the weights' spread is noise from fast units, and would leave copies of a few
    chains. The weights are then evened out among the ends that are nearest to one component of the bridge,
    whose total stays as it is.
    """
    nearest = bridge.at(ends).affinities.argmax(1)
    members = nearest.eq(nearest.unique()[:, None]).double()
    masses, within = members @ log_weights.softmax(0), members.log()
    options = [masses @ (power * log_weights + within).softmax(1) for power in (1, 0.5, 0.25, 0)]
    weights = options[int((torch.stack(options).square().sum(1) > 2 * options[-1].square().sum()).sum())]
    offset = weights.new_empty(1).uniform_(generator=generator)
    points = (torch.randperm(count, generator=generator, device=weights.device) + offset) / count
    return ends[torch.searchsorted(weights.cumsum(0), points).clamp_(max=len(weights) - 1)]


def members_of(bridge: Bridge, chains: int) -> Tensor:
    """(K, C): 1 where a chain starts from a component."""
    origins = bridge.origins(chains)
    return origins.eq(origins.unique()[:, None]).double()


def log_mean_weight(log_weights: Tensor) -> float:
    return float(log_weights.logsumexp(0)) - math.log(len(log_weights))


def standard_error(log_weights: Tensor, members: Tensor) -> float:
    """The error of ln Z. A component's number of chains is fixed, so only the spread within it counts."""
    weights, counts = log_weights.softmax(0), members.sum(1)
    sums, squares = members @ weights, members @ weights.square()
    variances = torch.where(counts > 1, (counts * squares - sums.square()) / (counts - 1), squares)
    return float(variances.sum().clamp(min=0).sqrt())
