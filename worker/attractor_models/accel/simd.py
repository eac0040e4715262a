"""Vectors of float32 for numba, which cannot otherwise keep an array in registers across a loop.

LLVM maps them to whatever vector registers the processor has. Offsets count elements of a contiguous array.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import extending

WIDTH = 64
SQUARE = 8

_INDEX = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)


class _Vector(numba.types.Type):
    pass


_VECTOR_TYPE = _Vector("float32_vector")
# numba supplies an intrinsic's first argument itself, which its type hints do not say.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


@extending.register_model(_Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)  # type: ignore[no-untyped-call]


@numba.njit(inline="always")
def address(matrix: Any, row: int, column: int) -> np.int64:
    """The memory address of an element of a matrix whose rows are contiguous."""
    return np.int64(np.int64(matrix.ctypes.data) + row * matrix.strides[0] + column * matrix.itemsize)


def pointer(builder: Any, kind: Any, start: Any, offset: int = 0, row: Any = None, stride: int = 0) -> Any:
    """Emit a pointer to `start + offset + row * stride`. `start` and `row` are LLVM values."""
    if row is not None:
        start = builder.add(start, builder.mul(row, row.type(stride)))
    return builder.inttoptr(builder.add(start, start.type(offset)), kind.as_pointer())


def repeated(builder: Any, value: Any, count: int) -> Any:
    """Emit a vector that holds one value `count` times."""
    single = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INDEX, count)(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, width: int = WIDTH) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(ir.FloatType(), width).as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _VECTOR_TYPE(array, numba.int64), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return numba.void(array, numba.int64, vector), emit


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, vector: Any) -> Any:
    """total + factor * vector."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        broadcast = repeated(builder, values[1], WIDTH)
        return builder.fadd(
            values[0], builder.fmul(broadcast, values[2], flags=["contract"]), flags=["contract"]
        )

    return _VECTOR_TYPE(total, numba.float32, vector), emit


@intrinsic
def nonzero_bits(_: Any, vector: Any) -> Any:
    """A 64-bit word whose bit k is set where value k of the vector is not zero.

    It tests every bit but the sign. So it also works on a vector loaded from int32 values other than -2^31.
    """

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        kind = ir.VectorType(_INDEX, WIDTH)
        magnitudes = builder.and_(builder.bitcast(values[0], kind), kind([0x7FFFFFFF] * WIDTH))
        return builder.bitcast(builder.icmp_signed("!=", magnitudes, kind(None)), ir.IntType(WIDTH))

    return numba.uint64(vector), emit


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The index of the lowest set bit of a word that is not zero."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return word(word), emit


def transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Emit the transpose of eight vectors of eight values, as three rounds of perfect shuffles."""
    half = SQUARE // 2
    zips = [[base + i // 2 + i % 2 * SQUARE for i in range(SQUARE)] for base in (0, half)]
    for _round in range(half.bit_length()):
        rows = [
            builder.shuffle_vector(rows[i], rows[i + half], ir.VectorType(_INDEX, SQUARE)(order))
            for i in range(half)
            for order in zips
        ]
    return rows


@intrinsic
def transpose_square(_: Any, source: Any, start: Any, stride: Any, target: Any, offset: Any) -> Any:
    """Transpose an 8 x 8 square, from rows that are `stride` apart to rows that are `WIDTH` apart."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        def row(kind: Any, array: Any, first: Any, step: Any, index: int) -> Any:
            offset = builder.add(first, builder.mul(step, step.type(index)))
            return _address(context, builder, kind, array, offset, SQUARE)

        rows = [builder.load(row(source, values[0], values[1], values[2], i), align=4) for i in range(SQUARE)]
        for i, vector in enumerate(transposed(builder, rows)):
            builder.store(vector, row(target, values[3], values[4], values[4].type(WIDTH), i), align=4)

    return numba.void(source, numba.int64, numba.int64, target, numba.int64), emit
