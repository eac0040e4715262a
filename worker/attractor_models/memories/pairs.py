"""Any memory as one of pairs: a key recalls its target. In a sequence, each row's target is the next row.

A memory that can read out, as attention does, stores the keys and blends the targets by its weights for them.
Any other stores each key and its target as one pattern, and completes it with the target unknown.
"""

from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor

from attractor.specs.base import MemorySpec
from attractor_models.memories.stored_patterns import packed, size_in_bytes, store_after, unpacked
from attractor_models.protocols import Coding, Ending, KeepsPatterns, ReadsOut, Recall, Report
from attractor_models.registry import build
from attractor_models.run import Cues, Run, State


class Pairs(KeepsPatterns):
    """`patterns` are the (P, N) keys, and `targets` are (P, M), both in the memory's coding."""

    targets: Tensor

    def __init__(self, spec: MemorySpec) -> None:
        self._coding: Coding = build(spec).coding
        self.spec = spec.for_pairs()
        self.memory: Any = build(self.spec)

    @property
    def coding(self) -> Coding:
        return self._coding

    def store(self, patterns: Tensor, run: Run, targets: Tensor | None = None) -> None:
        """Without `targets`, the patterns are a sequence."""
        self._hold(patterns, targets)
        self.memory.store(self._stored(patterns, self.targets), self._hiding_targets(run))

    def store_changed(
        self, before: Self, kept: Tensor, patterns: Tensor, targets: Tensor | None, run: Run
    ) -> bool:
        """The first patterns are those that `kept` marks in `before`. Says whether it had to retrain."""
        self._hold(patterns, targets)
        is_old = torch.arange(len(patterns), device=kept.device) < kept.sum()
        if self.is_sequence and not isinstance(self.memory, ReadsOut):  # Some rows have a new successor.
            same = (self.targets[is_old] == before.targets[kept]).all(1)
            kept, is_old = kept.masked_scatter(kept, same), is_old.masked_scatter(is_old, same)
        stored = self._stored(patterns, self.targets)
        removed = self._stored(before.patterns[~kept], before.targets[~kept])
        run = self._hiding_targets(run)
        return store_after(self.memory, self.spec, before.memory, stored, stored[~is_old], removed, run)

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        """The states are (C, M) targets. There is no path to watch."""
        if isinstance(self.memory, ReadsOut):
            states = self.memory.read_out(cues, self.targets, run)
            steps = states.new_ones(len(states), dtype=torch.long)
            return Recall(states, torch.full_like(steps, Ending.SETTLED), steps)
        found = self.memory.recall(self._with_unknown_targets(cues), run, clamp=clamp)
        states = found.states[:, self.patterns.shape[1] :].contiguous()
        if self.memory.coding != self.coding:  # Least squares on spins. A tie goes to the background.
            states = torch.where(states > 1e-6, 1.0, -1.0)
        endings = found.endings.where(found.endings == Ending.CYCLE, Ending.SETTLED)
        return Recall(states, endings, found.steps)

    def replay(self, cues: Cues, length: int, run: Run, *, clamp: bool = True) -> Tensor:
        """(C, length, N): what follows each cue. Each answer is the next cue, with nothing to correct it."""
        frames = cues.values.new_empty(len(cues.values), length, self.patterns.shape[1])
        for step in range(length):
            stage = run.part(str(step), step / length, (step + 1) / length)
            stage.progress(0, "Replaying")
            cues = Cues(self.recall(cues, replace(stage, on_progress=None), clamp=clamp).states)
            frames[:, step] = cues.values
        return frames

    def size_in_bytes(self) -> int:
        has_targets = isinstance(self.memory, ReadsOut) and not self.is_sequence
        return size_in_bytes(self.memory) + has_targets * self.targets.nbytes

    def state(self) -> State:
        parts = {"memory": self.memory.state()}
        if not isinstance(self.memory, ReadsOut):
            parts["keys"] = self._packed(self.patterns)
        if not self.is_sequence:
            parts["targets"] = self._packed(self.targets)
        return {f"{part}.{name}": value for part, state in parts.items() for name, value in state.items()}

    def load(self, state: State) -> None:
        parts: dict[str, State] = {}
        for key, tensor in state.items():
            part, name = key.split(".", 1)
            parts.setdefault(part, {})[name] = tensor
        self.memory.load(parts["memory"])
        keys = unpacked(parts["keys"]).float() if "keys" in parts else self.memory.patterns
        self._hold(keys, unpacked(parts["targets"]).float() if "targets" in parts else None)

    def report(self) -> Report:
        """Without pictures of the weights, which would be of keys and targets end to end."""
        report: Report = self.memory.report()
        return replace(report, galleries={})

    def _hold(self, patterns: Tensor, targets: Tensor | None) -> None:
        self.patterns, self.is_sequence = patterns, targets is None
        self.targets = successors(patterns) if targets is None else targets

    def _packed(self, rows: Tensor) -> State:
        return {"patterns": rows.to(torch.int8)} if self.coding in ("spin", "bit") else packed(rows)

    def _stored(self, keys: Tensor, targets: Tensor) -> Tensor:
        return keys if isinstance(self.memory, ReadsOut) else torch.cat([keys, targets], 1)

    def _with_unknown_targets(self, cues: Cues) -> Cues:
        known = torch.ones_like(cues.values[:1], dtype=torch.bool) if cues.known is None else cues.known
        gaps = 0, self.targets.shape[1]
        values = torch.nn.functional.pad(cues.values, gaps)
        known = known[:1] if known.stride(0) == 0 else known
        return Cues(values, torch.nn.functional.pad(known, gaps).expand_as(values))

    def _hiding_targets(self, run: Run) -> Run:
        """For a memory that trains on its cues."""
        damage, width = run.corrupt, self.patterns.shape[1]

        def corrupt(joined: Tensor, generator: torch.Generator) -> Cues:
            keys = joined[:, :width].contiguous()
            return self._with_unknown_targets(damage(keys, generator) if damage else Cues(keys))

        return replace(run, corrupt=corrupt)


def successors(rows: Tensor) -> Tensor:
    """Each row's next. The last is followed by itself, unless it repeats a row and so closes a loop."""
    first_equal = int((rows == rows[-1]).all(1).byte().argmax())
    return torch.cat([rows[1:], rows[min(first_equal + 1, len(rows) - 1)][None]])
