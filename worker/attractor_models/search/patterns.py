"""Finds the stored patterns that are most like a cue, exactly, by the values that the cue knows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from attractor_models.accel.threads import parallel_map, slices
from attractor_models.run import Cues, Run, shared, take
from attractor_models.search import neighbours
from attractor_models.search.rounded import Rounded
from attractor_models.search.rows import GROUP, NEVER, blocks, check_squares, squares
from attractor_models.search.sketch import COMPONENTS, Sketch
from attractor_models.search.two_valued import TwoValued
from attractor_models.search.view import Scorer, Similarity, View

_SCORES = 1 << 22  # held at a time
_TERMS = 1 << 37  # summed between two reports of progress
_SCREEN_FROM = 4096  # patterns
_FEW_PAIRS = 1 << 15
_CROWD = 64  # once over one pattern in this many passes the screen, scoring them all is cheaper

_TOTALS: dict[Similarity, Callable[[Tensor], Tensor]] = {
    "dot": lambda products: products.sum(1),
    "euclidean": lambda differences: differences.square_().sum(1) / -2,
    "manhattan": lambda differences: -differences.abs_().sum(1),
}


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
        self._views: dict[bytes | None, View] = {}
        self._two_valued = TwoValued.of(rows) if similarity == "euclidean" else None

    def nearest(self, cues: Cues, run: Run, besides: Tensor | None = None) -> Tensor:
        """For each cue, the index of the first of its most similar patterns, but for the one in `besides`."""
        found, count, (patterns, width) = [], len(cues.values), self.rows.shape
        for part in slices(count, max(256, _TERMS // (patterns * (width + 64)))):
            stage = run.part("search", part.start / count, part.stop / count)
            stage.progress(0, "Searching")
            found.append(self._nearest(take(cues, part), None if besides is None else besides[part], stage))
        return torch.cat(found)

    def _nearest(self, cues: Cues, besides: Tensor | None, run: Run) -> Tensor:
        if self._two_valued and (found := self._two_valued.nearest(cues, besides)) is not None:
            return found
        count, width = self.rows.shape
        if self.similarity == "euclidean" and cues.known is None and self.rows.is_cpu and width <= COMPONENTS:
            check_squares(float(squares(self.rows).max() + squares(cues.values).max()))
            wanted = 1 if besides is None else 2
            found = neighbours.nearest(self.rows, torch.arange(count), cues.values, wanted, run)[1]
            return found[:, 0] if besides is None else found[:, 0].where(found[:, 0] != besides, found[:, 1])
        return self.by_scores(cues, 0.0, lambda _, scores: scores.best(), besides)

    def scorer(self, cues: Cues) -> Scorer:
        view, uneven = self._view(cues)
        return view.scorer(cues.values, cues.known if uneven else None)

    def is_narrow(self, cues: Cues, window: float) -> bool:
        """Whether so few patterns can be within `window` of the best that it pays to single them out."""
        return window == 0 or (len(self.rows) >= _SCREEN_FROM and window < self._view(cues)[0].spread / 4)

    def by_scores(
        self,
        cues: Cues,
        window: float,
        answer: Callable[[slice, Scores], Tensor],
        besides: Tensor | None = None,
    ) -> Tensor:
        """Joins the `answer` for each block of cues, given scores for all within `window` of their best.

        In a narrow window those patterns are scored again, exactly, and the rest are dropped.
        """
        (view, uneven), narrow = self._view(cues), self.is_narrow(cues, window)

        def barred(rough: Tensor, part: slice) -> Tensor:
            lowest = -torch.inf if rough.is_floating_point() else NEVER
            return rough if besides is None else rough.scatter_(1, besides[part, None], lowest)

        def in_full(part: slice) -> Scores:
            some = take(cues, part)
            every = barred(view.scorer(some.values, some.known if uneven else None)(slice(None)), part)
            if not narrow:
                return Scores(every)
            margin = window + view.slack(some.values)
            return self._close(some, every, lambda top, _: top - margin) or Scores(every)

        def screened(screen: Sketch | Rounded, part: slice) -> Scores | None:
            some = take(cues, part)
            nearness, least_within = screen.compare(some)

            def floor(_: Tensor, best: Tensor) -> Tensor:
                scores = self._pair_scores(some, torch.arange(len(best), device=best.device), best)
                return least_within((2 * (window - scores)).sqrt())

            return self._close(some, barred(nearness, part), floor)

        def answered(screen: Sketch | Rounded, part: slice) -> Tensor:
            return answer(part, screened(screen, part) or in_full(part))

        count, size = len(cues.values), _SCORES // len(self.rows)
        for screen in view.screens(uneven) if narrow and len(self.rows) >= _SCREEN_FROM else ():
            first, *rest = slices(count, max(size, screen.fewest))
            if found := screened(screen, first):
                others = parallel_map(partial(answered, screen), rest)
                return torch.cat([answer(first, found), *others])
        # A full product must be tall, or it waits on memory for the patterns.
        return torch.cat([answer(part, in_full(part)) for part in slices(count, max(size, 256))])

    def _close(
        self, cues: Cues, rough: Tensor, floor_of: Callable[[Tensor, Tensor], Tensor]
    ) -> Scores | None:
        """Score, value by value, the patterns whose `rough` scores reach a floor, unless they are too many.

        Each cue's floor comes from its highest rough score, and the pattern that has it.
        """
        count, total = len(rough), len(self.rows)
        if spare := -rough.shape[1] % GROUP:
            rough = torch.nn.functional.pad(rough, (0, spare), value=-torch.inf)
        groups = rough.view(count, -1, GROUP)
        tops = groups.amax(2)
        top, group = tops.max(1)
        floor = floor_of(top, group * GROUP + groups[range(count), group].argmax(1))[:, None]
        cue, group = (tops >= floor).nonzero().T
        pair, place = (groups[cue, group] >= floor[cue]).nonzero().T
        if len(pair) > max(count * total // _CROWD, _FEW_PAIRS):
            return None
        cue, pattern = cue[pair], group[pair] * GROUP + place
        sizes = cue.bincount(minlength=count)
        column = torch.arange(len(cue), device=cue.device) - (sizes.cumsum(0) - sizes)[cue]
        values = cues.values.new_full((count, int(sizes.max())), -torch.inf)
        values[cue, column] = self._pair_scores(cues, cue, pattern)
        return Scores(values, torch.zeros_like(values, dtype=torch.long).index_put_((cue, column), pattern))

    def _pair_scores(self, cues: Cues, cue: Tensor, pattern: Tensor) -> Tensor:
        scores, weights = [], None if cues.known is None else shared(cues.known).float()
        for part in blocks(self.rows, len(cue)):
            q, x = cues.values.index_select(0, cue[part]), self.rows.index_select(0, pattern[part])
            terms = x.mul_(q) if self.similarity == "dot" else x.sub_(q)
            if weights is not None:
                terms *= weights if len(weights) == 1 else weights[cue[part]]
            scores.append(_TOTALS[self.similarity](terms))
        return torch.cat(scores)

    def _view(self, cues: Cues) -> tuple[View, bool]:
        """Through the mask that the cues share, or through all columns; and whether their masks differ.

        The view through all columns is kept, and so is the last through a mask.
        """
        masks = None if cues.known is None else shared(cues.known)
        known = masks[0] if masks is not None and len(masks) == 1 else None
        key = None if known is None else known.cpu().numpy().tobytes()
        if key not in self._views:
            if key is not None:
                self._views = {name: view for name, view in self._views.items() if name is None}
            self._views[key] = View(self.rows, known, self.similarity)
        return self._views[key], masks is not None and known is None


def search_of(model: object, patterns: Tensor) -> Patterns:
    """By distance, among a memory's patterns: its own search if it has one, since that is warm."""
    own = getattr(model, "search", None)
    return own if isinstance(own, Patterns) and own.similarity == "euclidean" else Patterns(patterns)
