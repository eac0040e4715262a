"""Evaluates a kernel between two sets of points, in tiles that fit the processor's cache."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import product, whole_product
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.classifiers.svm import loops
from attractor_models.classifiers.svm.kernels import Kernel
from attractor_models.classifiers.svm.loops import Array, Floats, Indices
from attractor_models.classifiers.svm.points import Points

# numba needs typed arrays, so empty ones stand for arguments that are left out.
_NO_SUMS = np.empty(0)
_NOWHERE = np.empty((0, 0), np.float32), np.empty(0, np.int64), 0


def is_gaussian(kernel: Kernel, points: Points) -> bool:
    """Whether `loops.gaussian` applies, which turns dot products into float32 RBF values in one pass."""
    return kernel.type == "rbf" and kernel.weight == 1 and points.dtype != torch.float64


def is_sparse_gaussian(kernel: Kernel, points: Points) -> bool:
    """Whether `loops.gaussian_of_codes` applies, which also computes the products, from sparse int8 rows."""
    return is_gaussian(kernel, points) and points.are_sparse


def compute(
    kernel: Kernel,
    left: Points,
    right: Points,
    keep: tuple[Array, Indices, int] | None,
    weights: Floats = _NO_SUMS,
    total: Floats = _NO_SUMS,
) -> None:
    """Compute K(left, right) on one CPU thread, and store it, sum it, or both.

    If `keep` is (table, slots, start), row i is stored in table[slots[i], start:]. If there are weights,
    total += weights @ K.
    """
    keep = keep or _NOWHERE
    gamma = kernel.gamma * left.step**2
    if is_sparse_gaussian(kernel, left):
        sources, targets = ((side.values.numpy(), side.squares.numpy()) for side in (left, right))
        loops.gaussian_of_codes(sources, targets, gamma, keep, weights, total)
        return
    table, is_kept = keep[0], len(keep[1]) > 0
    for rows, columns in _tiles(len(left), len(right)):
        some, others = left.run(rows), right.run(columns)
        slots, start = (keep[1][rows], keep[2] + columns.start) if is_kept else (np.arange(len(some)), 0)
        if not len(table):  # The first tile is the largest.
            table = left.host_array(len(some), len(others))
        if is_gaussian(kernel, left):
            parts = _products(some, others).numpy(), some.squares.numpy(), others.squares.numpy()
            loops.gaussian(*parts, gamma, table, slots, start)
        else:
            table[slots, start : start + len(others)] = between(kernel, some, others).numpy()
        if len(weights):
            loops.add_rows(table, slots, weights[rows], start, total[columns])


def between(kernel: Kernel, left: Points, right: Points) -> Tensor:
    """K(left, right) in one piece, on any device. The points may have a leading dimension of problems."""
    products = _products(left, right)[..., : left.squares.shape[-1], : right.squares.shape[-1]]
    unit = left.step**2

    def dots() -> Tensor:
        return torch.add(right.shifts.unsqueeze(-2), products, alpha=unit).add_(left.shifts.unsqueeze(-1))

    def distances() -> Tensor:
        whole = torch.sub(right.squares.unsqueeze(-2), products, alpha=2).add_(left.squares.unsqueeze(-1))
        return whole if unit == 1 and whole.is_floating_point() else whole.to(left.dtype).mul_(unit)

    return kernel(dots, distances)


def _tiles(rows: int, columns: int) -> Iterator[tuple[slice, slice]]:
    """Tiles small enough to stay in the cache, and large enough that threads seldom wait for the GIL."""
    area = tuning.CACHED_VALUES
    most = max(tuning.SVM_TILE_ROWS, area // 4 // max(columns, 1))
    bands = math.ceil(rows / most) or 1  # Bands of equal height avoid a thin last one, which would be slow.
    height = tuning.SVM_ROW_MULTIPLE * (math.ceil(rows / bands / tuning.SVM_ROW_MULTIPLE) or 1)
    width = 1 << (area // max(height, 2 * tuning.SVM_ROW_MULTIPLE)).bit_length() - 1
    return ((band, part) for part in slices(columns, width) for band in slices(rows, height))


def _products(left: Points, right: Points) -> Tensor:
    return (whole_product if left.values.dtype == torch.int8 else product)(left.values, right.values)


def add_linear_rows(sources: Points, weights: Floats, targets: Points, total: Floats) -> None:
    """total += weights @ K(sources, targets) for the linear kernel.

    The weighted sources are first summed into one vector, so no kernel value has to be computed.
    """
    values, mass = targets.values.numpy(), weights.sum()
    normal = np.zeros(values.shape[1])
    loops.add_rows(sources.values.numpy(), np.arange(len(sources)), weights, 0, normal)
    total += (normal * targets.pull).sum() + mass * np.square(targets.pull / targets.step).sum()
    normal = normal * targets.step**2 + mass * targets.pull
    parts = shares(len(targets), max(1, tuning.VALUES_A_THREAD // len(normal)))
    parallel_map(lambda part: loops.add_dots(values[part], normal, total[part]), parts)
