"""Kernel values for many problems at a time, from whole matrices where those fit on the device."""

from collections.abc import Iterator, Sequence
from itertools import accumulate

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.smo import Blocks
from attractor_models.accel.threads import slices
from attractor_models.classifiers.svm.gram import Gram
from attractor_models.classifiers.svm.tiles import between
from attractor_models.run import Run


def room_on(device: torch.device) -> int:
    """The bytes allowed for kernel values. They depend on total and not on free memory, so results repeat."""
    if device.type != "cuda":
        return tuning.SVM_HOST_ROOM
    return int(tuning.SVM_DEVICE_SHARE * torch.cuda.get_device_properties(device).total_memory)


class KernelTable:
    """Several kernel matrices of one precision in one flat tensor, or one large matrix computed on demand.

    A row has an `id`, which is its index in its own matrix, and a `start`, which is its offset in the tensor.
    """

    def __init__(self, grams: Sequence[Gram], run: Run) -> None:
        self._gram, self.dtype, self.device = grams[0], grams[0].dtype, grams[0].rows.device
        self.room = room_on(self.device) // self.dtype.itemsize  # in values
        *self.firsts, total = accumulate((len(gram) ** 2 for gram in grams), initial=0)
        self.is_held = total <= self.room
        if self.is_held:
            self._values = torch.empty(total, dtype=self.dtype, device=self.device)
            for first, gram in zip(self.firsts, grams, strict=True):
                matrix = self._values[first : first + len(gram) ** 2].view(len(gram), -1)
                for band in slices(len(gram), 32 * max(1, tuning.DEVICE_VALUES // len(gram) // 32)):
                    run.progress((first + band.start * len(gram)) / total, "Computing the kernel")
                    matrix[band] = between(gram.kernel, gram.points.run(band), gram.points)

    @staticmethod
    def bytes_of(grams: Sequence[Gram]) -> int:
        return sum(len(gram) ** 2 * gram.dtype.itemsize for gram in grams)

    def blocks(self, ids: Tensor, starts: Tensor) -> Blocks:
        """The kernel among each problem's (B, Q) rows."""
        if self.is_held:
            return Blocks(self._values, starts, ids)
        count, size = ids.shape
        values = torch.empty(count, size, size, dtype=self.dtype, device=self.device)
        for problems, columns, tile in self._tiles(ids, starts, ids):
            values[problems, :, columns] = tile
        rows = torch.arange(count * size, device=self.device).view(count, size)
        return Blocks(values.view(-1), rows * size, rows[:1].expand(count, size))

    def add_rows(self, ids: Tensor, starts: Tensor, weights: Tensor, targets: Tensor, total: Tensor) -> None:
        """For each problem, in float64: total += weights @ K(its (B, M) rows, its (B, N) targets)."""
        for problems, columns, tile in self._tiles(ids, starts, targets):
            total[problems, columns] += torch.bmm(weights[problems, None], tile.double())[:, 0]

    def _tiles(self, ids: Tensor, starts: Tensor, targets: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
        (count, height), points = ids.shape, self._gram.points
        depth = 0 if self.is_held else points.values.shape[1]  # The rows themselves are gathered too.
        width = min(targets.shape[1], max(1, tuning.DEVICE_VALUES // (height + depth)))
        each = height * width + (height + width) * depth
        for problems in slices(count, max(1, tuning.DEVICE_VALUES // each)):
            sources = None if self.is_held else points.at(ids[problems])
            for columns in slices(targets.shape[1], width):
                if sources is None:
                    tile = self._values.take(starts[problems, :, None] + targets[problems, None, columns])
                else:
                    tile = between(self._gram.kernel, sources, points.at(targets[problems, columns]))
                yield problems, columns, tile
