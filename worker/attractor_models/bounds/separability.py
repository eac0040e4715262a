"""Whether each neuron's value, in every pattern, is the sign of some weighted sum of the other neurons.

Where it is not, no weights of any kind make all the patterns strict fixed points. By Gordan's theorem there
is then a witness: a weighted mean of patterns in which the neuron is on that equals, at all other neurons,
one of patterns in which it is off. A linear program finds the witness, or shows that there is none.
"""

from typing import NamedTuple

import numpy as np
import scipy
import torch
from torch import Tensor

from attractor_models.accel.products import product
from attractor_models.memories.hopfield.rules import span
from attractor_models.protocols import ModelError
from attractor_models.run import Run


class Witness(NamedTuple):
    """A proof that a neuron is not separable.

    Over these patterns x, the sum of weight * x[neuron] * x is zero at every other neuron.
    """

    neuron: int
    patterns: list[int]
    weights: list[float]


class Separability(NamedTuple):
    separable: int
    undecided: int  # Neurons that were not decided within the allowed number of linear programs.
    witnesses: list[Witness]


def separability(
    patterns: Tensor, run: Run, *, bias: bool = True, rounds: int = 300, programs: int | None = None
) -> Separability:
    """Decide each neuron, for (P, N) patterns of -1 and +1.

    A fast iteration finds weights for most neurons. Only the rest need a linear program, and at most
    `programs` of those are solved.
    """
    if _projection_has_margins(patterns):
        return Separability(patterns.shape[1], 0, [])
    x = patterns.double().cpu()
    inputs = torch.nn.functional.pad(x, (0, int(bias)), value=1.0)
    doubtful = _without_weights(x, inputs, rounds, run.part("weights", 0, 0.2)).tolist()
    tried, witnesses = doubtful[:programs], []
    for done, neuron in enumerate(tried):
        run.progress(0.2 + 0.8 * done / len(tried), "Solving linear programs")
        if found := _witness(inputs, neuron):
            witnesses.append(found)
    undecided = len(doubtful) - len(tried)
    return Separability(x.shape[1] - undecided - len(witnesses), undecided, witnesses)


def _projection_has_margins(patterns: Tensor) -> bool:
    """Whether the projection rule makes every pattern a strict fixed point.

    Its margin at neuron i is 1 - W_ii. W_ii is at most P over the least eigenvalue of XX', so a Cholesky
    factorisation often settles the question without computing W.
    """
    count, neurons = patterns.shape
    if count < neurons:
        gram = product(patterns.float(), patterns.float()).double()
        if not torch.linalg.cholesky_ex(gram.fill_diagonal_(neurons - count - 1)).info:
            return True
    return bool(torch.linalg.vector_norm(span(patterns), dim=0).max() < 1 - 1e-6)


def _without_weights(x: Tensor, inputs: Tensor, rounds: int, run: Run) -> Tensor:
    """The neurons for which the Ho-Kashyap procedure, with momentum, finds no weights within `rounds`.

    It alternates two projections: onto the fields that some weights can give, and onto the fields that have a
    margin of at least 1.
    """
    values, vectors = torch.linalg.eigh(inputs @ inputs.T if len(x) <= inputs.shape[1] else inputs.T @ inputs)
    kept = values > values[-1] * 1e-12
    lengths, vectors = values[kept].sqrt(), vectors[:, kept]
    left = vectors if len(x) <= inputs.shape[1] else inputs @ vectors / lengths
    right = x.T @ left / lengths
    # A neuron may not use its own value. If it is linearly independent of the others, leaving it out removes
    # one direction from the fields that its weights can give.
    alone = right.square().sum(1) > 1 - 1e-7
    lost = (torch.nn.functional.normalize(right / lengths) * alone[:, None]).T

    neurons = torch.arange(x.shape[1])
    fields = before = torch.zeros_like(x)
    for done in range(rounds):
        run.progress(done / rounds, "Looking for weights")
        ahead = fields.lerp(before, -done / (done + 3))
        parts = left.T @ ahead.mul_(x).clamp_(min=1).mul_(x)
        before, fields = fields, left @ (parts - lost * (lost * parts).sum(0))
        open_ = torch.mul(x, fields, out=ahead).amin(0) < 1e-4
        if not open_.all():
            neurons, x, fields, before, lost = (
                each[..., open_] for each in (neurons, x, fields, before, lost)
            )
        # The remaining neurons' fields have converged.
        if not len(neurons) or torch.dist(fields, before) < 1e-6:
            break
    return neurons


def _witness(inputs: Tensor, neuron: int) -> Witness | None:
    x = inputs.numpy()
    others = np.delete(x, neuron, 1)
    if not others.size:
        return Witness(neuron, [0], [1.0])
    # Flip each column to be mostly +1, and subtract the column with the most +1s from the others. This gives
    # an equivalent system that is sparse.
    others = others * np.where(others.sum(0) < 0, -1, 1)
    fullest = others[:, [others.sum(0).argmax()]]
    equations = np.unique(np.hstack([fullest, (others - fullest) / 2]).T, axis=0) * x[:, neuron]
    # Maximise the witness's total weight, up to 1. Requiring exactly 1 would make the solver prove that a
    # system is infeasible, at which it fails on real images.
    ones, zeros = np.ones(len(x)), np.zeros(len(equations))
    found = scipy.optimize.linprog(
        -ones, A_ub=ones[None], b_ub=[1], A_eq=scipy.sparse.csr_array(equations), b_eq=zeros
    )
    if found.status != 0:
        raise ModelError(f"The linear program for neuron {neuron} failed ({found.message}). Try fewer rows.")
    if -found.fun < 0.5:
        return None
    used = np.flatnonzero(found.x > 1e-10)
    return Witness(neuron, used.tolist(), found.x[used].tolist())
