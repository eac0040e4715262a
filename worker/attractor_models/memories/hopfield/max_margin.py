"""The smallest symmetric weights and biases under which every neuron of every pattern has a margin of 1.

    minimise |W|^2 / 2 + |b|^2 / 2 + C/2 sum of max(0, 1 - x_i (Wx + b)_i)^2

This is one support vector machine a neuron, tied together by symmetry. C is large, and matters only where no
weights can hold every pattern. The dual is solved by accelerated projected gradients with restarts.
"""

import torch
from torch import Tensor

from attractor_models.accel.products import product
from attractor_models.memories.hopfield.couplings import Couplings, symmetric
from attractor_models.protocols import Report
from attractor_models.run import Run

C = 100.0
GAP = 1e-2  # the duality gap, as a share of the objective, at which to stop


def max_margin(patterns: Tensor, run: Run, epochs: int) -> tuple[Couplings, Report]:
    """With A = alpha * X, the weights are (A'X + X'A) / 2 without its diagonal, and the biases are A'1."""
    x = patterns.float()
    gram = product(x, x) / 2 + 1 if 3 * len(x) < 2 * x.shape[1] else None

    def weights(signed: Tensor) -> Tensor:
        return symmetric(product(signed.T.contiguous().div_(2), x.T))

    def margins(alpha: Tensor) -> Tensor:
        signed = alpha * x
        if gram is None:
            return product(x, weights(signed), signed.sum(0)).mul_(x)
        # With few patterns, XW + b = (XX'/2 + 1) A + (XA') X / 2 less the diagonal's part is cheaper.
        fields = product(gram, signed.T).add_(product(product(x, signed), x.T), alpha=0.5)
        return fields.mul_(x).sub_(alpha.sum(0))

    rate = 1 / (_largest_eigenvalue(x) + 1 / C)
    alpha, ahead, momentum, gap = torch.zeros_like(x), torch.zeros_like(x), x.new_ones(()), 1.0
    for epoch in range(epochs):
        run.progress(epoch / epochs, "Widening the margins")
        found = margins(ahead)
        if epoch % 10 == 0 or epoch == epochs - 1:
            size = (ahead * found).sum() / 2  # of the weights and biases
            primal = size + C / 2 * (1 - found).relu().square().sum()
            gap = float(1 - (ahead.sum() - size - ahead.square().sum() / (2 * C)) / primal)
            if gap < GAP or epoch == epochs - 1:
                break
        # A step along the dual's gradient, 1 - margins - alpha / C.
        new = (ahead * (1 - rate / C)).sub_(found, alpha=rate).add_(rate).relu_()
        momentum = momentum.masked_fill(torch.vdot((ahead - new).flatten(), (new - alpha).flatten()) > 0, 1)
        following = (momentum.square() + 0.25).sqrt() + 0.5
        alpha, ahead, momentum = new, new.lerp(alpha, (1 - momentum) / following), following

    margin = float(found.min())
    report = Report(metrics={"margin": margin})
    short = f"The smallest margin is {margin:.2f}, where the rule aims for 1."
    if margin < 0.9 and gap < GAP:
        report.notes.append(f"{short} No weights do much better.")
    elif margin < 0.9:
        report.warnings.append(f"{short} Training stopped before it converged, so raise `model.epochs`.")
    return Couplings(weights=weights(ahead * x), bias=(ahead * x).sum(0)), report


def _largest_eigenvalue(x: Tensor) -> float:
    """Of XX' + 11', which bounds the dual's curvature."""
    padded = torch.nn.functional.pad(x, (0, 1), value=1.0)
    shorter = padded if len(x) <= x.shape[1] else padded.T
    return float(torch.linalg.eigvalsh(shorter @ shorter.T)[-1])
