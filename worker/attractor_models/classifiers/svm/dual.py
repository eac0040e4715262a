"""The dual problem in the signed multipliers beta = y alpha, and the quantities that follow from them."""

from typing import NamedTuple

import numpy as np

from attractor_models.accel.loop_cache import loop
from attractor_models.classifiers.svm.loops import Array, Floats, Indices


class Dual(NamedTuple):
    """Maximise target.beta - beta.K.beta / 2, subject to low <= beta <= high and a constant sum(beta).

    A variable may rise if it is below `high`, may fall if it is above `low`, and is free if it may do both.
    At the optimum, no variable that may rise has a larger gradient than one that may fall.
    """

    target: Floats
    low: Floats
    high: Floats
    beta: Floats
    gradient: Floats  # target - K beta

    @property
    def free(self) -> Array:
        return (self.beta > self.low) & (self.beta < self.high)

    def take(self, ids: Indices) -> "Dual":
        return Dual(*(array[ids] for array in self))

    def adopt(self, ids: Indices, part: "Dual") -> tuple[Indices, Floats]:
        """Copy in the beta of a subproblem on `ids`. Return the rows that moved, and old minus new beta."""
        change = self.beta[ids] - part.beta
        self.beta[ids] = part.beta
        return ids[change != 0], change[change != 0]


@loop()
def at_zero(signs: Floats) -> Dual:
    """The SVM's dual for labels of +1 and -1, with a C of zero."""
    return Dual(signs, np.zeros(len(signs)), np.zeros(len(signs)), np.zeros(len(signs)), signs.copy())


@loop(error_model="numpy")
def raise_costs(dual: Dual, cost: float, weights: Floats) -> None:
    """Set each row's C to `cost` times its weight. Scale beta with C, if that raises the objective."""
    signs, low, high, beta, gradient = dual
    ratio, square = cost * weights[0] / (high[0] - low[0]) if high[0] > low[0] else 1.0, square_norm(dual)
    stretch = ratio if 2 * objective(dual) > ratio * square or square <= 0 else 1.0
    for k in range(len(beta)):
        bound = signs[k] * (cost * weights[k])
        low[k], high[k] = min(bound, 0.0), max(bound, 0.0)
        beta[k] = bound if beta[k] * stretch / bound > 1 - 1e-14 else beta[k] * stretch
        gradient[k] = signs[k] - stretch * (signs[k] - gradient[k])


@loop()
def extremes(dual: Dual) -> tuple[float, float]:
    """The largest gradient among variables that may rise, and the smallest among those that may fall."""
    _, low, high, beta, gradient = dual
    top, bottom = -np.inf, np.inf
    for k in range(len(beta)):
        top = max(top, gradient[k] if beta[k] < high[k] else -np.inf)
        bottom = min(bottom, gradient[k] if beta[k] > low[k] else np.inf)
    return top, bottom


@loop()
def kkt_gap(dual: Dual) -> float:
    top, bottom = extremes(dual)
    return max(top - bottom, 0.0)


@loop()
def bias(dual: Dual) -> float:
    """The gradient that free variables share, or the middle of its allowed range if there are none."""
    total, count = 0.0, 0
    for k in range(len(dual.beta)):
        free = (dual.low[k] < dual.beta[k]) & (dual.beta[k] < dual.high[k])
        total, count = total + free * dual.gradient[k], count + free
    return total / count if count else sum(extremes(dual)) / 2


@loop()
def in_doubt(dual: Dual) -> Array:
    """Marks the rows that violate the KKT conditions, or nearly do. Shrinking sets the others aside."""
    _, low, high, beta, gradient = dual
    (top, bottom), level, marks = extremes(dual), bias(dual), np.empty(len(beta), np.bool_)
    floor, ceiling = min(level, top) - (top - bottom) / 10, max(level, bottom) + (top - bottom) / 10
    for k in range(len(beta)):
        may_rise, may_fall = beta[k] < high[k], beta[k] > low[k]
        marks[k] = may_rise & (gradient[k] >= floor) | may_fall & (gradient[k] <= ceiling)
    return marks


@loop()
def square_norm(dual: Dual) -> float:
    """|w|^2 = beta.K.beta."""
    total = 0.0
    for k in range(len(dual.beta)):
        total += dual.beta[k] * (dual.target[k] - dual.gradient[k])
    return total


@loop()
def objective(dual: Dual) -> float:
    total = 0.0
    for k in range(len(dual.beta)):
        total += dual.beta[k] * (dual.target[k] + dual.gradient[k]) / 2
    return total
