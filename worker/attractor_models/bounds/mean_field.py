"""The replica-symmetric theory of the Hebb rule (Amit, Gutfreund and Sompolinsky 1985).

A neuron's field is the overlap m plus Gaussian crosstalk of deviation s. With t = tanh((m + s z) / T),

    m = E t,    q = E t^2,    s^2 = load q / (1 - C)^2,    C = (1 - q) / T.

Each s gives one m and one load. The load rises with s to the critical load and falls again; retrieval is the
rising branch. An argument `static` adds static * load to s^2, for noise in the weights themselves.
"""

import math
from functools import lru_cache

import numpy as np
import scipy

# Clipping the weights adds crosstalk of this variance, times the load (Sompolinsky 1986).
CLIPPING = math.pi / 2 - 1

# On smooth integrands that die away, a plain sum over an even grid converges exponentially.
_GRID = np.linspace(-32, 32, 257)
_GAUSS = np.exp(-(_GRID**2) / 2) / np.exp(-(_GRID**2) / 2).sum()
_LOGISTIC = np.cosh(_GRID / 2) ** -2 / (np.cosh(_GRID / 2) ** -2).sum()
_TINY = 1e-9  # Used in place of a deviation of zero, which would divide by zero.


def overlap(load: float, temperature: float = 0.0, static: float = 0.0) -> float:
    """The overlap of the retrieval state, or 0 where there is none."""
    if temperature >= 1:
        return 0.0
    edge = _critical_deviation(temperature, static)
    if load > _solve(edge, temperature, static)[0]:
        return 0.0
    if load <= _solve(_TINY, temperature, static)[0]:
        return _solve(_TINY, temperature, static)[1]
    deviation = scipy.optimize.brentq(lambda s: _solve(s, temperature, static)[0] - load, _TINY, edge)
    return _solve(deviation, temperature, static)[1]


@lru_cache(maxsize=256)
def critical(temperature: float = 0.0, static: float = 0.0) -> tuple[float, float]:
    """The largest load with a retrieval state, and that state's overlap."""
    if temperature >= 1:
        return 0.0, 0.0
    return _solve(_critical_deviation(temperature, static), temperature, static)


@lru_cache(maxsize=256)
def _critical_deviation(temperature: float, static: float) -> float:
    if _averages(0.0, _TINY, temperature)[1] <= 1:
        return _TINY
    # Beyond this deviation m = 0 is the only solution.
    widest = scipy.optimize.brentq(lambda s: _averages(0.0, s, temperature)[1] - 1, _TINY, 1.0)
    found = scipy.optimize.minimize_scalar(
        lambda s: -_solve(s, temperature, static)[0], bounds=(_TINY, widest), options={"xatol": 1e-10}
    )
    return float(found.x)


def _solve(deviation: float, temperature: float, static: float) -> tuple[float, float]:
    """The load and overlap at this deviation. E t is concave in m, so Newton finds the largest root."""
    m = 1.0
    for _ in range(100):
        mean, slope = _averages(m, deviation, temperature)
        if abs(mean - m) < 1e-15 or slope >= 1:
            break
        m -= (m - mean) / (1 - slope)
    q, stiffness = 1 - temperature * slope, (1 - slope) ** 2
    return (deviation**2 * stiffness / (q + static * stiffness) if q > 0 else 0.0), m


def _averages(m: float, deviation: float, temperature: float) -> tuple[float, float]:
    """E t, and its derivative C with respect to m.

    tanh is the mean of a sign under logistic noise. So either the Gaussian or the logistic noise can be
    integrated in closed form, and the sum runs over the narrower of the two.
    """
    if temperature > 2 * deviation:
        t = np.tanh((m + deviation * _GRID) / temperature)
        return float(_GAUSS @ t), float(_GAUSS @ (1 - t**2)) / temperature
    y = (m + temperature / 2 * _GRID) / (deviation * math.sqrt(2))
    return float(_LOGISTIC @ scipy.special.erf(y)), float(_LOGISTIC @ np.exp(-(y**2))) * math.sqrt(
        2 / math.pi
    ) / deviation
