"""Tiny RBMs, and their distributions by brute force over both layers."""

import itertools

import torch

from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import BINARY


def tiny_machine(visible, hidden, seed=0, scale=1.0, units=BINARY, device="cpu"):
    generator = torch.Generator().manual_seed(seed)
    shapes = (visible, hidden), (visible,), (hidden,)
    return Machine(*(scale * torch.randn(shape, generator=generator).to(device) for shape in shapes), units)


def all_states(count):
    return torch.tensor(list(itertools.product([0.0, 1.0], repeat=count)), dtype=torch.float64)


def log_weights(weights, a, b):
    """ln of unnormalised p(v), for each of all_states(V)."""
    v, h = all_states(len(a)), all_states(len(b))
    return (v @ weights @ h.T + (v @ a)[:, None] + h @ b).logsumexp(1)


def parameters(machine):
    return [part.cpu().double() for part in (machine.weights, machine.visible_bias, machine.hidden_bias)]


def log_z(machine):
    return float(log_weights(*parameters(machine)).logsumexp(0))


def probabilities(machine):
    return log_weights(*parameters(machine)).softmax(0)


def places(rows):
    return (rows.cpu().long() << torch.arange(rows.shape[1] - 1, -1, -1)).sum(1)


def distance(samples, machine):
    """Total variation between the samples' frequencies and the machine's distribution."""
    truth = probabilities(machine)
    return float((places(samples).bincount(minlength=len(truth)) / len(samples) - truth).abs().sum() / 2)


def machine_with_a_hidden_well():
    """Fair coins, but for one narrow well that holds nearly all the mass. It is at the first of the rows."""
    rows = torch.rand(100, 60, generator=torch.Generator().manual_seed(0)).round()
    weights = 8 * (2 * rows[:1].T - 1)
    return Machine(weights, torch.zeros(60), 50 - rows[0] @ weights), rows
