"""The learning rules that are a formula. Each takes (P, N) int8 patterns X of -1 and +1."""

import math

import torch
from torch import Tensor

from attractor_worker.models.hopfield.couplings import Couplings
from attractor_worker.models.products import product
from attractor_worker.models.protocols import Report
from attractor_worker.models.run import Run

_LARGEST = 1e15  # Of a weight: far above any temperature, and far below where float32 ends.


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


def storkey(patterns: Tensor, run: Run) -> tuple[Couplings, Report]:
    """For each pattern in turn, W <- (1 + 2/N) W + (xx' - xh' - hx') / N with h = Wx (Storkey 1997).

    In directions that few patterns take, W grows like exp(2P/N). It is held times `scale`, to stay finite.
    """
    (count, n), scale = patterns.shape, 1.0
    weights = torch.zeros(n, n, dtype=torch.float64, device=patterns.device)
    for index, pattern in enumerate(patterns):
        run.progress(index / count, "Storing")
        x = pattern.double()
        u = scale * x / 2 - weights @ x  # xu' + ux' = xx' - xh' - hx'
        weights.addmm_(torch.stack([x, u], 1), torch.stack([u, x]), beta=1 + 2 / n, alpha=1 / n)
        weights.fill_diagonal_(0)
        if (index % 32 == 31 or index == count - 1) and (largest := float(weights.abs().max())) > _LARGEST:
            weights *= _LARGEST / largest
            scale *= _LARGEST / largest
    report = Report()
    if scale < 1:
        report.notes.append(
            "Storkey's weights grew without bound on so many similar patterns. They were scaled down, which "
            "changes the energies but no neuron's sign."
        )
    return Couplings(weights=((weights + weights.T) / 2).float()), report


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
