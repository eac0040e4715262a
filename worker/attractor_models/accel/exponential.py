"""The exponential function for compiled loops. Unlike a call to the C library, it vectorises."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from attractor_models.accel.simd import WIDTH, intrinsic, load, store

LEAST_POWER = -60.0  # of two: far below any tolerance, and far above the subnormal numbers, which are slow
LOG2_E = float(np.log2(np.e))  # exp(x) = 2^(LOG2_E x)

# 2^f on [-1/2, 1/2] to 3e-9, highest power first.
_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 6, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)
_ROUNDER = (
    1.5 * 2**23
)  # Adding it to a float32 rounds that to a whole number, which the lowest bits then hold.


def emit_power_of_two(builder: Any, exponent: Any) -> Any:
    """The code for `power_of_two`, on a float32 or on a vector of them."""
    kind, fused = exponent.type, ["contract"]
    is_vector = isinstance(kind, ir.VectorType)
    whole_kind = ir.VectorType(ir.IntType(32), kind.count) if is_vector else ir.IntType(32)

    def constant(value: float, kind: Any = kind) -> Any:
        return kind([value] * kind.count if is_vector else value)

    for comparison, limit in ("<", constant(0.0)), (">", constant(LEAST_POWER)):
        exponent = builder.select(builder.fcmp_ordered(comparison, exponent, limit), exponent, limit)
    # With flags of their own, these do not take the caller's, under which _ROUNDER could cancel.
    raised = builder.fadd(exponent, constant(_ROUNDER), flags=fused)
    fraction = builder.fsub(exponent, builder.fsub(raised, constant(_ROUNDER), flags=fused), flags=fused)
    power = constant(_SERIES[0])
    for coefficient in _SERIES[1:]:
        power = builder.fadd(builder.fmul(power, fraction, flags=fused), constant(coefficient), flags=fused)
    whole = builder.shl(builder.bitcast(raised, whole_kind), constant(23, whole_kind))
    return builder.bitcast(builder.add(builder.bitcast(power, whole_kind), whole), kind)


@intrinsic
def power_of_two(_: Any, exponent: Any) -> Any:
    """2^exponent, with the exponent held between LEAST_POWER and zero. It also takes a `simd` vector."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return emit_power_of_two(builder, values[0])

    kind = numba.float32 if isinstance(exponent, numba.types.Float) else exponent
    return kind(kind), emit


@numba.njit(inline="always")
def raise_two(row: NDArray[np.float32]) -> None:
    """Replace each value of a contiguous row by its `power_of_two`.

    Each step of the series waits for the one before, so a long vector is twice as fast as a vectorised loop.
    """
    whole = len(row) - len(row) % WIDTH
    for start in range(0, whole, WIDTH):
        store(row, start, power_of_two(load(row, start)))
    for j in range(whole, len(row)):
        row[np.uint64(j)] = power_of_two(row[np.uint64(j)])
