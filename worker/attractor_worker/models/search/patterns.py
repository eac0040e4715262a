"""Finds the stored patterns that are most like a cue, exactly, by the values that the cue knows."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from attractor_worker.models.run import Cues, Run
from attractor_worker.models.search.bits import BitPatterns
from attractor_worker.models.search.view import COMPONENTS, GROUP, VALUES, Similarity, View
from attractor_worker.models.settle import shared, take

_SCORES = 1 << 22  # held at a time
_TERMS = 1 << 35  # summed between two reports of progress
_BITS_FROM = 64  # patterns
_SCREEN_FROM = 4096  # patterns
_FEW_PAIRS = 1 << 15
_CROWD = 64  # once over one pattern in this many passes the screen, scoring them all is cheaper


class Scores(NamedTuple):
    """Similarities of some cues, each up to a constant of its own.

    values: (c, P), or (c, K) beside `indices` (c, K), rising, with -inf in the unused places.
    """

    values: Tensor
    indices: Tensor | None = None

    def best(self) -> Tensor:
        """For each cue, the first pattern with the highest score."""
        first = self.values.argmax(1, keepdim=True)
        return (first if self.indices is None else self.indices.gather(1, first))[:, 0]


class Patterns:
    """(P, N) float32 patterns to search. What a search works out about them is kept for the next."""

    def __init__(self, rows: Tensor, similarity: Similarity = "euclidean") -> None:
        self.rows, self.similarity = rows, similarity
        self._views: dict[bytes, View] = {}

    def prepare(self) -> None:
        """Pack two-valued patterns now, and not during the first search."""
        self._bits  # noqa: B018

    def nearest(self, cues: Cues, run: Run) -> Tensor:
        """For each cue, the index of the first of its most similar patterns."""
        found, size = [], max(256, _TERMS // self.rows.numel())
        for start in range(0, len(cues.values), size):
            run.progress(start / len(cues.values), "Searching")
            found.append(self._nearest(take(cues, slice(start, start + size))))
        return torch.cat(found)

    def _nearest(self, cues: Cues) -> Tensor:
        if self.similarity != "dot" and self._bits and (bits := self._as_bits(cues)) is not None:
            return self._bits[0].nearest(bits, None if cues.known is None else shared(cues.known))
        return torch.cat([scores.best() for scores in self.scores(cues, 0.0)])

    def scores(self, cues: Cues, window: float) -> Iterator[Scores]:
        """Block by block of cues, the scores of at least all patterns within `window` of the best."""
        known = None if cues.known is None else shared(cues.known)
        uneven = known is not None and len(known) > 1
        view = self._view(None if known is None or uneven else known[0])
        # Few patterns can be within a narrow window. Those are scored again, exactly, and the rest dropped.
        narrow = window == 0 or (len(self.rows) >= _SCREEN_FROM and window < view.spread / 4)
        screen = narrow and len(self.rows) >= _SCREEN_FROM and view.width > 2 * COMPONENTS
        screen &= not uneven and self.similarity != "manhattan"
        start = 0
        while start < len(cues.values):
            # A full product must be tall, or it waits on memory for the patterns.
            size = max(_SCORES // len(self.rows), 32 if screen else 256)
            values = cues.values[start : start + size]
            mask = known[start : start + size] if known is not None and uneven else known
            if screen:
                found = self._close(values, mask, view.upper_bounds(values), window + view.slack(values))
                if found is None:
                    screen = False
                    continue
            else:
                every = view.scores(values, mask if uneven else None)
                found = (
                    self._close(values, mask, every, window + view.slack(values), exact=True)
                    if narrow
                    else None
                )
                found = found or Scores(every)
            yield found
            start += size

    def _close(
        self, cues: Tensor, known: Tensor | None, bounds: Tensor, window: Tensor, exact: bool = False
    ) -> Scores | None:
        """Score, value by value, the patterns whose upper `bounds` come within `window` of a real score."""
        count, total = len(cues), len(self.rows)
        if spare := -bounds.shape[1] % GROUP:
            bounds = torch.nn.functional.pad(bounds, (0, spare), value=-torch.inf)
        groups = bounds.view(count, -1, GROUP)
        tops = groups.amax(2)
        every = torch.arange(count, device=cues.device)
        floor, best = tops.max(1)
        if not exact:
            best = best * GROUP + groups[every, best].argmax(1)
            floor = self._pair_scores(cues, known, every, best)
        floor = (floor - window)[:, None]
        cue, group = (tops >= floor).nonzero().T
        pair, place = (groups[cue, group] >= floor[cue]).nonzero().T
        if len(pair) > max(count * total // _CROWD, _FEW_PAIRS):
            return None
        cue, pattern = cue[pair], group[pair] * GROUP + place
        sizes = cue.bincount(minlength=count)
        column = torch.arange(len(cue), device=cue.device) - (sizes.cumsum(0) - sizes)[cue]
        values = cues.new_full((count, int(sizes.max())), -torch.inf)
        values[cue, column] = self._pair_scores(cues, known, cue, pattern)
        return Scores(values, torch.zeros_like(values, dtype=torch.long).index_put_((cue, column), pattern))

    def _pair_scores(self, cues: Tensor, known: Tensor | None, cue: Tensor, pattern: Tensor) -> Tensor:
        scores, size = [], max(1, VALUES // cues.shape[1])
        weights = None if known is None else known.float()
        for c, p in zip(cue.split(size), pattern.split(size), strict=True):
            q, x = cues.index_select(0, c), self.rows.index_select(0, p)
            terms = x.mul_(q) if self.similarity == "dot" else x.sub_(q).abs_()
            if self.similarity == "euclidean":
                terms.square_()
            if weights is not None:
                terms *= weights if len(weights) == 1 else weights[c]
            scores.append(terms.sum(1))
        return torch.cat(scores) * {"dot": 1, "euclidean": -0.5, "manhattan": -1}[self.similarity]

    def _view(self, known: Tensor | None) -> View:
        key = b"" if known is None else known.cpu().numpy().tobytes()
        if key not in self._views:
            self._views = {name: view for name, view in self._views.items() if not name}
            self._views[key] = View(self.rows, known, self.similarity)
        return self._views[key]

    @cached_property
    def _bits(self) -> tuple[BitPatterns, float, float] | None:
        """The packed patterns with their two values, if they have only two and are worth packing."""
        if len(self.rows) < _BITS_FROM or len(self.rows[:8].unique()) > 2:
            return None
        low, high = (float(end) for end in self.rows.aminmax())
        bits = _two_valued(Cues(self.rows), low, high)
        return None if bits is None else (BitPatterns(bits), low, high)

    def _as_bits(self, cues: Cues) -> Tensor | None:
        return _two_valued(cues, *self._bits[1:]) if self._bits else None


def _two_valued(cues: Cues, low: float, high: float) -> Tensor | None:
    """Where the values are `high`, or None if a known value is neither that nor `low`."""
    bits, size = torch.empty_like(cues.values, dtype=torch.bool), max(1, VALUES // cues.values.shape[1])
    for start in range(0, len(bits), size):
        part = cues.values[start : start + size]
        stray = (part - low).mul_(part - high).abs_()
        if cues.known is not None:
            stray *= shared(cues.known[start : start + size]).float()
        if stray.amax() > 0:
            return None
        torch.gt(part, (low + high) / 2, out=bits[start : start + size])
    return bits
