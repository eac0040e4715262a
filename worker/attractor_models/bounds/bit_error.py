"""The chance that one step of the Hebb rule breaks a given bit of a stored random pattern."""

import math
from typing import NamedTuple

from scipy.stats import binom


class BitError(NamedTuple):
    wrong: float
    tie: float
    gaussian: float


def bit_error(neurons: int, patterns: int) -> BitError:
    """A bit x with field h has N x h = (N - 1) + 2B - n, for n = (N - 1)(P - 1), B ~ binomial(n, 1/2)."""
    n = (neurons - 1) * (patterns - 1)
    twice_tie = n - (neurons - 1)
    wrong = binom.cdf((twice_tie - 1) // 2, n, 0.5)
    tie = 0.0 if twice_tie % 2 else binom.pmf(twice_tie // 2, n, 0.5)
    return BitError(float(wrong), float(tie), math.erfc(math.sqrt(neurons / (2 * patterns))) / 2)
