"""Shortlists for small searches by distance on the CPU, where calls into torch would take most of the time.

Squared differences are summed directly. No term cancels another, so float32 errs by only a tiny share of each
distance, wherever the rows lie, and nothing needs to be centred or measured first.
"""

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.accel.selection import highest, not_below
from attractor_models.run import Array
from attractor_models.search.shortlist import Pairs

_UNDERFLOW = 1e-30  # More than a distance can lose to squares that are too small for float32.


class Direct:
    def __init__(self, rows: Tensor) -> None:
        self._columns = _columns_of(rows.numpy())

    def shortlist(self, cues: Tensor, k: int) -> Pairs:
        """All pairs that may be among their cue's k nearest."""
        nearness = _nearness(cues.contiguous().numpy(), self._columns)
        scores = torch.from_numpy(nearness)
        kth = nearness[np.arange(len(cues))[:, None], highest(scores, k).numpy()].min(1)
        floors = kth * (1 + 2.4e-7 * (len(self._columns) + 4)) - _UNDERFLOW
        pairs = not_below(scores, torch.from_numpy(floors), nearness.size)
        assert pairs is not None
        return Pairs(pairs[0], pairs[1])


@loop()
def _columns_of(rows: Array) -> Array:
    """The transpose, with columns of zeros up to a multiple of four."""
    columns = np.zeros((-(-rows.shape[1] // 4) * 4, len(rows)), np.float32)
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            columns[j, i] = rows[i, j]
    return columns


@loop(fastmath={"contract"})
def _nearness(cues: Array, columns: Array) -> Array:
    """(C, P): minus the squared distances. A pass takes four columns, to store its sums less often."""
    found, cue = np.zeros((len(cues), columns.shape[1]), np.float32), np.zeros(len(columns), np.float32)
    for c in range(len(cues)):
        for j in range(cues.shape[1]):
            cue[j] = cues[c, j]
        for first in range(len(columns) // 4):
            j = 4 * first
            q0, q1, q2, q3 = cue[j], cue[j + 1], cue[j + 2], cue[j + 3]
            for p in range(columns.shape[1]):
                w, x = q0 - columns[j, p], q1 - columns[j + 1, p]
                y, z = q2 - columns[j + 2, p], q3 - columns[j + 3, p]
                found[c, p] = found[c, p] - w * w - x * x - y * y - z * z
    return found
