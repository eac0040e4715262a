"""Compiled loops over kernel values. Each makes one trip through memory where torch would make several."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from attractor_models.accel import wide_sums
from attractor_models.accel.exponential import LOG2_E, emit_power_of_two, power_of_two
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.simd import address, intrinsic, pointer, repeated

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

CONTRACT = {"contract", "nnan", "nsz"}  # fused multiply-adds, with sums left in their order
_STRIP = 32  # Values that go through the exponential together, so that no step waits for the one before.


@loop(fastmath=CONTRACT)
def gaussian(
    products: Array, left: Array, right: Array, gamma: float, out: Array, slots: Indices, start: int
) -> None:
    """out[slots[i], start + j] = exp(-gamma (left[i] + right[j] - 2 products[i, j])), in float32.

    The rows of all these arrays are contiguous.
    """
    rate = np.float32(-gamma * LOG2_E)
    same = products.dtype.type  # numba would widen int32 to int64, and halve the speed.
    strips = len(right) - len(right) % _STRIP
    for i in range(len(slots)):
        slot, own = slots[i], left[i]
        for j in range(0, strips, _STRIP):
            _gaussian_strip(
                own,
                address(products, i, j),
                np.int64(right.ctypes.data) + 4 * j,
                rate,
                address(out, slot, start + j),
            )
        for j in range(strips, len(right)):
            dot = products[i, np.uint64(j)]
            distance = same(same(own - dot) + same(right[np.uint64(j)] - dot))
            out[slot, np.uint64(start + j)] = power_of_two(rate * np.float32(distance))


@intrinsic
def _gaussian_strip(_: Any, own: Any, products: Any, right: Any, rate: Any, out: Any) -> Any:
    """`gaussian` for _STRIP neighbouring values, by their addresses. `own` has the products' type."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> None:
        own, products, right, rate, out = values
        kind, floats = ir.VectorType(own.type, _STRIP), ir.VectorType(rate.type, _STRIP)
        add, subtract = (builder.fadd, builder.fsub) if kind == floats else (builder.add, builder.sub)
        dots, others = (builder.load(pointer(builder, kind, each), align=4) for each in (products, right))
        distances = add(subtract(repeated(builder, own, _STRIP), dots), subtract(others, dots))
        distances = distances if kind == floats else builder.sitofp(distances, floats)
        powers = emit_power_of_two(builder, builder.fmul(distances, repeated(builder, rate, _STRIP)))
        builder.store(powers, pointer(builder, floats, out), align=4)

    return numba.void(own, products, right, rate, out), emit


@loop()
def gaussian_of_codes(
    sources: tuple[Array, Array],
    targets: tuple[Array, Array],
    gamma: float,
    keep: tuple[Array, Indices, int],
    weights: Floats,
    total: Floats,
) -> None:
    """`gaussian` and `add_rows` for int8 codes, on each panel of `wide_sums` while it is in the cache.

    `sources` and `targets` each hold the codes and their squared lengths. The other arguments are those of
    `tiles.compute`, where empty slots mean that nothing is stored, and empty weights that nothing is summed.
    """
    (left, own), (right, squares), (table, slots, start) = sources, targets, keep
    spare, width = np.empty((min(len(own), wide_sums.BAND), wide_sums.WIDTH), np.float32), wide_sums.WIDTH
    for top in range(0, len(own), wide_sums.BAND):
        band = slice(top, min(top + wide_sums.BAND, len(own)))
        lists = wide_sums.lists_of(left[band])
        out, rows = (table, slots[band]) if len(slots) else (spare, np.arange(band.stop - top))
        for first in range(0, len(squares), width):
            sums = wide_sums.multiply_panel(lists, right, first)
            others = squares[first : first + width].copy()
            for j in range(len(others)):
                others[j] -= 2 * sums[0, j]
            column = start + first if len(slots) else 0
            gaussian(sums[1:], own[band], others, gamma, out, rows, column)
            if len(weights):
                add_rows(out, rows, weights[band], column, total[first : first + width])


@loop()
def transpose(source: Array, out: Array) -> None:
    """out = source.T, in bands that use every cache line whole."""
    for start in range(0, len(source), 64):
        band = source[start : start + 64]
        for j in range(len(out)):
            row = out[j, start:]
            for i in range(len(band)):
                row[i] = band[i, j]


@loop()
def gather(table: Array, slots: Indices, columns: Indices, out: Array, start: int) -> None:
    """out[i, start + j] = table[slots[i], columns[j]]."""
    unsigned = columns.astype(np.uint32)  # numba does not test an unsigned index for being negative.
    for i in range(len(slots)):
        source, row = table[slots[i]], out[i, start:]
        for j in range(len(unsigned)):
            row[j] = source[unsigned[j]]


@loop(fastmath=True)
def add_rows(table: Array, slots: Indices, weights: Floats, start: int, total: Floats) -> None:
    """total[j] += sum over i of weights[i] table[slots[i], start + j], in float64."""
    fours = len(slots) - len(slots) % 4
    for i in range(0, fours, 4):
        a, b = table[slots[i], start:], table[slots[i + 1], start:]
        c, d = table[slots[i + 2], start:], table[slots[i + 3], start:]
        p, q, r, s = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for j in range(len(total)):
            total[j] += p * a[j] + q * b[j] + r * c[j] + s * d[j]
    for i in range(fours, len(slots)):
        a, p = table[slots[i], start:], weights[i]
        for j in range(len(total)):
            total[j] += p * a[j]


@loop(fastmath=True)
def add_dots(table: Array, vector: Floats, total: Floats) -> None:
    """total[i] += table[i] . vector, in float64."""
    for i in range(len(total)):
        row, dot = table[i], 0.0
        for j in range(len(vector)):
            dot += row[j] * vector[j]
        total[i] += dot


@loop(fastmath=True)
def measure_rows(table: Array, vector: Floats, squares: Floats, dots: Floats) -> None:
    """Each row's squared length, and its product with `vector`."""
    for i in range(len(squares)):
        row, square, dot = table[i], 0.0, 0.0
        for j in range(len(vector)):
            value = np.float64(row[j])
            square += value * value
            dot += value * vector[j]
        squares[i], dots[i] = square, dot
