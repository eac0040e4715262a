"""Rows prepared for fast, accurate dot products: as int8 codes if that is lossless, and otherwise centred."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning, wide_sums
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.products import int8_is_fast
from attractor_models.accel.quantize import lossless_codes
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.classifiers.svm import loops
from attractor_models.classifiers.svm.loops import Array, Floats, Indices


@dataclass(slots=True)
class Points:
    """Rows written as x = centre + step v. For two rows x and z, x.z = step^2 v.w + shift(x) + shift(z).

    The v are either centred or integers, so that |v|^2 + |w|^2 - 2 v.w loses no digits to cancellation.
    `values` may end in padding rows, which round a product's shape up to one that oneDNN has already
    compiled.
    """

    values: Tensor  # v: int8, float32 or float64
    squares: Tensor  # |v|^2, in the type of a product of values
    shifts: Tensor
    step: float
    pull: Floats  # step * centre, so that shift(x) = pull.v + a constant
    cost: float  # The time of one dot product, as the bytes in a float32 row that would take as long.

    @property
    def are_sparse(self) -> bool:
        """Whether their products go to `wide_sums`, which skips the commonest value as if it were zero."""
        return _are_sparse(self.values)

    @property
    def dtype(self) -> torch.dtype:
        """The precision of their kernel values."""
        return self.shifts.dtype

    def host_array(self, rows: int, columns: int) -> Array:
        """An empty array for kernel values. Unlike torch, numpy asks for huge pages, which fault less."""
        return np.empty((rows, columns), np.float64 if self.dtype == torch.float64 else np.float32)

    def __len__(self) -> int:
        return self.squares.shape[0]

    def take(self, ids: Indices) -> "Points":
        if len(ids) and ids[-1] - ids[0] == len(ids) - 1 and (ids[1:] > ids[:-1]).all():
            return self.run(slice(int(ids[0]), int(ids[-1]) + 1))
        index = torch.from_numpy(
            np.concatenate([ids, np.zeros(-len(ids) % tuning.SVM_ROW_MULTIPLE, np.int64)])
        )
        index = index.to(self.values.device)
        own = index[: len(ids)]
        squares, shifts = self.squares.index_select(0, own), self.shifts.index_select(0, own)
        return Points(self.values.index_select(0, index), squares, shifts, self.step, self.pull, self.cost)

    def at(self, ids: Tensor) -> "Points":
        """The rows at an index tensor of any shape, such as (problems, rows)."""
        return Points(self.values[ids], self.squares[ids], self.shifts[ids], self.step, self.pull, self.cost)

    def run(self, rows: slice) -> "Points":
        """A range of consecutive rows, as a view."""
        if rows.stop - rows.start == len(self):
            return self
        padded = slice(rows.start, rows.stop + (rows.start - rows.stop) % tuning.SVM_ROW_MULTIPLE)
        return Points(
            self.values[padded], self.squares[rows], self.shifts[rows], self.step, self.pull, self.cost
        )


def prepare(rows: Tensor, middle: Floats, origin: Tensor | None, dtype: torch.dtype) -> Points:
    """The rows as int8 codes, if `dtype` is float32 and codes are lossless and fast. Else rows - middle."""
    if coded := lossless_codes(rows) if dtype == torch.float32 else None:
        values, step, centre = coded.codes, coded.step, np.full(rows.shape[1], coded.centre)
    else:
        values, step, centre = (
            (rows - torch.from_numpy(middle).to(rows.device, dtype)).contiguous(),
            1.0,
            middle,
        )
    if origin is not None:
        centre = centre - origin.cpu().numpy()
    pull, constant = step * centre, centre @ centre / 2
    lengths, dots = measure(values, pull)
    cost = (
        tuning.SVM_LISTED_PAIR_BYTES * wide_sums.mean_length(values.numpy())
        if _are_sparse(values)
        else values.shape[1] * values.element_size()
    )
    squares = lengths.to(torch.int32 if coded else dtype)
    return Points(values, squares, (dots + constant).to(dtype), step, pull, cost)


def _are_sparse(values: Tensor) -> bool:
    return values.dtype == torch.int8 and values.is_cpu and not int8_is_fast(values.device)


def measure(rows: Tensor, direction: Floats) -> tuple[Tensor, Tensor]:
    """In float64: each row's squared length, and its product with the direction."""
    if not rows.is_cpu:
        vector = torch.from_numpy(direction).to(rows.device)
        parts = (
            rows[part].double() for part in slices(len(rows), tuning.DEVICE_VALUES // 4 // len(direction) + 1)
        )
        squares, products = zip(*((part.square().sum(1), part @ vector) for part in parts), strict=True)
        return torch.cat(squares), torch.cat(products)
    table, (lengths, dots) = rows.contiguous().numpy(), np.empty((2, len(rows)))
    parallel_map(
        lambda at: loops.measure_rows(table[at], direction, lengths[at], dots[at]),
        shares(len(table), tuning.VALUES_A_THREAD // len(direction) + 1),
    )
    return torch.from_numpy(lengths), torch.from_numpy(dots)


@loop()
def middle_of(sample: Array) -> Floats:
    """A robust centre: the mean of the half of the rows with the smallest norms, rounded to float32."""
    lengths, total, count = np.empty(len(sample)), np.zeros(sample.shape[1]), 0
    loops.measure_rows(sample, total, lengths, np.empty(len(sample)))
    for i in range(len(sample)):
        if 2 * (lengths < lengths[i]).sum() < len(sample):
            count += 1
            for j in range(len(total)):
                total[j] += sample[i, j]
    for j in range(len(total)):
        total[j] = np.float32(total[j] / count)
    return total
