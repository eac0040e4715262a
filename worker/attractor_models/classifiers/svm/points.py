"""Rows prepared for products: whole numbers where they are such, and centred where they are not."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel.quantize import lossless_codes
from attractor_models.accel.threads import parallel_map, shares
from attractor_models.classifiers.svm import loops
from attractor_models.classifiers.svm.loops import Floats, Indices

PAD = 32  # rows; few distinct shapes mean few kernels for oneDNN to compile


@dataclass(frozen=True)
class Points:
    """Rows x = centre + step v, with x.z = step^2 v.w + shift(x) + shift(z).

    Centred or whole v keep |v|^2 + |w|^2 - 2 v.w from cancelling. `values` may end in spare rows.
    """

    values: Tensor  # v: int8, float32 or float64
    squares: Tensor  # |v|^2, in the type of a product of values
    shifts: Tensor
    step: float
    pull: Floats  # step * centre, so that shift(x) = pull.v + a constant

    def __len__(self) -> int:
        return self.squares.shape[0]

    def take(self, ids: Indices) -> "Points":
        if len(ids) and ids[-1] - ids[0] == len(ids) - 1 and (np.diff(ids) == 1).all():  # no need to copy
            run = slice(ids[0], ids[-1] + 1)
            return Points(self.values[padded(run)], self.squares[run], self.shifts[run], self.step, self.pull)
        index = torch.from_numpy(np.concatenate([ids, np.zeros(-len(ids) % PAD, np.int64)]))
        index = index.to(self.values.device)
        squares, shifts = (
            vector.index_select(0, index[: len(ids)]) for vector in (self.squares, self.shifts)
        )
        return Points(self.values.index_select(0, index), squares, shifts, self.step, self.pull)


def padded(rows: slice) -> slice:
    return slice(rows.start, rows.stop + (rows.start - rows.stop) % PAD)


def prepare(rows: Tensor, middle: Tensor, origin: Tensor | None, dtype: torch.dtype) -> Points:
    coded = lossless_codes(rows) if dtype == torch.float32 else None
    if coded:
        values, step = coded.codes, coded.step
        centre = torch.full((rows.shape[1],), float(coded.centre), dtype=torch.float64)
    else:
        values, step, centre = (rows - middle.to(dtype)).contiguous(), 1.0, middle.double()
    if origin is not None:
        centre = centre - origin
    pull = (step * centre).cpu().numpy()
    if rows.is_cpu:
        table, (lengths, dots) = values.numpy(), np.empty((2, len(rows)))
        parallel_map(
            lambda at: loops.measure_rows(table[at], pull, lengths[at], dots[at]), shares(len(rows), 4096)
        )
        squares, shifts = torch.from_numpy(lengths), torch.from_numpy(dots)
    else:
        squares, shifts = values.square().sum(1), values @ (step * centre).to(dtype)
    shifts = shifts + centre.square().sum() / 2
    return Points(values, squares.to(torch.int32 if coded else dtype), shifts.to(dtype), step, pull)
