"""The memory to beat: answer each cue with the stored pattern that is nearest on the known values."""

from dataclasses import dataclass

import torch
from torch import Tensor

from attractor_models.memories.stored_patterns import StoredPatterns
from attractor_models.protocols import Ending, Recall
from attractor_models.run import Cues, Run


@dataclass(kw_only=True)
class Nearest(StoredPatterns):
    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        states = self.patterns.index_select(0, self.search.nearest(cues, run))
        if clamp and cues.known is not None:
            torch.where(cues.known, cues.values, states, out=states)
        steps = states.new_ones(len(states), dtype=torch.long)
        path = torch.stack([cues.values[:watch], states[:watch]]) if watch else None
        return Recall(states, torch.full_like(steps, Ending.SETTLED), steps, path)

    def are_fixed(self, patterns: Tensor, run: Run) -> Tensor:
        """Every stored pattern is nearest to itself."""
        return patterns.new_ones(len(patterns), dtype=torch.bool)
