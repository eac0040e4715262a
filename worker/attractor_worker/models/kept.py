"""What memories that keep their real-valued patterns have in common."""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_worker.models.compiled import share_threads
from attractor_worker.models.protocols import Coding, Report
from attractor_worker.models.run import Run, State
from attractor_worker.models.search import Patterns


class KeptPatterns:
    search: Patterns

    @property
    def coding(self) -> Coding:
        return "real"

    @property
    def patterns(self) -> Tensor:
        return self.search.rows

    def store(self, patterns: Tensor, run: Run) -> None:
        self.search = Patterns(patterns)
        self.search.prepare()
        run.progress(1.0, "Stored")

    def state(self) -> State:
        """A byte a value where that loses nothing, as with 8-bit images."""
        first = self.patterns[0]
        if not torch.equal((first * 255).round() / 255, first):
            return {"patterns": self.patterns}
        levels = torch.empty(self.patterns.shape, dtype=torch.uint8)
        share_threads()
        changed = _to_levels(self.patterns.cpu().contiguous().numpy(), levels.numpy())
        return {"patterns": self.patterns} if changed else {"levels": levels}

    def load(self, state: State) -> None:
        self.store(state["levels"].float().div_(255) if "levels" in state else state["patterns"], Run())

    def report(self) -> Report:
        return Report()


@numba.njit(nogil=True, cache=True, parallel=True)
def _to_levels(values: NDArray[np.float32], levels: NDArray[np.uint8]) -> int:
    """Fill in the nearest 255ths, and count the values that this changes: one pass to torch's eight."""
    changed, full = 0, np.float32(255)
    for row in numba.prange(len(values)):
        count = 0
        for i in range(values.shape[1]):
            level = min(max(np.rint(values[row, i] * full), np.float32(0)), full)
            levels[row, i] = np.int32(level)
            count += level / full != values[row, i]
        changed += count
    return changed
