"""Rows as int8 codes. Images and counts lose nothing by it, and int8 products are exact and fast."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.products import whole_beats_float
from attractor_models.accel.threads import parallel_map, shares, slices

MOST_COLUMNS = 32_768  # With this many, squared distances between codes still fit int32.
_ROUNDING = 1.5e-7  # The error of a value such as k / 255 in float32, as a share of the range.

Floats = NDArray[np.float64]


class Quantized(NamedTuple):
    """The rows are about centre + step * codes."""

    codes: Tensor  # (P, N) int8
    centre: float | Tensor  # one for all columns, or (N,)
    step: float
    # (P,) float64: the norm of each row's rounding error, in steps. Clipping to the range is not counted.
    errors: Tensor
    is_lossless: bool


def quantize(rows: Tensor, centre: float | Tensor, step: float, tolerance: float = 0.0) -> Quantized:
    """Each value as the nearest of 256 levels.

    The codes count as lossless if no value moves by more than `tolerance`. With no tolerance, they must give
    every float32 value back exactly.
    """
    if not rows.is_cpu:
        return _in_torch(rows, centre, step, tolerance)
    values, centres = rows.contiguous().numpy(), np.empty(rows.shape[1])
    codes, errors, centres[:] = np.empty(values.shape, np.int8), np.empty(len(values)), np.asarray(centre)
    misses = parallel_map(
        lambda part: _round(values[part], centres, step, tolerance, codes[part], errors[part]),
        shares(len(values), tuning.VALUES_A_THREAD // len(centres) + 1),
    )
    return Quantized(torch.from_numpy(codes), centre, step, torch.from_numpy(errors), not any(misses))


def lossless_codes(rows: Tensor) -> Quantized | None:
    """The codes, if all values lie on at most 256 evenly spaced levels and `is_fast(rows.device)`."""
    if not whole_beats_float(rows.device) or rows.shape[1] > MOST_COLUMNS or rows.dtype != torch.float32:
        return None
    values = rows.reshape(-1)[:: rows.numel() // tuning.LEVEL_SAMPLE | 1]
    drawn = values.cpu().numpy()
    if len(np.unique(drawn[:300])) > 256:  # This small sample quickly rules out most real-valued data.
        return None
    sample = np.unique(drawn).astype(np.float64)
    if not 2 <= len(sample) <= 256:
        return None
    found = _on_levels(rows, sample)
    if found is None:  # the sample may have missed the extremes
        low, high = torch.aminmax(rows)
        if low < sample[0] or high > sample[-1]:
            found = _on_levels(rows, np.union1d(sample, [float(low), float(high)]))
    return found


def _on_levels(rows: Tensor, levels: Floats) -> Quantized | None:
    span = float(levels[-1] - levels[0])
    steps = round(span / np.diff(levels).min())
    if steps > 255:
        return None
    step = span / steps
    found = quantize(rows, float(levels[0]) + (steps + 1) // 2 * step, step, _ROUNDING * span)
    return found if found.is_lossless else None


def _in_torch(rows: Tensor, centre: float | Tensor, step: float, tolerance: float) -> Quantized:
    codes = torch.empty(rows.shape, dtype=torch.int8, device=rows.device)
    errors, fits = rows.new_empty(len(rows), dtype=torch.float64), rows.new_ones((), dtype=torch.bool)
    for part in slices(len(rows), tuning.DEVICE_VALUES // 4 // max(rows.shape[1], 1) + 1):
        values = rows[part].double()
        levels = (values - centre).mul_(1 / step).clamp_(-128, 127)
        codes[part] = whole = levels.round()
        errors[part] = torch.linalg.vector_norm(levels - whole, dim=1)
        restored = whole.mul_(step).add_(centre)
        fits &= (values.sub(restored if tolerance else restored.float()).abs_() <= tolerance).all()
    return Quantized(codes, centre, step, errors, bool(fits))


@loop(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _round(
    values: NDArray[np.float32],
    centres: Floats,
    step: float,
    tolerance: float,
    codes: NDArray[np.int8],
    errors: Floats,
) -> int:
    """Fill in the codes and errors, and count the values that the codes do not give back."""
    misses, rate = 0, 1 / step
    for i in range(len(values)):
        row, out, square = values[i], codes[i], 0.0
        for j in range(len(row)):
            level = min(max((row[j] - centres[j]) * rate, -128.0), 127.0)
            code = np.rint(level)
            out[j], square = np.int32(code), square + (level - code) ** 2
            restored = centres[j] + step * code
            misses += not abs(row[j] - (restored if tolerance else np.float32(restored))) <= tolerance
        errors[i] = np.sqrt(square)
    return misses
