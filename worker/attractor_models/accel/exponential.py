"""The exponential function for compiled loops. Unlike a call to the C library, it vectorises."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from attractor_models.accel.simd import WIDTH, intrinsic, load, store

# The least exponent. 2^-60 is far below any tolerance, and far above the subnormal numbers, which are slow.
LEAST_POWER = -60.0
LOG2_E = float(np.log2(np.e))  # exp(x) = 2^(LOG2_E x)

# A polynomial that gives 2^f on [-1/2, 1/2] to within 3e-9, with the highest power first.
_SERIES = tuple(
    np.polynomial.Chebyshev.interpolate(np.exp2, 6, [-0.5, 0.5])
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)
# Adding this to a float32 rounds it to an integer, which the lowest bits of the sum then hold.
_ROUNDER = 1.5 * 2**23


def emit_power_of_two(builder: Any, exponent: Any) -> Any:
    """Emit the LLVM code for `power_of_two`, on a float32 or on a vector of them."""
    kind, fused = exponent.type, ["contract"]
    is_vector = isinstance(kind, ir.VectorType)
    whole_kind = ir.VectorType(ir.IntType(32), kind.count) if is_vector else ir.IntType(32)

    def constant(value: float, kind: Any = kind) -> Any:
        return kind([value] * kind.count if is_vector else value)

    for comparison, limit in ("<", constant(0.0)), (">", constant(LEAST_POWER)):
        exponent = builder.select(builder.fcmp_ordered(comparison, exponent, limit), exponent, limit)
    # Explicit flags keep the caller's fastmath flags away, under which LLVM could cancel _ROUNDER out.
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

    Each step of the polynomial waits for the one before. A vector of many registers hides that latency, and
    is twice as fast as the loop that LLVM would vectorise.
    """
    whole = len(row) - len(row) % WIDTH
    for start in range(0, whole, WIDTH):
        store(row, start, power_of_two(load(row, start)))
    for j in range(whole, len(row)):
        row[np.uint64(j)] = power_of_two(row[np.uint64(j)])
