"""The memory to beat: answer each cue with the stored pattern that is nearest on the known values."""

from dataclasses import dataclass

import torch
from torch import Tensor

from attractor_models.memories.settle import at_once
from attractor_models.memories.stored_patterns import StoredPatterns
from attractor_models.protocols import Recall
from attractor_models.run import Cues, Run
from attractor_models.search import Patterns, Similarity


@dataclass(kw_only=True)
class Nearest(StoredPatterns):
    similarity: Similarity = "euclidean"

    def store(self, patterns: Tensor, run: Run) -> None:
        self.search = Patterns(patterns, self.similarity)
        _ = self.search.two_valued  # packing belongs to storing, and not to the first recall
        run.progress(1.0, "Stored")

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        return at_once(self.read_out(cues, self.patterns, run), cues, clamp=clamp, watch=watch)

    def read_out(self, cues: Cues, targets: Tensor, run: Run) -> Tensor:
        return targets.index_select(0, self.search.nearest(cues, run))

    def are_fixed(self, patterns: Tensor, run: Run) -> Tensor:
        """By distance, every stored pattern is nearest to itself. By direction, a longer one may win."""
        if self.similarity in ("euclidean", "manhattan"):
            return patterns.new_ones(len(patterns), dtype=torch.bool)
        return (self.read_out(Cues(patterns), self.patterns, run) == patterns).all(1)
