"""What memories that keep their real-valued patterns have in common."""

import torch
from torch import Tensor

from attractor_worker.models.protocols import Coding, Report
from attractor_worker.models.run import Run, State
from attractor_worker.models.search import Patterns
from attractor_worker.models.search.view import VALUES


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
        levels = torch.empty_like(self.patterns, dtype=torch.uint8)
        size = max(1, VALUES // levels.shape[1])
        for part, out in zip(self.patterns.split(size), levels.split(size), strict=True):
            whole = (part * 255).round_().clamp_(0, 255)
            out.copy_(whole)
            if whole.div_(255).sub_(part).abs_().amax() > 0:
                return {"patterns": self.patterns}
        return {"levels": levels}

    def load(self, state: State) -> None:
        self.store(state["levels"].float().div_(255) if "levels" in state else state["patterns"], Run())

    def report(self) -> Report:
        return Report()
