"""Rows as int8 codes. Images and counts lose nothing by it, and int8 products are exact and fast."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.accel.products import int8_is_fast
from attractor_models.accel.threads import parallel_map, shares

MOST_COLUMNS = 32_768  # squared distances between codes then fit int32
_ROUNDING = 1.5e-7  # of the range: what float32 does to k / 255


class Lattice(NamedTuple):
    """rows = centre + step * codes."""

    codes: Tensor  # (P, N) int8
    centre: float
    step: float


def find_lattice(rows: Tensor) -> Lattice | None:
    """The codes, if all values lie on 256 or fewer evenly spaced levels and int8 is fast on their device."""
    if not int8_is_fast(rows.device) or rows.shape[1] > MOST_COLUMNS or rows.dtype != torch.float32:
        return None
    values = rows.contiguous().numpy()
    sample = np.unique(values[:: max(1, values.size // 50_000)]).astype(np.float64)
    if not 2 <= len(sample) <= 256:
        return None
    lattice = _on_levels(values, sample)
    if lattice is None:  # the sample may have missed the extremes
        low, high = torch.aminmax(rows)
        if low < sample[0] or high > sample[-1]:
            lattice = _on_levels(values, np.union1d(sample, [float(low), float(high)]))
    return lattice


def _on_levels(values: NDArray[np.float32], levels: NDArray[np.float64]) -> Lattice | None:
    span = float(levels[-1] - levels[0])
    steps = round(span / np.diff(levels).min())
    if steps > 255:
        return None
    step, middle = span / steps, (steps + 1) // 2
    centre = float(levels[0]) + middle * step
    codes = np.empty(values.shape, np.int8)

    def misses(part: slice) -> int:
        return _encode(values[part].ravel(), centre, step, _ROUNDING * span, codes[part].ravel())

    if any(parallel_map(misses, shares(len(values), 2048))):
        return None
    return Lattice(torch.from_numpy(codes), centre, step)


@loop(fastmath=True, error_model="numpy")
def _encode(
    values: NDArray[np.float32], centre: float, step: float, slack: float, codes: NDArray[np.int8]
) -> int:
    misses = 0
    for k in range(len(values)):
        offset = values[k] - centre
        code = min(max(np.rint(offset / step), -128.0), 127.0)
        misses += abs(offset - code * step) > slack
        codes[k] = np.int32(code)
    return misses
