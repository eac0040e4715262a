"""Where patterns and cues have only two values, the nearest pattern differs in the fewest bits."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.threads import slices
from attractor_models.run import Cues, Run, shared
from attractor_models.search.hamming import BitPatterns
from attractor_models.search.rows import blocks


class TwoValued(NamedTuple):
    packed: BitPatterns
    low: float
    high: float

    @classmethod
    def of(cls, rows: Tensor) -> Self | None:
        if len(rows) < tuning.PACK_FROM_PATTERNS or len(rows[:8].unique()) > 2:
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
