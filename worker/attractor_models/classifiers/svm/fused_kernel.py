"""Weighted sums of kernel rows for data with few features, in one loop that never stores a kernel value.

With so few features, a matrix product would spend more time writing and reading its result than multiplying.
"""

from typing import Any

import numba
import numpy as np

from attractor_models.accel import tuning
from attractor_models.accel.exponential import LOG2_E, power_of_two, raise_two
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import parallel_map
from attractor_models.classifiers.svm.kernels import Kernel
from attractor_models.classifiers.svm.loops import CONTRACT, Array, Floats
from attractor_models.classifiers.svm.points import Points

KERNELS = ("rbf", "poly", "sigmoid")
STRIP = tuning.SVM_STRIP
_EXP, _TANH = 0, -1  # Passed as the degree, these select the RBF and the sigmoid kernel.


def add_rows(
    kernel: Kernel, sources: Points, weights: Floats, strips: Array, parts: list[slice], total: Floats
) -> None:
    """total += weights @ K(sources, targets), where `strips` is `strips_of` the targets.

    Two extra columns turn the kernel's argument into a single dot product:
    |v - w|^2 = (-2v, |v|^2, 1).(w, 1, |w|^2), and x.z = (step^2 v, shift(x), 1).(w, 1, shift(z)).
    """
    count, width, unit = len(sources), sources.values.shape[1], sources.step**2
    if kernel.type == "rbf":
        scale, own, factor, degree = -2.0, sources.squares, -kernel.gamma * unit, _EXP
    else:
        scale, own = unit, sources.shifts + kernel.coef0 / kernel.gamma
        factor, degree = kernel.gamma, kernel.degree if kernel.type == "poly" else _TANH
    left = np.zeros((count + -count % 4, strips.shape[1]), np.float32)
    left[:count, :width] = sources.values.numpy()[:count] * np.float32(scale)
    left[:count, width], left[:count, width + 1] = own.numpy(), 1
    padded = np.concatenate([weights * kernel.weight, np.zeros(-count % 4)])

    def add(part: slice) -> None:
        columns = strips[part.start // STRIP : -(-part.stop // STRIP)]
        _add_strips(left, padded, columns, factor, degree, total[part])

    parallel_map(add, parts)


def strips_of(kernel: Kernel, targets: Points) -> Array:
    """(S, N, STRIP): the targets with their two extra columns, transposed in strips of STRIP targets."""
    count, width = len(targets), targets.values.shape[1]
    right = np.zeros((count + -count % STRIP, width + 2 + -(width + 2) % 4), np.float32)
    right[:count, :width], right[:count, width] = targets.values.numpy()[:count], 1
    right[:count, width + 1] = (targets.squares if kernel.type == "rbf" else targets.shifts).numpy()
    return np.ascontiguousarray(right.reshape(-1, STRIP, right.shape[1]).transpose(0, 2, 1))


@loop(fastmath=CONTRACT, error_model="numpy")
def _add_strips(
    sources: Array, weights: Floats, strips: Array, factor: float, degree: int, total: Floats
) -> None:
    """total[j] += sum over i of weights[i] f(factor sources[i] . target j).

    f is exp or tanh if `degree` is _EXP or _TANH, and otherwise that power. The number of sources and their
    length are multiples of four, since the loop takes four of each at a time.
    """
    rate, one = np.float32(factor if degree > 0 else factor * LOG2_E), np.float32(1)
    sums, powers = np.zeros((4, STRIP), np.float32), np.empty(STRIP, np.float32)
    a, b, c, d = sums[0], sums[1], sums[2], sums[3]
    for s in range(len(strips)):
        out = total[s * STRIP : (s + 1) * STRIP]
        for i in range(0, len(sources), 4):
            for k in range(0, sources.shape[1], 4):
                p, q = _four(sources[i], k), _four(sources[i + 1], k)
                r, t = _four(sources[i + 2], k), _four(sources[i + 3], k)
                w, x, y, z = strips[s, k], strips[s, k + 1], strips[s, k + 2], strips[s, k + 3]
                for j in range(STRIP):
                    column = w[j], x[j], y[j], z[j]
                    a[j], b[j] = _add_dot(a[j], p, column), _add_dot(b[j], q, column)
                    c[j], d[j] = _add_dot(c[j], r, column), _add_dot(d[j], t, column)
            for m in range(4):
                row, weight = sums[m], weights[i + m]
                if degree == _TANH:
                    for j in range(STRIP):
                        decay = power_of_two(np.float32(-2) * abs(rate * row[j]))
                        powers[j] = np.copysign((one - decay) / (one + decay), row[j])
                else:
                    for j in range(STRIP):
                        powers[j] = rate * row[j]
                if degree == _EXP:
                    raise_two(powers)
                for _ in range(degree - 1):
                    for j in range(STRIP):
                        powers[j] *= rate * row[j]
                for j in range(len(out)):
                    out[j] += weight * powers[j]
                    row[j] = 0


@numba.njit(inline="always")
def _four(row: Array, start: int) -> Any:
    return row[start], row[start + 1], row[start + 2], row[start + 3]


@numba.njit(inline="always", fastmath=CONTRACT)
def _add_dot(total: Any, u: Any, v: Any) -> Any:
    return total + u[0] * v[0] + u[1] * v[1] + u[2] * v[2] + u[3] * v[3]
