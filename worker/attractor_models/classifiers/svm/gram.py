"""The kernel matrix of a set of rows, computed on demand in the lowest precision that is good enough."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.classifiers.svm import fused_kernel, loops, tiles
from attractor_models.classifiers.svm.kernels import Kernel
from attractor_models.classifiers.svm.loops import Array, Floats, Indices
from attractor_models.classifiers.svm.points import Points, middle_of, prepare
from attractor_models.protocols import ModelError


class Sizes(NamedTuple):
    mean: float
    root_mean_square: float
    largest: float


@dataclass
class Gram:
    """The kernel matrix of some of `rows`, which is never held whole. `add_rows` needs rows on the CPU."""

    kernel: Kernel
    rows: Tensor
    ids: Indices  # The indices in `rows` that this matrix covers.
    middle: Floats  # Subtracted from real-valued rows before they are multiplied, to avoid cancellation.
    origin: Tensor | None  # The point from which the kernel measures rows. None means zero.
    points: Points
    errors: tuple[float, float]  # The typical and the worst rounding error of one kernel value.

    @classmethod
    def of(
        cls, kernel: Kernel, rows: Tensor, origin: Tensor | None = None, typical: int | None = None
    ) -> "Gram":
        """The kernel matrix of all of `rows`.

        Only the first `typical` rows are used to centre the data. In prediction these are the support
        vectors, so an outlier among the queries cannot make the other queries less accurate.
        """
        leading = rows[:typical] if typical else rows
        middle = middle_of(leading[:: max(1, len(leading) // 32)].cpu().contiguous().numpy())
        terms = len(leading) * len(rows) * (rows.shape[1] + tuning.SVM_FORMULA_TERMS)
        points = prepare(
            rows, middle, origin, torch.float64 if terms < tuning.SVM_FLOAT32_FROM else torch.float32
        )
        return cls(kernel, rows, np.arange(len(rows)), middle, origin, points, (0, 0)).using(kernel)

    def using(self, kernel: Kernel) -> "Gram":
        """The matrix of another kernel on the same prepared rows.

        Float32 is first compared with float64 on a sample that includes the longest rows. That measures its
        rounding errors, and the result is in float64 if they are too large.
        """
        gram = self._with(self.ids, self.points, kernel)
        if gram.is_precise:
            if not gram.largest < 1e150:
                raise ModelError(
                    "The kernel's values overflow. Scale the features (data.scale), or lower gamma or degree."
                )
            error = 1e-16 * gram.sizes.root_mean_square
            gram.errors = error, error
            return gram
        count = tuning.SVM_TRIAL_ROWS // (1 if self.rows.shape[1] < 2048 else 4)
        tried = np.zeros(len(self), np.bool_)
        tried[self.points.squares.topk(min(len(self), count // 6)).indices.cpu().numpy()] = True
        tried[np.arange(count) * (len(self) - 1) // (count - 1)] = True
        sample = gram.take(tried.nonzero()[0])
        exact = sample.precise()
        _, typical, worst = _sizes((exact.block().cpu().numpy() - sample.block().cpu().numpy()).ravel())
        if not worst <= 1e-3 * exact.largest < 1e20:
            return gram.precise()
        gram.errors = typical, worst
        return gram

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def dtype(self) -> torch.dtype:
        return self.points.dtype

    @property
    def is_precise(self) -> bool:
        return self.dtype == torch.float64

    @property
    def is_expensive(self) -> bool:
        """Whether computing a value costs clearly more than copying it from across the diagonal."""
        return self.points.cost > tuning.SVM_MIRROR_FROM_BYTES

    @property
    def is_cheap(self) -> bool:
        """Whether recomputing kernel rows is about as fast as reading them from a cache would be."""
        is_sparse = tiles.is_sparse_gaussian(self.kernel, self.points)
        return self._is_fused or (is_sparse and self.points.cost <= 4 * tuning.SVM_FUSED_COLUMNS)

    @property
    def _is_fused(self) -> bool:
        single = self.kernel.type in fused_kernel.KERNELS and not self.is_precise
        return single and self.rows.shape[1] <= tuning.SVM_FUSED_COLUMNS

    @cached_property
    def diagonal(self) -> Tensor:
        points = self.points
        return self.kernel(
            lambda: points.squares.double() * points.step**2 + 2 * points.shifts.double(),
            lambda: torch.zeros(len(points), dtype=torch.float64, device=self.rows.device),
        )

    @cached_property
    def sizes(self) -> Sizes:
        """The magnitudes of the values K(x, x) on the diagonal."""
        return Sizes(*_sizes(self.diagonal.cpu().numpy()))

    @property
    def largest(self) -> float:
        return self.sizes.largest

    def take(self, ids: Indices) -> "Gram":
        return self._with(self.ids[ids], self.points.take(ids), self.kernel)

    def precise(self) -> "Gram":
        """The same matrix in float64."""
        if self.is_precise:
            return self
        rows = self.rows.index_select(0, torch.from_numpy(self.ids).to(self.rows.device))
        points = prepare(rows, self.middle, self.origin, torch.float64)
        return self._with(self.ids, points, self.kernel).using(self.kernel)

    def on_host(self) -> "Gram":
        rows, origin = self.rows.cpu(), None if self.origin is None else self.origin.cpu()
        points = prepare(rows, self.middle, origin, self.dtype)
        gram = Gram(self.kernel, rows, np.arange(len(rows)), self.middle, origin, points, (0, 0))
        return gram.take(self.ids).using(self.kernel)

    def _with(self, ids: Indices, points: Points, kernel: Kernel) -> "Gram":
        return Gram(kernel, self.rows, ids, self.middle, self.origin, points, self.errors)

    def noise(self, weights: Floats) -> float:
        """An estimate of the largest rounding error in a sum of kernel values with these weights."""
        return sum_error(self.errors, weights)

    def plain(self, ids: Indices) -> Tensor:
        """The original rows at `ids` in float64, minus the origin."""
        rows = self.rows.index_select(0, torch.from_numpy(self.ids[ids]).to(self.rows.device)).double()
        return rows if self.origin is None else rows.sub_(self.origin)

    def block(self, sources: Points | None = None, targets: Points | None = None) -> Tensor:
        """K(sources, targets) as one tensor. Each argument defaults to all the rows of this matrix."""
        left = self.points if sources is None else sources
        right = self.points if targets is None else targets
        is_one_tile = len(left) * len(right) <= tuning.SVM_VALUES_A_THREAD
        if (is_one_tile and not tiles.is_gaussian(self.kernel, left)) or not self.rows.is_cpu:
            return tiles.between(self.kernel, left, right)
        out = self.points.host_array(len(left), len(right))
        if left is right is self.points and self.is_expensive and len(left) > tuning.SVM_BAND:
            self.fill_by_symmetry(out, 0)
        else:
            slots = np.arange(len(left))
            parallel_map(
                lambda share: tiles.compute(self.kernel, left, right.run(share), (out, slots, share.start)),
                self.shares(len(right), len(left)),
            )
        return torch.from_numpy(out)

    def fill_by_symmetry(self, table: Array, corner: int) -> None:
        """Write the whole matrix to table[corner:, corner:], by computing the upper half and mirroring it."""
        points, out, width = self.points, table[corner:, corner:], tuning.CACHED_VALUES // tuning.SVM_BAND

        def fill_and_mirror(band: slice) -> None:
            sources, slots = points.run(band), corner + np.arange(band.start, band.stop)
            for start in range(band.start, len(self), width):
                stop = min(start + width, len(self))
                tiles.compute(
                    self.kernel, sources, points.run(slice(start, stop)), (table, slots, corner + start)
                )
                below = slice(max(start, band.stop), stop)
                loops.transpose(out[band, below], out[below, band])

        parallel_map(fill_and_mirror, slices(len(self), tuning.SVM_BAND))

    def add_rows(
        self, sources: Points, weights: Floats, total: Floats, keep: tuple[Array, Indices] | None = None
    ) -> None:
        """total += weights @ K(sources, all rows).

        If `keep` is (table, slots), the kernel row of source i is also stored in table[slots[i]].
        """
        if not len(sources):
            return
        if self.kernel.type == "linear":
            tiles.add_linear_rows(sources, weights * self.kernel.weight, self.points, total)
            return
        parts = self.shares(len(self), len(sources))
        if self._is_fused and not keep:
            fused_kernel.add_rows(self.kernel, sources, weights, self._strips, parts, total)
            return

        def add(share: slice) -> None:
            place = (*keep, share.start) if keep else None
            tiles.compute(self.kernel, sources, self.points.run(share), place, weights, total[share])

        parallel_map(add, parts)

    def shares(self, columns: int, rows: int) -> list[slice]:
        """Divide a block's columns among the threads, unless it is too small to be worth waking them."""
        least, unit = tuning.SVM_VALUES_A_THREAD, 4 * tuning.SVM_ROW_MULTIPLE
        if self._is_fused:
            least, unit = tuning.SVM_FUSED_VALUES_A_THREAD, tuning.SVM_STRIP
        return shares(columns, unit) if rows * columns > least else [slice(0, columns)]

    @cached_property
    def _strips(self) -> Array:
        return fused_kernel.strips_of(self.kernel, self.points)


@loop(error_model="numpy")
def _sizes(values: Floats) -> tuple[float, float, float]:
    """The mean, root mean square and maximum of the absolute values. Any NaN makes all three NaN."""
    total, squares, largest = 0.0, 0.0, 0.0
    for value in values:
        total, squares, largest = total + abs(value), squares + value**2, max(largest, abs(value))
    return total / len(values), (squares / len(values)) ** 0.5, total if np.isnan(total) else largest


@loop()
def sum_error(errors: tuple[float, float], weights: Floats) -> float:
    """An estimate of the largest error in a weighted sum, from the typical and the worst error of a term.

    It is three standard deviations of independent errors, plus the worst error on the largest weight.
    """
    squares, largest = 0.0, 0.0
    for weight in weights:
        squares, largest = squares + weight**2, max(largest, abs(weight))
    return float(3 * errors[0] * squares**0.5 + errors[1] * largest)
