"""The exponential function for compiled loops. Unlike a call to the C library, it vectorises."""

from typing import Any

import numba
import numpy as np

from attractor_models.accel.bit_casts import bits_of, float_of

LEAST_POWER = -60.0  # of two: far below any tolerance, and far above the subnormal numbers, which are slow
LOG2_E = float(np.log2(np.e))  # exp(x) = 2^(LOG2_E x)

# 2^f on [-1/2, 1/2] to 3e-9, highest power first.
_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 6, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .astype(np.float32)
)


@numba.njit(inline="always")
def power_of_two(exponent: Any) -> Any:
    """2^exponent in float32, with the exponent held between LEAST_POWER and zero."""
    exponent = max(min(exponent, np.float32(0)), np.float32(LEAST_POWER))
    whole = np.rint(exponent)
    fraction, power = exponent - whole, _SERIES[0]
    for k in range(1, len(_SERIES)):
        power = power * fraction + _SERIES[k]
    return float_of(np.int32(bits_of(power) + (np.int32(whole) << 23)))
