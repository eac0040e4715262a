"""Exact products of int8 rows, for x86 processors that have AVX2 and no VNNI.

The rows are widened to 16 bits. One instruction (vpmaddwd) then multiplies 16 pairs and adds neighbours into
8 sums of 32 bits, where a float32 instruction multiplies only 8 pairs. Unlike `short_sums`, this takes any
codes.

Pictures and one-hot tables hold mostly one value, their background. So the left rows are stored sparsely, as
lists of their differences from it, and a product costs time in proportion to the length of a list. The right
rows stay dense, and are transposed a panel at a time.
"""

from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import simd
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.simd import address, intrinsic, lowest_bit, pointer, repeated, transposed
from attractor_models.accel.threads import parallel_map, shares

WIDTH = 64  # Right rows in a panel. Their sums with one left row take 8 of the 16 registers.
BAND = 512  # Left rows at a time, whose sums with a panel stay in the second-level cache.
_DEPTH = 192  # Columns in a pass, so that their part of the panel stays in the first-level cache.
_BITS = simd.WIDTH  # Pairs of columns that are compared with zero at once.
_TERMS_A_THREAD = 1 << 24  # Fewer multiplications take under 0.3 ms, and are not worth a thread.

Array = NDArray[Any]


class Lists(NamedTuple):
    """Rows in sparse form: the pairs of neighbouring columns in which each differs from the background.

    The columns are divided into passes, and a row has one list in each. List 0 is a row that is all
    background, and list i + 1 is row i minus the background.
    """

    pairs: Array  # (passes, room) int32: two differences of 16 bits each
    places: Array  # (passes, room) uint8: which pair of the pass that is
    bounds: Array  # (passes, rows + 2): where each list begins, and where the last one ends
    depth: int  # columns in a pass


def products(a: Tensor, b: Tensor) -> Tensor:
    """(M, K) and (N, K) int8 -> `a @ b.T` as int32."""
    out = np.empty((len(a), len(b)), np.int32)
    left, right = a.contiguous().numpy(), b.contiguous().numpy()
    parts = shares(len(b), WIDTH * (_TERMS_A_THREAD // (WIDTH * a.numel() + 1) + 1))
    parallel_map(lambda part: _multiply(left, right[part], out, part.start), parts)
    return torch.from_numpy(out)


def mean_length(rows: Array) -> float:
    """The mean number of list entries in a sample of the rows, which measures the cost of a product."""
    sample = np.ascontiguousarray(rows[:: len(rows) // 32 + 1])
    bounds = lists_of(sample).bounds
    return float((bounds[:, -1] - bounds[:, 1]).sum() / len(sample))


@loop()
def _multiply(a: Array, b: Array, out: Array, start: int) -> None:
    """out[:, start:] = a @ b.T."""
    for top in range(0, len(a), BAND):
        lists = lists_of(a[top : top + BAND])
        for first in range(0, len(b), WIDTH):
            sums = multiply_panel(lists, b, first)
            for i in range(1, len(sums)):
                for j in range(min(WIDTH, len(b) - first)):
                    out[top + i - 1, np.uint64(start + first + j)] = sums[i, j] + sums[0, j]


@loop()
def lists_of(rows: Array) -> Lists:
    passes, background = max(1, -(-rows.shape[1] // _DEPTH)), _background(rows)
    depth = 16 * max(1, -(-rows.shape[1] // (16 * passes)))
    shape = passes, (len(rows) + 1) * depth // 2
    pairs, places = np.empty(shape, np.int32), np.empty(shape, np.uint8)
    bounds = np.zeros((passes, len(rows) + 2), np.int64)
    wide = np.zeros(passes * depth + 2 * _BITS, np.int16)
    both, wide[: rows.shape[1]] = wide.view(np.int32), background
    for i in range(len(rows) + 1):
        for j in range(rows.shape[1] if i else 0):
            wide[j] = rows[i - 1, j] - background
        for turn in range(passes):
            end, start = np.uint64(bounds[turn, i]), turn * depth // 2
            for first in range(0, depth // 2, _BITS):
                beyond = np.uint64(max(0, first + _BITS - depth // 2))  # These pairs are the next pass's.
                bits = simd.nonzero_bits(simd.load(both, start + first)) << beyond >> beyond
                while bits:
                    place = first + np.int64(lowest_bit(bits))
                    pairs[turn, end], places[turn, end] = both[np.uint64(start + place)], place
                    bits, end = bits & (bits - np.uint64(1)), end + np.uint64(1)
            bounds[turn, i + 1] = end
    return Lists(pairs, places, bounds, depth)


@loop()
def multiply_panel(lists: Lists, rows: Array, first: int) -> Array:
    """(lists, WIDTH): the product of each list with the WIDTH rows from `first`.

    The true product for left row i is result[i + 1] + result[0]. The last pass may read past the end of a
    right row, which is harmless because the lists are zero there.
    """
    width, values = rows.shape[1], rows.reshape(-1)[first * rows.shape[1] :]
    needed = (WIDTH - 1) * width + len(lists.pairs) * lists.depth
    if len(values) < needed:
        values = np.concatenate((values, np.zeros(needed - len(values), np.int8)))
    sums = _aligned(lists.bounds.shape[1] - 1)
    _fill_sums(lists, values, width, _aligned(lists.depth // 2), sums)
    return sums


@loop()
def _fill_sums(lists: Lists, values: Array, width: int, panel: Array, sums: Array) -> None:
    """In each pass, transpose the right rows' columns into `panel`, and multiply every list with it.

    The caller owns these arrays, since numba would free one while its address was still in use.
    """
    pairs, places, bounds, depth = lists
    for turn in range(len(pairs)):
        for row in range(0, WIDTH, 8):
            for column in range(0, depth, 16):
                source = np.int64(values.ctypes.data) + row * width + turn * depth + column
                _transpose(source, width, address(panel, column // 2, row))
        for i in range(len(sums)):
            start, count = bounds[turn, i], bounds[turn, i + 1] - bounds[turn, i]
            entries = address(pairs, turn, start), address(places, turn, start)
            _add_list(*entries, count, address(panel, 0, 0), address(sums, i, 0), turn)


@loop()
def _background(rows: Array) -> int:
    """The commonest value in a few of the rows."""
    counts = np.zeros(256, np.int64)
    for i in range(0, len(rows), len(rows) // 4 + 1):
        for value in rows[i]:
            counts[value + 128] += 1
    return int(counts.argmax()) - 128


@loop()
def _aligned(rows: int) -> Array:
    """An empty (rows, WIDTH) array of int32 that is aligned to a cache line."""
    room = np.empty(rows * WIDTH + 16, np.int32)
    start = -np.int64(room.ctypes.data) % 64 // 4
    return room[start : start + rows * WIDTH].reshape(rows, WIDTH)


_INT, _INTS, _SHORTS = ir.IntType(32), ir.VectorType(ir.IntType(32), 8), ir.VectorType(ir.IntType(16), 16)


@intrinsic
def _transpose(_: Any, source: Any, length: Any, panel: Any) -> Any:
    """Widen eight pairs of columns of eight rows, which are `length` bytes apart, into the panel."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        (source, length, panel), octets = values, ir.VectorType(ir.IntType(8), 16)
        rows = [builder.load(pointer(builder, octets, source, 0, length, row), align=1) for row in range(8)]
        rows = [builder.bitcast(builder.sext(row, _SHORTS), _INTS) for row in rows]
        for row, vector in enumerate(transposed(builder, rows)):
            builder.store(vector, pointer(builder, _INTS, panel, 4 * WIDTH * row), align=4)

    return numba.void(*[numba.int64] * 3), emit


@intrinsic
def _add_list(_: Any, pairs: Any, places: Any, count: Any, panel: Any, out: Any, turn: Any) -> Any:
    """Multiply a list of `count` pairs with the panel. Pass 0 writes to `out`, and later ones add to it."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        pairs, places, count, panel, out, turn = values
        kind, offsets = ir.FunctionType(_INTS, [_SHORTS, _SHORTS]), range(0, 4 * WIDTH, 32)
        multiply = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pmadd.wd")
        sums = {offset: cgutils.alloca_once_value(builder, _INTS(None)) for offset in offsets}
        with builder.if_then(builder.icmp_signed(">", turn, turn.type(0))):
            for offset, total in sums.items():
                builder.store(builder.load(pointer(builder, _INTS, out, offset), align=4), total)
        with cgutils.for_range(builder, count) as step:
            pair = builder.load(pointer(builder, _INT, pairs, 0, step.index, 4))
            place = builder.load(pointer(builder, ir.IntType(8), places, 0, step.index, 1))
            place = builder.zext(place, count.type)
            every = builder.bitcast(repeated(builder, pair, 8), _SHORTS)
            for offset, total in sums.items():
                others = builder.load(pointer(builder, _SHORTS, panel, offset, place, 4 * WIDTH), align=4)
                builder.store(
                    builder.add(builder.load(total), builder.call(multiply, [every, others])), total
                )
        for offset, total in sums.items():
            builder.store(builder.load(total), pointer(builder, _INTS, out, offset), align=4)

    return numba.void(*[numba.int64] * 6), emit
