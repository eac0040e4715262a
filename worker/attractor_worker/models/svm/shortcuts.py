"""Weighted sums of kernel rows that never write a kernel value to memory."""

import numpy as np

from attractor_worker.models.svm import loops
from attractor_worker.models.svm.kernels import Kernel
from attractor_worker.models.svm.loops import STRIP, Array, Floats
from attractor_worker.models.svm.points import Points
from attractor_worker.models.threads import shares, spread


def add_plane(sources: Points, weights: Floats, targets: Points, total: Floats) -> None:
    """Under the linear kernel the sources sum to one normal vector."""
    values, mass = targets.values.numpy(), weights.sum()
    normal = np.zeros(values.shape[1])
    loops.add_rows(sources.values.numpy(), np.arange(len(sources)), weights, 0, normal)
    total += (normal * targets.pull).sum() + mass * np.square(targets.pull / targets.step).sum()
    normal = normal * targets.step**2 + mass * targets.pull
    parts = shares(len(targets), max(1, 1_000_000 // len(normal)))
    spread(lambda part: loops.add_dots(values[part], normal, total[part]), parts)


def add_narrow(
    kernel: Kernel, sources: Points, weights: Floats, strips: Array, parts: list[slice], total: Floats
) -> None:
    """For a single kernel, whose argument becomes one product of rows with two more columns.

    |v - w|^2 = (-2v, |v|^2, 1).(w, 1, |w|^2), and x.z = (step^2 v, shift(x), 1).(w, 1, shift(z)).
    """
    count, width, unit = len(sources), sources.values.shape[1], sources.step**2
    if kernel.type == "rbf":
        scale, own, factor, degree = -2.0, sources.squares, -kernel.gamma * unit, loops.EXP
    else:
        scale, own = unit, sources.shifts + kernel.coef0 / kernel.gamma
        factor, degree = kernel.gamma, kernel.degree if kernel.type == "poly" else loops.TANH
    left = np.zeros((count + -count % 4, strips.shape[1]), np.float32)
    left[:count, :width] = sources.values.numpy()[:count] * np.float32(scale)
    left[:count, width], left[:count, width + 1] = own.numpy(), 1
    padded = np.concatenate([weights * kernel.weight, np.zeros(-count % 4)])

    def add(part: slice) -> None:
        columns = strips[part.start // STRIP : -(-part.stop // STRIP)]
        loops.add_narrow(left, padded, columns, factor, degree, total[part])

    spread(add, parts)


def strips_of(kernel: Kernel, targets: Points) -> Array:
    """The targets as `add_narrow` takes them."""
    count, width = len(targets), targets.values.shape[1]
    right = np.zeros((count + -count % STRIP, width + 2 + -(width + 2) % 4), np.float32)
    right[:count, :width], right[:count, width] = targets.values.numpy()[:count], 1
    right[:count, width + 1] = (targets.squares if kernel.type == "rbf" else targets.shifts).numpy()
    return np.ascontiguousarray(right.reshape(-1, STRIP, right.shape[1]).transpose(0, 2, 1))
