"""Where patterns and cues have only two values, the nearest pattern differs in the fewest bits."""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import slices
from attractor_models.run import Array, Cues, Run, shared
from attractor_models.search.hamming import BitPatterns


class TwoValued(NamedTuple):
    packed: BitPatterns
    low: float
    high: float

    @classmethod
    def of(cls, rows: Tensor) -> Self | None:
        if len(rows) < tuning.PACK_FROM_PATTERNS or len(np.unique(rows[:8].numpy())) > 2:
            return None
        low, high = (float(end) for end in rows.aminmax())
        bits = _as_bits(Cues(rows), low, high)
        return None if bits is None else cls(BitPatterns(bits), low, high)

    def nearest(self, cues: Cues, besides: Tensor | None, run: Run) -> Tensor | None:
        """None if the cues have other values."""
        bits, known = _as_bits(cues, self.low, self.high), None if cues.known is None else shared(cues.known)
        if bits is None:
            return None
        found, size = [], tuning.TERMS_A_REPORT // (self.packed.count * (self.packed.width + 64))
        for part in slices(len(bits), max(size, tuning.FEWEST_CUES)):
            run.progress(part.start / len(bits), "Searching")
            mask = known if known is None or len(known) == 1 else known[part]
            found.append(self.packed.nearest(bits[part], mask, None if besides is None else besides[part]))
        return torch.cat(found)


def _as_bits(cues: Cues, low: float, high: float) -> Tensor | None:
    """Where the values are `high`, or None if a known value is neither that nor `low`."""
    values = cues.values.contiguous().numpy()
    known = (
        np.ones((1, values.shape[1]), np.bool_)
        if cues.known is None
        else shared(cues.known).contiguous().numpy()
    )
    bits = np.empty(values.shape, np.bool_)
    return (
        torch.from_numpy(bits)
        if _compare(values, known, values.dtype.type(low), values.dtype.type(high), bits)
        else None
    )


@loop()
def _compare(values: Array, known: Array, low: float, high: float, bits: Array) -> bool:
    """Fills `bits`, and says whether all known values were low or high. `known` may be one row for all."""
    middle = (low + high) / 2
    for i in range(len(values)):
        row, mask, out, strays = values[i], known[i % len(known)], bits[i], False
        for j in range(len(row)):
            out[j] = row[j] > middle
            strays |= mask[j] & (row[j] != low) & (row[j] != high)
        if strays:
            return False
    return True
