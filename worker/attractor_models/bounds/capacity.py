"""How many unbiased random patterns N neurons can hold. Counts that could overflow are logarithms."""

import math
from typing import NamedTuple

import scipy


def hebb_most_exact(neurons: int) -> float:
    """Up to N / (2 ln N), most patterns are fixed points (McEliece, Posner, Rodemich and Venkatesh 1987)."""
    return neurons / (2 * math.log(neurons))


def hebb_all_exact(neurons: int) -> float:
    """Up to N / (4 ln N), all the patterns are fixed points."""
    return hebb_most_exact(neurons) / 2


def storkey(neurons: int) -> float:
    """N / sqrt(2 ln N) (Storkey 1997)."""
    return neurons / math.sqrt(2 * math.log(neurons))


def log_polynomial(neurons: int, degree: int) -> float:
    """ln of N^(n - 1) / (2 (2n - 3)!! ln N) (Krotov and Hopfield 2016)."""
    log_double_factorial = sum(math.log(k) for k in range(1, 2 * degree - 2, 2))
    return (degree - 1) * math.log(neurons) - math.log(2 * math.log(neurons)) - log_double_factorial


def exponential_rate(flipped: float) -> float:
    """I(1 - 2 rho) / 2. While ln P / N is below it, one step repairs a share rho of flipped bits.

    This is from Demircigil et al. (2017), where I(x) = ((1 + x) ln(1 + x) + (1 - x) ln(1 - x)) / 2.
    """
    x = 1 - 2 * flipped
    return float(scipy.special.xlog1py(1 + x, x) + scipy.special.xlog1py(1 - x, -x)) / 4


class SoftmaxCapacity(NamedTuple):
    base: float
    least_base: float  # the theorem says nothing unless `base` reaches this
    log_patterns: float


def softmax(dimensions: int, beta: float, radius: float, failure: float) -> SoftmaxCapacity:
    """P >= sqrt(p) c^((d - 1) / 4) on a sphere of radius K sqrt(d - 1) (Ramsauer et al. 2021)."""
    d, k, p = dimensions, radius, failure
    a = 2 * (1 + math.log(2 * beta * k**2 * p * (d - 1))) / (d - 1)
    b = 2 * k**2 * beta / 5
    c = b / float(scipy.special.wrightomega(a + math.log(b)))  # W0(exp(.)), without the overflow
    return SoftmaxCapacity(
        c, (2 / math.sqrt(p)) ** (4 / (d - 1)), math.log(p) / 2 + (d - 1) / 4 * math.log(c)
    )
