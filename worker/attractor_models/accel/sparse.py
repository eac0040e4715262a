"""Products with rows that are mostly zero, such as an RBM's binary states or the pixels of digits.

On a CPU, such a product is a sum of a few weight rows. That is as exact as the dense float32 product, and two
to four times faster. The order of each sum does not depend on the number of threads.
"""

from functools import cached_property

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.numba_threads import share_threads
from attractor_models.accel.products import product
from attractor_models.accel.simd import (
    SQUARE,
    WIDTH,
    add_scaled,
    load,
    lowest_bit,
    nonzero_bits,
    store,
    transpose_square,
)

_WORD = 64


Floats = NDArray[np.float32]
Words = NDArray[np.uint64]


def is_sparse(rows: Tensor) -> bool:
    return int(rows.count_nonzero()) < tuning.SPARSE_BELOW * rows.numel()


class Matrix:
    """A (K, M) matrix, laid out once for many products. It must not change while this is in use."""

    def __init__(self, values: Tensor) -> None:
        self.values = values

    @property
    def is_large(self) -> bool:
        """Whether skipping zeros repays the cost of laying the matrix out."""
        return self.values.shape[1] >= WIDTH and self.values.numel() >= tuning.SPARSE_FROM_WEIGHTS

    def times(self, rows: Tensor, bias: Tensor | None = None, *, sparse: bool = True) -> Tensor:
        """(B, K) -> `rows @ values + bias`. `sparse` is only a hint, that most of `rows` is zero."""
        depth, width = self.values.shape
        if not (sparse and self.is_large and rows.is_cpu and rows.dtype == torch.float32):
            return product(rows, self.values.T, bias)
        if rows.shape[1] != depth or (bias is not None and bias.shape != (width,)):
            raise ValueError(f"Cannot multiply {tuple(rows.shape)} by {(depth, width)}.")
        rows = rows if rows.T.is_contiguous() else rows.contiguous()
        start = np.zeros(len(self.panels) * WIDTH, np.float32)
        if bias is not None:
            start[:width] = bias.numpy()
        result, totals = (
            torch.empty(len(rows), width),
            torch.empty(share_threads(), tuning.SPARSE_STATES, WIDTH),
        )
        _sum_rows(rows.numpy(), self.panels, start, result.numpy(), totals.numpy())
        return result

    @cached_property
    def panels(self) -> Floats:
        """The matrix cut into upright strips, each contiguous and aligned. Zeros fill up the last."""
        values = self.values.numpy()
        depth, width = values.shape
        panels = torch.empty(-(-width // WIDTH), depth, WIDTH).numpy()
        share_threads()
        _pack(values if values.flags.f_contiguous else np.ascontiguousarray(values), panels)
        return panels


@loop()
def small_panels(values: Floats) -> Floats:
    """As `Matrix.panels`, on one thread and within a compiled loop. The values are contiguous either way."""
    depth, width = values.shape
    panels = np.empty((-(-width // WIDTH), depth, WIDTH), np.float32)
    for panel in range(len(panels)):
        _fill_panel(values, panel * WIDTH, panels[panel])
    return panels


@loop()
def small_product(rows: Floats, panels: Floats, bias: Floats) -> Floats:
    """As `Matrix.times`, on one thread and within a compiled loop."""
    marks, starts = _mark(rows), small_panels(bias.reshape(1, -1))
    result, totals = np.empty((len(rows), len(bias)), np.float32), np.empty((len(rows), WIDTH), np.float32)
    for panel in range(len(panels)):
        _sum_block(rows, marks, 0, len(rows), panels[panel], starts[panel, 0], totals)
        for row in range(len(rows)):
            source, target = totals[row], result[row, panel * WIDTH :]
            for j in range(min(WIDTH, len(target))):
                target[j] = source[j]
    return result


@loop(parallel=True)
def _pack(values: Floats, panels: Floats) -> None:
    for panel in numba.prange(len(panels)):
        _fill_panel(values, np.int64(panel) * WIDTH, panels[panel])


@loop()
def _fill_panel(values: Floats, first: int | np.int64, panel: Floats) -> None:
    """Copy the `WIDTH` columns from `first` on, with zeros for any that lie past the last."""
    depth, width = values.shape
    if first + WIDTH <= width and values.flags.c_contiguous:
        for k in range(depth):
            store(panel, k * WIDTH, load(values, k * width + first))
    elif first + WIDTH <= width and depth >= SQUARE:
        for start in range(0, depth, SQUARE):
            k = min(start, depth - SQUARE)  # The last square overlaps the one before it.
            for j in range(0, WIDTH, SQUARE):
                transpose_square(values, (first + j) * depth + k, depth, panel, k * WIDTH + j)
    else:
        for k in range(depth):
            for j in range(WIDTH):
                panel[k, j] = values[k, first + j] if first + j < width else 0


@loop()
def _mark(rows: Floats) -> Words:
    """Bit k % 64 of marks[k // 64, row] is set where rows[row, k] is not zero."""
    count, depth = rows.shape
    marks = np.zeros((-(-depth // _WORD), count), np.uint64)
    if rows.flags.c_contiguous:
        for row in range(count):
            for word in range(depth // _WORD):
                marks[word, row] = nonzero_bits(load(rows, row * depth + word * _WORD))
            for k in range(depth - depth % _WORD, depth):
                marks[-1, row] |= np.uint64(rows[row, k] != 0) << np.uint64(k % _WORD)
    else:
        for k in range(depth):
            column, words, bit = rows.T[k], marks[k // _WORD], np.uint64(k % _WORD)
            for row in range(count):
                words[row] |= np.uint64(column[row] != 0) << bit
    return marks


@loop(parallel=True)
def _sum_rows(rows: Floats, panels: Floats, bias: Floats, result: Floats, totals: Floats) -> None:
    count, width = result.shape
    marks = _mark(rows)
    threads, work = len(totals), len(panels) * count
    for thread in numba.prange(threads):
        done, end = work * np.int64(thread) // threads, work * np.int64(thread + 1) // threads
        own = totals[thread]
        while done < end:
            panel, top = divmod(done, count)
            bottom = min(count, top + end - done, top + tuning.SPARSE_STATES)
            first = panel * WIDTH
            _sum_block(rows, marks, top, bottom, panels[panel], bias[first:], own)
            for row in range(top, bottom):
                if first + WIDTH <= width:
                    store(result, row * width + first, load(own, (row - top) * WIDTH))
                else:
                    for j in range(width - first):
                        result[row, first + j] = own[row - top, j]
            done += bottom - top


# Counting references to the arrays, which `_nrt` turns off, would cost as much as the sums.
@loop(_nrt=False)
def _sum_block(
    rows: Floats, marks: Words, top: int, bottom: int, panel: Floats, bias: Floats, totals: Floats
) -> None:
    for start in range(0, len(marks), tuning.SPARSE_WORDS):
        for row in range(top, bottom):
            total = load(totals, (row - top) * WIDTH) if start else load(bias, 0)
            for word in range(start, min(start + tuning.SPARSE_WORDS, len(marks))):
                mark = marks[np.uint64(word), np.uint64(row)]  # unsigned indices need no check for wrapping
                while mark:
                    k = np.uint64(word * _WORD) + lowest_bit(mark)
                    total = add_scaled(total, rows[np.uint64(row), k], load(panel, k * np.uint64(WIDTH)))
                    mark &= mark - np.uint64(1)
            store(totals, (row - top) * WIDTH, total)
