"""What memories that keep their real-valued patterns have in common."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.accel.threads import parallel_map, shares
from attractor_models.protocols import Coding, KeepsPatterns, Report
from attractor_models.run import Run, State
from attractor_models.search import Patterns


class StoredPatterns(KeepsPatterns):
    search: Patterns

    @property
    def coding(self) -> Coding:
        return "real"

    @property
    def patterns(self) -> Tensor:  # type: ignore[override]
        return self.search.rows

    def store(self, patterns: Tensor, run: Run) -> None:
        self.search = Patterns(patterns)
        run.progress(1.0, "Stored")

    def state(self) -> State:
        return packed(self.patterns)

    def load(self, state: State) -> None:
        self.store(unpacked(state), Run())

    def report(self) -> Report:
        return Report()


def packed(rows: Tensor) -> State:
    """For saving: a byte a value where that loses nothing, as with 8-bit images."""
    if torch.equal((rows[:1] * 255).round() / 255, rows[:1]):
        values, levels = rows.cpu().contiguous().numpy(), np.empty(rows.shape, np.uint8)
        changed = parallel_map(
            lambda part: _to_levels(values[part].ravel(), levels[part].ravel()), shares(len(rows), 2048)
        )
        if not any(changed):
            return {"levels": torch.from_numpy(levels)}
    return {"patterns": rows}


def unpacked(state: State) -> Tensor:
    return state["levels"].float().div_(255) if "levels" in state else state["patterns"]


@loop(error_model="numpy")
def _to_levels(values: NDArray[np.float32], levels: NDArray[np.uint8]) -> int:
    """Fill in the nearest 255ths, and count the values that this changes: one pass to torch's eight."""
    changed, full = 0, np.float32(255)
    for i in range(len(values)):
        level = min(max(np.rint(values[i] * full), np.float32(0)), full)
        levels[i] = np.int32(level)
        changed += level / full != values[i]
    return changed
