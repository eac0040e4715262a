"""What memories that keep their real-valued patterns have in common."""

import torch
from torch import Tensor

from attractor_models.accel.quantize import quantize
from attractor_models.protocols import Coding, KeepsPatterns, Report
from attractor_models.run import Run, State
from attractor_models.search import HasSearch, Patterns

_LEVEL = 1 / 255


class StoredPatterns(KeepsPatterns, HasSearch):
    @property
    def coding(self) -> Coding:
        return "real"

    @property
    def patterns(self) -> Tensor:  # type: ignore[override]
        return self.search.rows

    def store(self, patterns: Tensor, run: Run) -> None:
        self.search = Patterns(patterns)
        _ = self.search.two_valued  # packing belongs to storing, and not to the first recall
        run.progress(1.0, "Stored")

    def state(self) -> State:
        return packed(self.patterns)

    def load(self, state: State) -> None:
        self.store(unpacked(state), Run())

    def report(self) -> Report:
        return Report()


def packed(rows: Tensor) -> State:
    """For saving: a byte a value where that loses nothing, as with 8-bit images."""
    for some in rows[:1], rows:  # the first row alone rules out most other data
        if not (found := quantize(some, 128 * _LEVEL, _LEVEL)).is_lossless:
            return {"patterns": rows}
    return {"levels": found.codes.view(torch.uint8).add_(128)}


def unpacked(state: State) -> Tensor:
    return state["levels"].float().div_(255) if "levels" in state else state["patterns"]
