"""How memories keep their patterns, what that costs, and how the set of them changes."""

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor

from attractor.specs.base import MemorySpec
from attractor_models.accel.quantize import quantize
from attractor_models.protocols import Coding, Incremental, KeepsPatterns, KnowsSize, Memory, Report
from attractor_models.run import Run, State
from attractor_models.search import HasSearch

_LEVEL = 1 / 255


class StoredPatterns(KeepsPatterns, HasSearch, ABC):
    @property
    def coding(self) -> Coding:
        return "real"

    @property
    def patterns(self) -> Tensor:  # type: ignore[override]
        return self.search.rows

    @abstractmethod
    def store(self, patterns: Tensor, run: Run) -> None:
        """Sets `search`."""

    def size_in_bytes(self) -> int:
        return self.patterns.nbytes

    def state(self) -> State:
        return packed(self.patterns)

    def load(self, state: State) -> None:
        self.store(unpacked(state), Run())

    def report(self) -> Report:
        return Report()


def size_in_bytes(memory: Memory) -> int:
    if isinstance(memory, KnowsSize):
        return memory.size_in_bytes()
    return sum(tensor.nbytes for tensor in memory.state().values())


def store_after(
    memory: Memory, spec: MemorySpec, before: Any, patterns: Tensor, added: Tensor, removed: Tensor, run: Run
) -> bool:
    """Stores patterns that differ by those rows from the ones in `before`. Says whether it had to retrain."""
    must_retrain = spec.must_retrain(forgets=len(removed) > 0)
    if isinstance(memory, Incremental) and not must_retrain:
        memory.store_after(before, patterns, added, removed, run)
    else:
        memory.store(patterns, run)
    return must_retrain


def packed(rows: Tensor) -> State:
    """For saving: a byte a value where that loses nothing, as with 8-bit images."""
    for some in rows[:1], rows:  # the first row alone rules out most other data
        if not (found := quantize(some, 128 * _LEVEL, _LEVEL)).is_lossless:
            return {"patterns": rows}
    return {"levels": found.codes.view(torch.uint8).add_(128)}


def unpacked(state: State) -> Tensor:
    return state["levels"].float().div_(255) if "levels" in state else state["patterns"]
