"""The learning rules that are a formula. Each takes (P, N) int8 patterns X of -1 and +1."""

import math

import torch
from torch import Tensor

from attractor_worker.models.hopfield.couplings import Couplings
from attractor_worker.models.products import product
from attractor_worker.models.run import Run


def hebb(patterns: Tensor) -> Couplings:
    """W = X'X / N (Hopfield 1982)."""
    return Couplings(factors=patterns, unit=1 / patterns.shape[1], tie=0.5)


def clipped(patterns: Tensor, run: Run) -> Couplings:
    """W = sign(X'X). A coin settles each zero: a fixed choice would pull all neurons the same way."""
    sums = hebb(patterns).matrix
    coins = torch.rand(sums.shape, generator=run.generator(), device=sums.device) - 0.5
    upper = torch.where(sums + coins >= 0, 1.0, -1.0).triu_(1)
    return Couplings(weights=upper + upper.T, unit=clipped_unit(*patterns.shape), tie=0.5)


def clipped_unit(count: int, neurons: int) -> float:
    """The scale at which a random stored pattern has a field near 1, as under the other rules."""
    return math.sqrt(math.pi * count / 2) / neurons


def storkey(patterns: Tensor, run: Run) -> Couplings:
    """For each pattern in turn, W <- (1 + 2/N) W + (xx' - xh' - hx') / N with h = Wx (Storkey 1997)."""
    count, n = patterns.shape
    weights = torch.zeros(n, n, dtype=torch.float64, device=patterns.device)
    for index, pattern in enumerate(patterns):
        run.progress(index / count, "Storing")
        x = pattern.double()
        u = x / 2 - weights @ x  # xu' + ux' = xx' - xh' - hx'
        weights.addmm_(torch.stack([x, u], 1), torch.stack([u, x]), beta=1 + 2 / n, alpha=1 / n)
        weights.fill_diagonal_(0)
    return Couplings(weights=((weights + weights.T) / 2).float())


def projection(patterns: Tensor) -> Couplings:
    """W = X'(XX')^+ X, the projector onto the patterns' span (Personnaz, Guyon and Dreyfus 1985).

    The diagonal is dropped, as under every rule: it would hold each wrong pixel of a cue in place.
    """
    return Couplings(factors=span(patterns).float())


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
    kept = _significant(values)
    return (vectors[:, kept] / values[kept].sqrt()).T @ patterns.double()  # type: ignore[no-any-return]


def _significant(eigenvalues: Tensor) -> Tensor:
    return eigenvalues > eigenvalues[-1] * len(eigenvalues) * torch.finfo(torch.float64).eps
