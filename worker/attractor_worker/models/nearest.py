"""The memory to beat: answer each cue with the stored pattern that is nearest on the known values."""

from dataclasses import dataclass

import torch
from torch import Tensor

from attractor_worker.models.compact import compact, stored_patterns
from attractor_worker.models.protocols import Coding, Ending, Recall, Report
from attractor_worker.models.run import Cues, Run, State
from attractor_worker.models.search import Patterns


@dataclass(kw_only=True)
class Nearest:
    @property
    def coding(self) -> Coding:
        return "real"

    def store(self, patterns: Tensor, run: Run) -> None:
        self.search = Patterns(patterns)
        run.progress(1.0, "Stored")

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        states = self.search.rows.index_select(0, self.search.nearest(cues, run))
        if clamp and cues.known is not None:
            torch.where(cues.known, cues.values, states, out=states)
        steps = states.new_ones(len(states), dtype=torch.long)
        path = torch.stack([cues.values[:watch], states[:watch]]) if watch else None
        return Recall(states, torch.full_like(steps, Ending.SETTLED), steps, path)

    def fixed(self, patterns: Tensor) -> Tensor:
        """Every stored pattern is nearest to itself."""
        return patterns.new_ones(len(patterns), dtype=torch.bool)

    def state(self) -> State:
        return compact(self.search.rows)

    def load(self, state: State) -> None:
        patterns = stored_patterns(state)
        assert patterns is not None
        self.search = Patterns(patterns)

    def report(self) -> Report:
        return Report()
