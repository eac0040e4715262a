"""Kernel values between rows, a tile at a time, in the cheapest arithmetic that the rows allow."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.products import product, whole_product
from attractor_models.accel.threads import parallel_map, shares, slices
from attractor_models.classifiers.svm import fused_kernel, loops
from attractor_models.classifiers.svm.kernels import Kernel
from attractor_models.classifiers.svm.loops import Array, Floats, Indices
from attractor_models.classifiers.svm.points import Points, middle_of, prepare
from attractor_models.protocols import ModelError

_NO_SUMS = np.empty(0)
_NOWHERE = np.empty((0, 0), np.float32), np.empty(0, np.int64), 0


class Sizes(NamedTuple):
    mean: float
    root_mean_square: float
    largest: float


@dataclass
class Gram:
    """The kernel matrix of some of `rows`, which is never held whole. `add_rows` needs rows on the CPU."""

    kernel: Kernel
    rows: Tensor
    ids: Indices  # which of `rows`
    middle: Floats  # what is taken from real-valued rows before they are multiplied
    origin: Tensor | None  # where dot products are taken from, if not from zero
    points: Points
    roughness: tuple[float, float]  # the typical and the worst rounding error of one value

    @classmethod
    def of(
        cls, kernel: Kernel, rows: Tensor, origin: Tensor | None = None, typical: int | None = None
    ) -> "Gram":
        """Only the first `typical` rows decide the middle, so an outlier after them harms no other row."""
        leading = rows[:typical] if typical else rows
        middle = middle_of(leading[:: max(1, len(leading) // 32)].cpu().contiguous().numpy())
        terms = len(leading) * len(rows) * (rows.shape[1] + tuning.SVM_FORMULA_TERMS)
        points = prepare(
            rows, middle, origin, torch.float64 if terms < tuning.SVM_FLOAT32_FROM else torch.float32
        )
        return cls(kernel, rows, np.arange(len(rows)), middle, origin, points, (0, 0)).using(kernel)

    def using(self, kernel: Kernel) -> "Gram":
        """Another kernel on the same prepared rows. Float32 is used only if it passes a trial on a few."""
        gram = self._with(self.ids, self.points, kernel)
        if gram.is_precise:
            if not gram.largest < 1e150:
                raise ModelError(
                    "The kernel's values overflow. Scale the features (data.scale), or lower gamma or degree."
                )
            error = 1e-16 * gram.sizes.root_mean_square
            gram.roughness = error, error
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
        gram.roughness = typical, worst
        return gram

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def dtype(self) -> torch.dtype:
        return self.points.shifts.dtype

    @property
    def is_precise(self) -> bool:
        return self.dtype == torch.float64

    @property
    def is_expensive(self) -> bool:
        """Whether computing a value costs clearly more than copying it from across the diagonal."""
        return self.points.cost > tuning.SVM_MIRROR_FROM_BYTES

    @property
    def is_cheap(self) -> bool:
        """Whether a sum of rows is computed about as fast as it would be fetched from memory."""
        return self._is_fused or (self._is_listed and self.points.cost <= 4 * tuning.SVM_FUSED_COLUMNS)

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
        """The sizes of the values on the diagonal."""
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
        return Gram(kernel, self.rows, ids, self.middle, self.origin, points, self.roughness)

    def noise(self, weights: Floats) -> float:
        """About the most that rounding adds to a sum of kernel values with these weights."""
        return rounding(self.roughness, weights)

    def plain(self, ids: Indices) -> Tensor:
        """Some rows in float64, as seen from the origin."""
        rows = self.rows.index_select(0, torch.from_numpy(self.ids[ids]).to(self.rows.device)).double()
        return rows if self.origin is None else rows.sub_(self.origin)

    def host_array(self, rows: int, columns: int) -> Array:
        """Room for kernel values. Unlike torch, numpy asks for huge pages, which are cheaper to touch."""
        return np.empty((rows, columns), np.float64 if self.is_precise else np.float32)

    def block(self, sources: Points | None = None, targets: Points | None = None) -> Tensor:
        """K(sources, targets), whole. Either is all of this matrix's rows unless given."""
        left = self.points if sources is None else sources
        right = self.points if targets is None else targets
        is_one_tile = len(left) * len(right) <= tuning.SVM_VALUES_A_THREAD and not self._is_gaussian
        if is_one_tile or not self.rows.is_cpu:
            return self.between(left, right)
        out = self.host_array(len(left), len(right))
        if left is right is self.points and self.is_expensive and len(left) > tuning.SVM_BAND:
            self.fill_by_symmetry(out, 0)
        else:
            slots = np.arange(len(left))
            parallel_map(
                lambda share: self._compute(left, right.run(share), (out, slots, share.start)),
                self.shares(len(right), len(left)),
            )
        return torch.from_numpy(out)

    def fill_by_symmetry(self, table: Array, corner: int) -> None:
        """table[corner:, corner:] = the whole matrix, of which half is computed."""
        points, out, width = self.points, table[corner:, corner:], tuning.CACHED_VALUES // tuning.SVM_BAND

        def fill_and_mirror(band: slice) -> None:
            sources, slots = points.run(band), corner + np.arange(band.start, band.stop)
            for start in range(band.start, len(self), width):
                stop = min(start + width, len(self))
                self._compute(sources, points.run(slice(start, stop)), (table, slots, corner + start))
                below = slice(max(start, band.stop), stop)
                loops.transpose(out[band, below], out[below, band])

        parallel_map(fill_and_mirror, slices(len(self), tuning.SVM_BAND))

    def add_rows(
        self, sources: Points, weights: Floats, total: Floats, keep: tuple[Array, Indices] | None = None
    ) -> None:
        """total += weights @ K(sources, all rows). With `keep`, row i is also left in table[slots[i]]."""
        if not len(sources):
            return
        if self.kernel.type == "linear":
            _add_plane(sources, weights * self.kernel.weight, self.points, total)
            return
        parts = self.shares(len(self), len(sources))
        if self._is_fused and not keep:
            fused_kernel.add_rows(self.kernel, sources, weights, self._strips, parts, total)
            return

        def add(share: slice) -> None:
            place = (*keep, share.start) if keep else _NOWHERE
            self._compute(sources, self.points.run(share), place, weights, total[share])

        parallel_map(add, parts)

    def shares(self, columns: int, rows: int) -> list[slice]:
        """Each thread's columns, or all of them where waking a thread would cost more than it saves."""
        least, unit = tuning.SVM_VALUES_A_THREAD, 4 * tuning.SVM_ROW_MULTIPLE
        if self._is_fused:
            least, unit = tuning.SVM_FUSED_VALUES_A_THREAD, tuning.SVM_STRIP
        return shares(columns, unit) if rows * columns > least else [slice(0, columns)]

    def _compute(
        self,
        left: Points,
        right: Points,
        keep: tuple[Array, Indices, int],
        weights: Floats = _NO_SUMS,
        total: Floats = _NO_SUMS,
    ) -> None:
        """K(left, right) on one thread of the CPU, to be kept, or added up, or both.

        With slots in `keep`, row i is left in table[slots[i], start:]. With weights, total += weights @ K.
        """
        gamma = self.kernel.gamma * left.step**2
        if self._is_listed:
            sources, targets = ((side.values.numpy(), side.squares.numpy()) for side in (left, right))
            loops.gaussian_of_codes(sources, targets, gamma, keep, weights, total)
            return
        table, is_kept = keep[0], len(keep[1]) > 0
        for rows, columns in _tiles(len(left), len(right)):
            some, others = left.run(rows), right.run(columns)
            slots, start = (keep[1][rows], keep[2] + columns.start) if is_kept else (np.arange(len(some)), 0)
            if not len(table):  # The first tile is the largest.
                table = self.host_array(len(some), len(others))
            if self._is_gaussian:
                parts = _products(some, others).numpy(), some.squares.numpy(), others.squares.numpy()
                loops.gaussian(*parts, gamma, table, slots, start)
            else:
                table[slots, start : start + len(others)] = self.between(some, others).numpy()
            if len(weights):
                loops.add_rows(table, slots, weights[rows], start, total[columns])

    @property
    def _is_listed(self) -> bool:
        """Whether one compiled loop takes int8 codes all the way to kernel values."""
        return self._is_gaussian and self.points.are_listed

    @property
    def _is_gaussian(self) -> bool:
        """Whether one compiled loop takes products to kernel values."""
        return self.kernel.type == "rbf" and self.kernel.weight == 1 and not self.is_precise

    def between(self, left: Points, right: Points) -> Tensor:
        """K(left, right) in one piece, on any device. Each may hold rows for many problems."""
        products = _products(left, right)[..., : left.squares.shape[-1], : right.squares.shape[-1]]
        unit = left.step**2

        def dots() -> Tensor:
            return torch.add(right.shifts.unsqueeze(-2), products, alpha=unit).add_(left.shifts.unsqueeze(-1))

        def distances() -> Tensor:
            whole = torch.sub(right.squares.unsqueeze(-2), products, alpha=2).add_(left.squares.unsqueeze(-1))
            return whole if unit == 1 and whole.is_floating_point() else whole.to(self.dtype).mul_(unit)

        return self.kernel(dots, distances)

    @cached_property
    def _strips(self) -> Array:
        return fused_kernel.strips_of(self.kernel, self.points)


def _tiles(rows: int, columns: int) -> Iterator[tuple[slice, slice]]:
    """Tiles small enough to stay in the cache, and large enough that threads seldom wait for the GIL."""
    area = tuning.CACHED_VALUES
    most = max(tuning.SVM_TILE_ROWS, area // 4 // max(columns, 1))
    bands = math.ceil(rows / most) or 1  # They are of equal height, so that the last is no sliver.
    height = tuning.SVM_ROW_MULTIPLE * (math.ceil(rows / bands / tuning.SVM_ROW_MULTIPLE) or 1)
    width = 1 << (area // max(height, 2 * tuning.SVM_ROW_MULTIPLE)).bit_length() - 1
    return ((band, part) for part in slices(columns, width) for band in slices(rows, height))


def _products(left: Points, right: Points) -> Tensor:
    return (whole_product if left.values.dtype == torch.int8 else product)(left.values, right.values)


@loop(error_model="numpy")
def _sizes(values: Floats) -> tuple[float, float, float]:
    """The `Sizes` of their absolute values. NaN counts as the largest."""
    total, squares, largest = 0.0, 0.0, 0.0
    for value in values:
        total, squares, largest = total + abs(value), squares + value**2, max(largest, abs(value))
    return total / len(values), (squares / len(values)) ** 0.5, total if np.isnan(total) else largest


@loop()
def rounding(roughness: tuple[float, float], weights: Floats) -> float:
    """About the most that errors of this roughness add to a sum with these weights."""
    squares, largest = 0.0, 0.0
    for weight in weights:
        squares, largest = squares + weight**2, max(largest, abs(weight))
    return float(3 * roughness[0] * squares**0.5 + roughness[1] * largest)


def _add_plane(sources: Points, weights: Floats, targets: Points, total: Floats) -> None:
    """Under the linear kernel the sources sum to one normal vector, and no kernel value is needed."""
    values, mass = targets.values.numpy(), weights.sum()
    normal = np.zeros(values.shape[1])
    loops.add_rows(sources.values.numpy(), np.arange(len(sources)), weights, 0, normal)
    total += (normal * targets.pull).sum() + mass * np.square(targets.pull / targets.step).sum()
    normal = normal * targets.step**2 + mass * targets.pull
    parts = shares(len(targets), max(1, tuning.VALUES_A_THREAD // len(normal)))
    parallel_map(lambda part: loops.add_dots(values[part], normal, total[part]), parts)
