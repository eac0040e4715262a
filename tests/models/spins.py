"""Small things that the tests of memories share."""

import itertools

import torch

from attractor_models.run import Cues, Run


def random_spins(count, neurons, seed=0):
    return torch.randint(2, (count, neurons), generator=torch.Generator().manual_seed(seed)) * 2.0 - 1


def all_states(neurons):
    return torch.tensor(list(itertools.product([-1.0, 1.0], repeat=neurons)))


def flipped(patterns, flips, seed=0):
    ranks = torch.rand(patterns.shape, generator=torch.Generator().manual_seed(seed)).argsort(1)
    return torch.where(ranks < flips, -patterns, patterns)


def top_half(patterns, generator=None):
    known = torch.arange(patterns.shape[1], device=patterns.device) < patterns.shape[1] // 2
    return Cues(patterns * known, known.expand(patterns.shape))


def erased(patterns, fraction, seed=0):
    known = torch.rand(patterns.shape, generator=torch.Generator().manual_seed(seed)) >= fraction
    return Cues(patterns * known, known)


def stored(memory, patterns, **run):
    memory.store(patterns, Run(device=patterns.device, **run))
    return memory


def digit_spins(mnist, count):
    return torch.from_numpy(mnist["x"][:count] > 127) * 2.0 - 1


def exact(memory, cues, patterns, clamp=True):
    states = memory.recall(cues, Run(device=patterns.device), clamp=clamp).states
    return int(((states - patterns).abs().amax(1) <= 1 / 255).sum())
