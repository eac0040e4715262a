"""Where patterns and cues have only two values, the nearest pattern differs in the fewest bits."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from attractor_models.run import Cues, shared
from attractor_models.search.hamming import BitPatterns
from attractor_models.search.rows import blocks

_WORTH_PACKING = 64  # patterns


class TwoValued(NamedTuple):
    packed: BitPatterns
    low: float
    high: float

    @classmethod
    def of(cls, rows: Tensor) -> Self | None:
        if len(rows) < _WORTH_PACKING or len(rows[:8].unique()) > 2:
            return None
        low, high = (float(end) for end in rows.aminmax())
        bits = _as_bits(Cues(rows), low, high)
        return None if bits is None else cls(BitPatterns(bits), low, high)

    def nearest(self, cues: Cues, besides: Tensor | None) -> Tensor | None:
        """None if the cues have other values."""
        bits, known = _as_bits(cues, self.low, self.high), None if cues.known is None else shared(cues.known)
        return None if bits is None else self.packed.nearest(bits, known, besides)


def _as_bits(cues: Cues, low: float, high: float) -> Tensor | None:
    """Where the values are `high`, or None if a known value is neither that nor `low`."""
    bits = torch.empty_like(cues.values, dtype=torch.bool)
    for part in blocks(bits):
        values = cues.values[part]
        stray = (values - low).mul_(values - high).abs_()
        if cues.known is not None:
            stray *= shared(cues.known[part]).float()
        if stray.amax() > 0:
            return None
        torch.gt(values, (low + high) / 2, out=bits[part])
    return bits
