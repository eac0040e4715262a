"""The learning rules that are a formula. Each takes (P, N) int8 patterns X of -1 and +1."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.products import product
from attractor_models.accel.threads import slices
from attractor_models.memories.hopfield.couplings import Couplings, symmetric
from attractor_models.protocols import Report
from attractor_models.run import Run

_LARGEST = 1e15  # of a weight: far above any temperature, and far below where float32 ends


def hebb(patterns: Tensor) -> Couplings:
    """W = X'X / N (Hopfield 1982)."""
    return Couplings(factors=patterns, unit=1 / patterns.shape[1], tie=0.5)


def clipped(patterns: Tensor, run: Run) -> Couplings:
    """W = sign(X'X). A coin settles each zero: a fixed choice would pull all neurons the same way."""
    sums = hebb(patterns).matrix
    coins = torch.rand(sums.shape, generator=run.generator(), device=sums.device).sub_(0.5)
    upper = sums.add_(coins).ge_(0).to(torch.int8).mul_(2).sub_(1).triu_(1)
    return of_signs(symmetric(upper), len(patterns))


def of_signs(weights: Tensor, count: int) -> Couplings:
    """Clipped weights, on the scale that gives each of `count` random patterns a field near 1."""
    return Couplings(weights=weights, unit=math.sqrt(math.pi * count / 2) / len(weights), tie=0.5)


def storkey(patterns: Tensor, run: Run, start: Tensor | None = None) -> tuple[Couplings, Report]:
    """For each pattern in turn, W <- (1 + 2/N) W + (xu' + ux') / N, where u = x/2 - Wx (Storkey 1997).

    In directions that few patterns take, W grows like exp(2P/N). It is held times `scale`, to stay finite.
    It begins at zero, or at the weights `start` that earlier patterns left.
    """
    (count, n), scale = patterns.shape, 1.0
    dtype = torch.float32 if count <= n else torch.float64  # rounding errors grow as W does
    weights = patterns.new_zeros(n, n, dtype=dtype) if start is None else start.to(dtype)
    for block in slices(count, min(tuning.STORKEY_PATTERNS, n)):
        run.progress(block.start / count, "Storing")
        x = patterns[block].to(dtype)
        u = _increments(patterns[block], product(x, weights).double(), scale).to(x)
        change = product(torch.cat([x.T, u.T], 1), torch.cat([u.T, x.T], 1))
        weights = change.add_(weights, alpha=(1 + 2 / n) ** len(x)).fill_diagonal_(0)
        if (largest := float(torch.stack(weights.aminmax()).abs().max())) > _LARGEST:
            weights *= _LARGEST / largest
            scale *= _LARGEST / largest
    report = Report()
    if scale < 1:
        report.notes.append(
            "Storkey's weights grew without bound on so many similar patterns. They were scaled down, which "
            "changes the energies but no neuron's sign."
        )
    return Couplings(weights=symmetric(weights).div_(2).float()), report


def _increments(patterns: Tensor, h: Tensor, scale: float) -> Tensor:
    """Each pattern's u / N, as grown by the end of the block. The rule is applied to the fields h = Wx."""
    if patterns.is_cpu:
        return torch.from_numpy(_in_turn(patterns.numpy(), h.numpy(), scale))
    (count, n), x, u = patterns.shape, patterns.double(), torch.empty_like(h)
    growth = 1 + 2 / n
    for k in range(count):
        own, later = (scale * x[k] / 2 - h[k]) / n, x[k + 1 :]
        change = torch.outer(later @ own, x[k]) + torch.outer(later @ x[k], own) - 2 * x[k] * own * later
        h[k + 1 :].mul_(growth).add_(change)
        u[k] = own * growth ** (count - 1 - k)
    return u


@loop(fastmath=True)
def _in_turn(x: NDArray[np.int8], h: NDArray[np.float64], scale: float) -> NDArray[np.float64]:
    count, n = x.shape
    u, growth = np.empty_like(h), 1 + 2 / n
    for k in range(count):
        for i in range(n):
            u[k, i] = (scale * x[k, i] / 2 - h[k, i]) / n
        for later in range(k + 1, count):
            along_u = along_x = 0.0
            for i in range(n):
                along_u += x[later, i] * u[k, i]
                along_x += x[later, i] * x[k, i]
            for i in range(n):
                diagonal = 2 * x[k, i] * u[k, i] * x[later, i]
                h[later, i] = growth * h[later, i] + along_u * x[k, i] + along_x * u[k, i] - diagonal
        for i in range(n):
            u[k, i] *= growth ** (count - 1 - k)
    return u


def projection(patterns: Tensor) -> Couplings:
    """W = X'(XX')^+ X, the projector onto the patterns' span (Personnaz, Guyon and Dreyfus 1985).

    The diagonal is dropped, as under every rule: it would hold each wrong pixel of a cue in place.
    """
    factors = span(patterns)
    centre = torch.where(patterns.sum(0) > 0, 1, -1).to(factors)
    fields = factors.T @ (factors @ centre) - torch.linalg.vector_norm(factors, dim=0).square() * centre
    return Couplings(factors=factors.float(), centre=(centre.to(torch.int8), fields.float()))


def span(patterns: Tensor) -> Tensor:
    """Orthonormal float64 rows that span the patterns, as many as their rank."""
    count, neurons = patterns.shape
    if count > neurons:
        gram = sum(product(part, part).double() for part in patterns.T.float().split(1 << 16, 1))
        values, vectors = torch.linalg.eigh(gram)
        return vectors[:, _significant(values)].T.contiguous()  # type: ignore[no-any-return]
    gram = product(patterns.float(), patterns.float()).double()
    root, failed = torch.linalg.cholesky_ex(gram)
    if not failed and root.diagonal().min() > 1e-3:  # independent patterns need no eigenvectors
        return torch.linalg.solve_triangular(root, patterns.double(), upper=False).contiguous()  # type: ignore[no-any-return]
    values, vectors = torch.linalg.eigh(gram)
    significant = _significant(values)
    return (vectors[:, significant] / values[significant].sqrt()).T @ patterns.double()  # type: ignore[no-any-return]


def _significant(eigenvalues: Tensor) -> Tensor:
    return eigenvalues > eigenvalues[-1] * len(eigenvalues) * torch.finfo(torch.float64).eps
