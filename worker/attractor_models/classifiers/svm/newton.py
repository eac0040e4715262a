"""Newton steps on the free variables of the dual. They help where ill-conditioning makes SMO zigzag."""

import numpy as np

from attractor_models.accel.loop_cache import loop
from attractor_models.classifiers.svm.dual import Dual
from attractor_models.classifiers.svm.loops import Array, Floats, Indices, add_dots


@loop(error_model="numpy")
def newton(block: Array, free: Indices, dual: Dual, allowance: float) -> float:
    """An active-set method: step towards the optimum over `free`, and fix each variable that meets a bound.

    It returns the work done, in multiplications, and stops once that is well past `allowance`. Every step has
    an exact line search, so an inexact direction costs time but never lowers the objective.
    """
    size, (_, low, high, beta, gradient) = len(free), dual
    kernel, slope, scale = np.empty((size, size)), np.empty(size), 0.0
    for a in range(size):
        for b in range(size):
            kernel[a, b] = block[free[a], free[b]]
        slope[a] = gradient[free[a]] - gradient[free[0]]
        scale = max(scale, abs(kernel[a, a]))
    # Adding a constant to the kernel changes nothing while sum(beta) is fixed. The ridge on the diagonal
    # keeps the matrix positive definite despite rounding.
    factor = kernel + scale / size
    for a in range(size):
        factor[a, a] += scale * np.sqrt(size) * (2e-7 if block.itemsize == 4 else 4e-15)
    work = size**3 / 16
    if not _cholesky(factor):
        return 8 * allowance

    live = np.ones(size)
    for remaining in range(size, 1, -1):
        work += 2.0 * size * size
        toward, level = _solve(factor, slope * live), _solve(factor, live.copy())
        direction = toward - level * (toward.sum() / level.sum())
        direction -= live * (direction.sum() / remaining)
        bend = np.zeros(size)
        add_dots(kernel, direction, bend)
        rise, curvature = (slope * direction).sum(), (bend * direction).sum()
        length, blocker = rise / curvature if curvature > 0 else np.inf, -1
        for a in range(size):
            if direction[a] != 0:
                room = ((high if direction[a] > 0 else low)[free[a]] - beta[free[a]]) / direction[a]
                if room < length:
                    length, blocker = room, a
        if not (rise > 0 and np.isfinite(length)):
            break
        for a in range(size):
            k = free[a]
            beta[k] = min(max(beta[k] + length * direction[a], low[k]), high[k])
            slope[a] -= length * bend[a]
        if blocker < 0:
            break
        beta[free[blocker]] = (high if direction[blocker] > 0 else low)[free[blocker]]
        live[blocker] = 0
        _remove(factor, blocker)
        if work > 4 * allowance:
            break
    return work


@loop(error_model="numpy", fastmath=True)
def _cholesky(matrix: Floats) -> bool:
    """Overwrite the upper triangle with R, where R'R is the matrix. False if it is not positive definite."""
    for a in range(len(matrix)):
        row = matrix[a]
        for b in range(a + 1):
            other, value = matrix[b], row[b]
            for k in range(b):
                value -= row[k] * other[k]
            if b == a and value <= 0:
                return False
            row[b] = np.sqrt(value) if b == a else value / other[b]
            other[a] = row[b]
    return True


@loop(error_model="numpy", fastmath=True)
def _solve(factor: Floats, vector: Floats) -> Floats:
    """Overwrite the vector with x, where R'R x is the vector."""
    for a in range(len(vector)):
        vector[a] /= factor[a, a]
        row, rest, value = factor[a, a + 1 :], vector[a + 1 :], vector[a]
        for k in range(len(rest)):
            rest[k] -= value * row[k]
    for a in range(len(vector) - 1, -1, -1):
        row, rest, value = factor[a, a + 1 :], vector[a + 1 :], vector[a]
        for k in range(len(rest)):
            value -= row[k] * rest[k]
        vector[a] = value / factor[a, a]
    return vector


@loop(error_model="numpy", fastmath=True)
def _remove(factor: Floats, gone: int) -> None:
    """Downdate R to remove one variable, by Givens rotations of its row into the rows below."""
    spare = factor[gone].copy()
    for a in range(len(factor)):
        factor[a, gone] = factor[gone, a] = 0
    factor[gone, gone] = 1
    for a in range(gone + 1, len(factor)):
        row, rest = factor[a, a:], spare[a:]
        radius = np.sqrt(row[0] ** 2 + rest[0] ** 2)
        cosine, sine = row[0] / radius, rest[0] / radius
        for k in range(len(row)):
            row[k], rest[k] = cosine * row[k] + sine * rest[k], cosine * rest[k] - sine * row[k]
