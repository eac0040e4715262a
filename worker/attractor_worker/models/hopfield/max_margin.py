"""The smallest symmetric weights and biases under which every neuron of every pattern has a margin of 1.

    minimise |W|^2 / 2 + |b|^2 / 2 + C/2 sum of max(0, 1 - x_i (Wx + b)_i)^2

This is one support vector machine a neuron, tied together by symmetry. C is large, and matters only where no
weights can hold every pattern. The dual is solved by accelerated projected gradients with restarts.
"""

import math

import torch
from torch import Tensor

from attractor_worker.models.hopfield.couplings import Couplings
from attractor_worker.models.products import product
from attractor_worker.models.protocols import Report
from attractor_worker.models.run import Run

C = 100.0
GAP = 1e-2  # the duality gap, as a share of the objective, at which to stop


def max_margin(patterns: Tensor, run: Run, epochs: int) -> tuple[Couplings, Report]:
    x = patterns.float()
    columns = x.T.contiguous()

    def network(alpha: Tensor) -> tuple[Tensor, Tensor]:
        """W = sym(A'X) without its diagonal and b = A'1, where A = alpha * X."""
        signed = (alpha * x).T.contiguous()
        half = product(signed, columns).mul_(0.5).fill_diagonal_(0)
        return half + half.T, signed.sum(1)

    rate = 1 / (_largest_eigenvalue(x) + 1 / C)
    alpha, ahead, momentum, gap = torch.zeros_like(x), torch.zeros_like(x), 1.0, 1.0
    for epoch in range(epochs):
        run.progress(epoch / epochs, "Widening the margins")
        weights, bias = network(ahead)
        shortfall = 1 - x * product(x, weights, bias)
        if epoch % 10 == 0:
            size = (weights.square().sum() + bias.square().sum()) / 2
            primal = size + C / 2 * shortfall.relu().square().sum()
            gap = float(1 - (ahead.sum() - size - ahead.square().sum() / (2 * C)) / primal)
            if gap < GAP:
                break
        new = (ahead + rate * (shortfall - ahead / C)).relu_()
        if ((ahead - new) * (new - alpha)).sum() > 0:
            momentum = 1.0
        following = (1 + math.sqrt(1 + 4 * momentum**2)) / 2
        alpha, ahead, momentum = new, new + (momentum - 1) / following * (new - alpha), following

    margin = float(1 - shortfall.max())
    notes = []
    if margin < 0.9:
        notes.append(
            f"The smallest margin is {margin:.2f}, where the rule aims for 1. "
            + ("No weights do much better." if gap < GAP else "Raise `model.epochs` to train for longer.")
        )
    return Couplings(weights=weights, bias=bias), Report(metrics={"margin": margin}, notes=notes)


def _largest_eigenvalue(x: Tensor) -> float:
    """Of XX' + 11', which bounds the dual's curvature."""
    padded = torch.nn.functional.pad(x, (0, 1), value=1.0)
    shorter = padded if len(x) <= x.shape[1] else padded.T
    return float(torch.linalg.eigvalsh(shorter @ shorter.T)[-1])
