"""The linear memory: the projection rule for real values (Kohonen 1972).

All that it knows of its patterns X is the one matrix X'X. A cue's answer is the blend c'X that fits its known
values best, and of equally good blends the one with the least |c|. For a whole cue that is W q, where
W = X'(XX')^+ X projects onto the patterns' span.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.threads import slices
from attractor_models.memories.settle import at_once
from attractor_models.memories.stored_patterns import packed, unpacked
from attractor_models.protocols import Coding, KeepsPatterns, Recall, Report
from attractor_models.run import Cues, Run, State, shared

# Of the trace, which is added to the diagonal. It is more than float64 rounds away, so dependent patterns can
# be factorised, and it drops the directions that hold only the rounding of float32.
_JITTER = 1e-13


@dataclass(kw_only=True)
class Linear(KeepsPatterns):
    """Up to as many patterns as values, X'X is held as its factor X, which is smaller."""

    ridge: float = 0.0

    @property
    def coding(self) -> Coding:
        return "real"

    def store(self, patterns: Tensor, run: Run) -> None:
        run.progress(0, "Storing")
        self._hold(patterns, _products(patterns, run) if len(patterns) > patterns.shape[1] else None)

    def store_after(self, before: Self, patterns: Tensor, added: Tensor, removed: Tensor, run: Run) -> None:
        """X'X is a sum over patterns. It is formed afresh only if subtracting would cancel most of it."""
        old = before._matrix if len(patterns) > patterns.shape[1] else None
        if old is None or removed.double().square().sum() > 0.9 * old.trace():
            self.store(patterns, run)
        else:
            lost = _products(removed, run.part("removed", 0, 0.5))
            self._hold(patterns, old - lost + _products(added, run.part("added", 0.5, 1)))

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        """Each different mask is a least-squares problem of its own."""
        whole = torch.ones_like(cues.values[:1], dtype=torch.bool)
        masks = whole if cues.known is None else shared(cues.known)
        groups = [torch.arange(len(cues.values), device=masks.device)]
        if len(masks) > 1:
            masks, mask_of, sizes = masks.unique(dim=0, return_inverse=True, return_counts=True)
            groups = list(mask_of.argsort().split(sizes.tolist()))
        states, done = torch.empty_like(cues.values), 0
        for known, group in zip(masks, groups, strict=True):
            for some in group.split(tuning.BLOCK_ROWS):
                run.progress(done / len(states), "Recalling")
                states[some] = self._solver(known)(cues.values[some][:, known].double()).float()
                done += len(some)
        return at_once(states, cues, clamp=clamp, watch=watch)

    def size_in_bytes(self) -> int:
        return (self.patterns if self._matrix is None else self._matrix).nbytes

    def state(self) -> State:
        return packed(self.patterns) | ({} if self._matrix is None else {"matrix": self._matrix})

    def load(self, state: State) -> None:
        self._hold(unpacked(state), state.get("matrix"))

    def report(self) -> Report:
        return Report()

    def _hold(self, patterns: Tensor, matrix: Tensor | None) -> None:
        self.patterns, self._matrix = patterns, matrix
        self._last: tuple[Tensor, Callable[[Tensor], Tensor]] | None = None

    def _solver(self, known: Tensor) -> Callable[[Tensor], Tensor]:
        """From (C, K) known values to (C, N) answers. That of the last mask is kept."""
        last = self._last
        if last is None or not torch.equal(last[0], known):
            last = self._last = known.clone(), self._factorise(known)
        return last[1]

    def _factorise(self, known: Tensor) -> Callable[[Tensor], Tensor]:
        """With A the known columns of X, the answer is q A'(AA')^+ X, or equally q (A'A)^+ A'X."""
        if self._matrix is not None:
            across = self._matrix[known]
        else:
            x = self.patterns.double()
            a = x[:, known]
            if len(a) <= a.shape[1]:
                by_pattern = self._inverse(a @ a.T)
                return lambda cues: by_pattern(cues @ a.T) @ x
            across = a.T @ x
        by_value = self._inverse(across[:, known])
        return lambda cues: by_value(cues) @ across

    def _inverse(self, gram: Tensor) -> Callable[[Tensor], Tensor]:
        gram.diagonal().add_(self.ridge + _JITTER * gram.trace() + 1e-200)
        root = torch.linalg.cholesky(gram)
        return lambda rows: torch.cholesky_solve(rows.T, root).T


def _products(patterns: Tensor, run: Run) -> Tensor:
    """X'X in float64."""
    total = patterns.new_zeros(patterns.shape[1], patterns.shape[1], dtype=torch.float64)
    for part in slices(len(patterns), tuning.BLOCK_ROWS):
        run.progress(part.start / len(patterns), "Storing")
        rows = patterns[part].double()
        total.addmm_(rows.T, rows)
    return total
