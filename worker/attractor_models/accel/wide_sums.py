"""Exact products of int8 rows for x86 processors with AVX2 and no VNNI, about 1.7 times as fast as float32.

The rows are widened to 16 bits. One instruction then multiplies 16 pairs and adds neighbours into 8 sums of
32 bits, where one on float32 multiplies 8 pairs. Unlike `short_sums`, this takes any codes.
"""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.accel.simd import intrinsic, transposed
from attractor_models.accel.threads import parallel_map, shares, slices

_HEIGHT, _WIDTH = 6, 16  # of a tile of sums, which takes 12 of the 16 registers
_DEPTH = 512  # columns at a time, so that 16 rows of them stay in the first-level cache
_BAND = 88 * _HEIGHT  # rows of the left side at a time, which stay in the second
_TERMS_A_THREAD = 1 << 24  # at least; they take about 0.3 ms

Array = NDArray[Any]


def products(a: Tensor, b: Tensor) -> Tensor:
    """(M, K) and (N, K) int8 -> `a @ b.T` as int32."""
    out = np.empty((len(a) + -len(a) % _HEIGHT, len(b) + -len(b) % _WIDTH), np.int32)
    left, right = a.contiguous().numpy(), b.contiguous().numpy()
    passes = max(1, -(-a.shape[1] // _DEPTH))
    depth = _WIDTH * max(1, -(-a.shape[1] // (_WIDTH * passes)))

    def multiply(part: slice) -> None:
        for band in slices(len(a), _BAND):
            rows = np.zeros((min(_BAND, len(out) - band.start), depth), np.int16)
            scratch = rows, np.zeros((_WIDTH, depth), np.int16), np.empty((depth // 2, _WIDTH), np.int32)
            _multiply(left[band], right[part], passes, *scratch, out[band.start :], part.start)

    parallel_map(multiply, shares(len(b), _WIDTH * (_TERMS_A_THREAD // (_WIDTH * a.numel() + 1) + 1)))
    return torch.from_numpy(out)[: len(a), : len(b)].contiguous()


@loop()
def _multiply(
    a: Array, b: Array, passes: int, left: Array, right: Array, panel: Array, out: Array, start: int
) -> None:
    """out[:, start:] = a @ b.T. The panel has, for each two columns, those of 16 rows of b side by side."""
    depth = left.shape[1]
    for turn in range(passes):
        _widen(a, turn * depth, left)
        for first in range(0, len(b), _WIDTH):
            _widen(b[first : first + _WIDTH], turn * depth, right)
            for row in range(0, _WIDTH, 8):
                for column in range(0, depth, 16):
                    _transpose(_at(right, row, column), 2 * depth, _at(panel, column // 2, row))
            for row in range(0, len(left), _HEIGHT):
                target = _at(out, row, start + first)
                _add_tile(_at(left, row, 0), depth // 2, _at(panel, 0, 0), target, out.strides[0], turn)


@numba.njit(inline="always")
def _at(matrix: Array, row: int, column: int) -> np.int64:
    return np.int64(matrix.ctypes.data) + row * matrix.strides[0] + column * matrix.itemsize


@loop()
def _widen(rows: Array, start: int, out: Array) -> None:
    """As many columns from `start` as `out` has, with zeros past the last."""
    count = max(min(out.shape[1], rows.shape[1] - start), 0)
    for i in range(len(rows)):
        for j in range(count):
            out[i, j] = rows[i, np.uint64(start + j)]
        for j in range(count, out.shape[1]):
            out[i, np.uint64(j)] = 0


_INT, _INTS, _SHORTS = ir.IntType(32), ir.VectorType(ir.IntType(32), 8), ir.VectorType(ir.IntType(16), 16)


def _pointer(builder: Any, kind: Any, address: Any, offset: int, row: int = 0, stride: Any = None) -> Any:
    if row:
        address = builder.add(address, builder.mul(stride, stride.type(row)))
    return builder.inttoptr(builder.add(address, address.type(offset)), kind.as_pointer())


@intrinsic
def _transpose(_: Any, source: Any, stride: Any, panel: Any) -> Any:
    """Eight pairs of columns of eight rows, which are `stride` bytes apart, into the panel."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        source, stride, panel = values
        rows = [builder.load(_pointer(builder, _INTS, source, 0, row, stride), align=2) for row in range(8)]
        for row, vector in enumerate(transposed(builder, rows)):
            builder.store(vector, _pointer(builder, _INTS, panel, 4 * _WIDTH * row), align=4)

    return numba.void(*[numba.int64] * 3), emit


@intrinsic
def _add_tile(_: Any, left: Any, steps: Any, panel: Any, out: Any, stride: Any, turn: Any) -> Any:
    """Six rows of `steps` pairs of columns, times the panel. After the first turn, it adds to `out`."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        left, steps, panel, out, stride, turn = values
        kind, four = ir.FunctionType(_INTS, [_SHORTS, _SHORTS]), steps.type(4)
        multiply = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pmadd.wd")
        places = [(row, half) for row in range(_HEIGHT) for half in range(2)]
        sums = {place: cgutils.alloca_once_value(builder, _INTS(None)) for place in places}
        with cgutils.for_range(builder, steps) as step:
            own = builder.add(panel, builder.mul(step.index, steps.type(4 * _WIDTH)))
            pairs = builder.add(left, builder.mul(step.index, four))
            halves = [builder.load(_pointer(builder, _SHORTS, own, 32 * half), align=4) for half in range(2)]
            for (row, half), total in sums.items():
                pair = builder.load(_pointer(builder, _INT, pairs, 0, row, builder.mul(steps, four)), align=2)
                single = builder.insert_element(_INTS(ir.Undefined), pair, _INT(0))
                every = builder.bitcast(builder.shuffle_vector(single, single, _INTS(None)), _SHORTS)
                builder.store(
                    builder.add(builder.load(total), builder.call(multiply, [every, halves[half]])), total
                )
        targets = {(row, half): _pointer(builder, _INTS, out, 32 * half, row, stride) for row, half in places}
        with builder.if_then(builder.icmp_signed(">", turn, turn.type(0))):
            for place, total in sums.items():
                builder.store(builder.add(builder.load(total), builder.load(targets[place], align=4)), total)
        for place, total in sums.items():
            builder.store(builder.load(total), targets[place], align=4)

    return numba.void(*[numba.int64] * 6), emit
