"""Finds the stored patterns that are most like a cue, exactly, by the values that the cue knows."""

import weakref
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import scipy
import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.selection import Similarity, best_pairs, pair_scores
from attractor_models.accel.threads import parallel_map, slices
from attractor_models.run import Cues, Run, shared, take
from attractor_models.search.direct import Direct
from attractor_models.search.rows import check_squares, squares
from attractor_models.search.shortlist import Pairs, Scorer, Screen, shortlist
from attractor_models.search.two_valued import TwoValued
from attractor_models.search.view import View

_BLURRED = 1e-5  # Of the patterns' variance, which is about a hundred times float32's rounding of a score.


class Scores(NamedTuple):
    """Similarities of some cues, each up to a constant of its own.

    values: (c, P), or (c, K) beside `indices` (c, K), rising, with -inf in the unused places.
    """

    values: Tensor
    indices: Tensor | None = None

    def leaders(self, k: int) -> Tensor:
        """(c, k): for each cue, the patterns with the highest scores. Of equal ones, the first leads."""
        values = self.values
        if k > 2:
            places = values.sort(descending=True, stable=True).indices[:, :k]
        else:  # Far faster than sorting every pattern's score.
            places = values.argmax(1, keepdim=True)
            if k == 2:
                places = torch.cat([places, values.scatter(1, places, -torch.inf).argmax(1, keepdim=True)], 1)
        return places if self.indices is None else self.indices.gather(1, places)


class Ranking(NamedTuple):
    """(C, k) each cue's highest scores, in float64 and falling, and the indices of those patterns."""

    scores: Tensor
    indices: Tensor


class _Ranked(NamedTuple):
    """A ranking, with the tensors of the cues that it was made for."""

    parts: list[weakref.ref[Tensor]]
    ranking: Ranking

    def serves(self, cues: Cues, k: int) -> bool:
        asked = [id(part) for part in cues if part is not None]
        return asked == [id(part()) for part in self.parts] and k <= self.ranking.indices.shape[1]


class Patterns:
    """(P, N) float32 patterns to search. What a search works out about them is saved for the next."""

    def __init__(self, rows: Tensor, similarity: Similarity = "euclidean") -> None:
        self.rows, self.similarity = rows.contiguous(), similarity
        self._views: dict[bytes | None, View] = {}
        self._is_new = True
        self._ranked: _Ranked | None = None

    def ranking(self, cues: Cues, k: int, run: Run) -> Ranking:
        """The k best patterns for each cue, by the values that it knows. Of equal ones, the first leads.

        Matching, recall and baselines all ask about the same cues in turn. So the last ranking serves for as
        long as the cues' tensors live, which must not be written to meanwhile.
        """
        k, last = min(k, len(self.rows)), self._ranked
        if not last or not last.serves(cues, k):
            parts = [weakref.ref(part) for part in cues if part is not None]
            last = self._ranked = _Ranked(parts, self._rank(cues, k, run))
        return Ranking(*(part[:, :k].clone() for part in last.ranking))

    def _rank(self, cues: Cues, k: int, run: Run) -> Ranking:
        self._check(cues)
        if cues.known is None:
            return Ranking(*self.top(cues.values, k, run))
        view, seen = self._view(cues)

        def best(part: slice, pairs: Pairs | None) -> tuple[Tensor, Tensor]:
            some = take(cues, part)
            if pairs is None:
                found = Scores(view.precise_scores(take(seen, part))).leaders(k)
                pairs = Pairs(_every_pair(some.values, k).cue, found.flatten())
            return best_pairs(self._exact(some, pairs), *pairs, len(some.values), k)

        return Ranking(*_joined(self._search(cues, k, 0.0, best, run)))

    def top(self, cues: Tensor, k: int, run: Run, labels: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(C, k) the highest scores of each whole cue, in float64 and falling, and their patterns' labels.

        The labels are the patterns' indices unless given. Of equal scores, the lower label comes first.
        """
        (count, width), is_new, self._is_new = self.rows.shape, self._is_new, False

        def among(some: Tensor, pairs: Pairs) -> tuple[Tensor, Tensor]:
            found = pairs.pattern if labels is None else labels[pairs.pattern]
            return best_pairs(self._exact(Cues(some), pairs), pairs.cue, found, len(some), k)

        def best(some: Tensor, pairs: Pairs | None) -> tuple[Tensor, Tensor]:
            if pairs is not None:
                return among(some, pairs)
            return _joined([among(few, _every_pair(few, count)) for few in some.split(self._height(1))])

        def screened(some: Tensor, stage: Run) -> tuple[Tensor, Tensor]:
            plain = is_new and len(some) * count * width < tuning.SCREEN_FROM_TERMS
            answers = self._search(
                Cues(some), k, 0.0, lambda at, pairs: best(some[at], pairs), stage, patient=True, plain=plain
            )
            return _joined(answers)

        if self._is_small(cues):
            run.progress(0, "Searching")
            return among(cues, self._direct.shortlist(cues, k))
        if is_new and len(cues) <= tuning.UNSCREENED_CUES:
            return best(cues, None)
        is_low = width <= tuning.TREE_COLUMNS and self.rows.is_cpu and self.similarity == "euclidean"
        if not is_low or count * len(cues) < tuning.TREE_FROM_PAIRS or 8 * k > count:
            return screened(cues, run)
        answers, threads = [], torch.get_num_threads()
        for part in slices(len(cues), tuning.TREE_NEIGHBOURS // k + 1):
            stage = run.part("tree", part.start / len(cues), part.stop / len(cues))
            stage.progress(0, "Searching")
            some = cues[part]
            lengths, ids = map(torch.as_tensor, self._tree.query(some, k + 1, workers=threads))
            scores, found = best(some, Pairs(_every_pair(some, k + 1).cue, ids.flatten()))
            # The tree may have chosen among equally near patterns by their order.
            if (tied := lengths[:, k] <= lengths[:, k - 1] * (1 + 1e-9)).any():
                scores[tied], found[tied] = screened(some[tied], stage)
            answers.append((scores, found))
        return _joined(answers)

    def nearest(self, cues: Cues, run: Run, besides: Tensor | None = None) -> Tensor:
        """For each cue, the index of the first of its most similar patterns, but for the one in `besides`."""
        if self.two_valued and (found := self.two_valued.nearest(cues, besides, run)) is not None:
            return found
        found = self.ranking(cues, 1 if besides is None else 2, run).indices
        return found[:, 0] if besides is None else found[:, 0].where(found[:, 0] != besides, found[:, -1])

    @property
    def lengths(self) -> Tensor:
        return self._view(Cues(self.rows))[0].lengths

    def scorer(self, cues: Cues) -> Scorer:
        view, seen = self._view(cues)
        return view.scorer(seen)

    def is_selective(self, cues: Cues, window: float) -> bool:
        """Whether to single out the patterns within `window` of the best.

        That pays if they are few among many. It is needed if float32 products would blur so small a window.
        """
        share = tuning.SELECTIVE_WINDOW if len(self.rows) >= tuning.SCREEN_FROM_PATTERNS else _BLURRED
        return window == 0 or window < share * self._view(cues)[0].variance

    def by_scores(self, cues: Cues, window: float, answer: Callable[[slice, Scores], Tensor]) -> Tensor:
        """Joins the `answer` for each block of cues, given scores for all within `window` of their best.

        Where those patterns are few, they are scored exactly and the rest are dropped. Where they are many,
        as when a mask hides all that tells them apart, every pattern has a score.
        """
        view, seen = self._view(cues)
        if not self.is_selective(cues, window):
            parts = slices(len(cues.values), self._height(2 * tuning.FEWEST_CUES))
            return torch.cat([answer(at, Scores(view.scorer(take(seen, at))(slice(None)))) for at in parts])

        def answered(part: slice, pairs: Pairs | None) -> Tensor:
            if pairs is None:
                return answer(part, Scores(view.precise_scores(take(seen, part))))
            some = take(cues, part)
            return answer(part, _by_cue(pairs, self._exact(some, pairs), len(some.values)))

        self._check(cues)
        return torch.cat(self._search(cues, 1, window, answered, Run()))

    @cached_property
    def two_valued(self) -> TwoValued | None:
        """The patterns packed as bits, if they have only two values and lie on the CPU."""
        return TwoValued.of(self.rows) if self.similarity == "euclidean" and self.rows.is_cpu else None

    def _search[Answer](
        self,
        cues: Cues,
        k: int,
        window: float,
        answer: Callable[[slice, Pairs | None], Answer],
        run: Run,
        *,
        patient: bool = False,
        plain: bool = False,
    ) -> list[Answer]:
        """The `answer` for each block of cues, given its shortlist, or None if no screen makes that short.

        Each block tries the screens from the cheapest on, except those that the first block found too loose.
        The last resort, and the only one if `plain`, is the view itself. From that, a `patient` search takes
        any list that fits in memory.
        """
        (view, seen), (count, width) = self._view(cues), self.rows.shape

        def listed(screen: Screen, part: slice) -> Pairs | None:
            most = max(int((part.stop - part.start) * count * tuning.CROWDED_SHARE), tuning.UNCROWDED_PAIRS)
            most = max(most, tuning.SEARCH_SCORES) if patient and screen is view else most
            exact = partial(self._exact, take(cues, part))
            return shortlist(screen, take(seen, part), exact, patterns=count, k=k, window=window, most=most)

        def answered(part: slice) -> Answer:
            return answer(part, next(filter(None, (listed(screen, part) for screen in screens)), None))

        run.progress(0, "Searching")
        # A screen through one mask would be a second large set of codes, for the sake of a few cues.
        is_brief = view.width < width and len(cues.values) < tuning.FEWEST_CUES
        plain |= is_brief and self.rows.nbytes > tuning.COPIED_BYTES
        screens = [*([] if plain else view.screens(masked=seen.known is not None)), view]
        while screens:
            first, *rest = slices(len(cues.values), self._height(screens[0].fewest_cues))
            if pairs := listed(screens[0], first):
                break
            del screens[0]
        answers = [answer(first, pairs)]
        products = 1 if seen.known is None else 2  # Cues with masks of their own need a second.
        between_reports = tuning.TERMS_A_REPORT // (products * first.stop * count * (width + 64)) + 1
        for batch in slices(len(rest), torch.get_num_threads() * between_reports if self.rows.is_cpu else 1):
            run.progress(rest[batch.start].start / len(cues.values), "Searching")
            answers += parallel_map(answered, rest[batch])
        return answers

    def _is_small(self, cues: Tensor) -> bool:
        """Whether a search for these whole cues suits `Direct`."""
        rows, terms = self.rows, len(cues) * len(self.rows) * max(self.rows.shape[1], 16)
        fits = 0 < terms <= tuning.DIRECT_TERMS and rows.numel() <= tuning.DIRECT_VALUES
        return fits and self.similarity == "euclidean" and rows.is_cpu

    @cached_property
    def _direct(self) -> Direct:
        return Direct(self.rows)

    def _height(self, fewest: int) -> int:
        """The cues in a block."""
        scores = tuning.SEARCH_SCORES if self.rows.is_cpu else tuning.DEVICE_VALUES
        return max(scores // len(self.rows), fewest)

    def _exact(self, cues: Cues, pairs: Pairs) -> Tensor:
        known = torch.ones_like(self.rows[:1], dtype=torch.bool) if cues.known is None else shared(cues.known)
        return pair_scores(cues.values, known, self.rows, *pairs, self.similarity)

    def _view(self, cues: Cues) -> tuple[View, Cues]:
        """The view through the mask that the cues share, and the cues with their masks only if those differ.

        The view through all columns is saved, and so is the last through a mask.
        """
        masks = None if cues.known is None else shared(cues.known)
        known = masks[0] if masks is not None and len(masks) == 1 else None
        key = None if known is None else known.cpu().numpy().tobytes()
        if (view := self._views.get(key)) is None:
            if key is not None:
                self._views = {name: view for name, view in self._views.items() if name is None}
            view = self._views[key] = View(self.rows, known, self.similarity)
        return view, cues if known is None else Cues(cues.values)

    def _check(self, cues: Cues) -> None:
        is_direct = cues.known is None and self._is_small(cues.values)  # It makes no view of the patterns.
        spread = 0.0 if is_direct else self._view(cues)[0].variance
        check_squares(spread + float(squares(cues.values).max()))

    @cached_property
    def _tree(self) -> "scipy.spatial.KDTree":
        return scipy.spatial.KDTree(self.rows.numpy(), leafsize=32, balanced_tree=False, compact_nodes=False)


class HasSearch:
    """A memory that answers from a search among its patterns, which others may then use too."""

    search: Patterns


def search_of(model: object, patterns: Tensor) -> Patterns:
    """By distance, among a memory's patterns: its own search if it has one, since that is warm."""
    if isinstance(model, HasSearch) and model.search.similarity == "euclidean":
        return model.search
    return Patterns(patterns)


def _every_pair(cues: Tensor, patterns: int) -> Pairs:
    places = torch.arange(len(cues) * patterns, device=cues.device)
    return Pairs(places // patterns, places % patterns)


def _joined(parts: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    scores, labels = zip(*parts, strict=True)
    return torch.cat(scores), torch.cat(labels)


def _by_cue(pairs: Pairs, scores: Tensor, count: int) -> Scores:
    """The scores of the pairs, in one row for each of `count` cues."""
    cue, order = pairs.cue.sort(stable=True)
    column = torch.arange(len(cue), device=cue.device) - torch.searchsorted(cue, cue)
    values = scores.new_full((count, int(column.max()) + 1), -torch.inf).index_put_(
        (cue, column), scores[order]
    )
    return Scores(
        values, torch.zeros_like(values, dtype=torch.long).index_put_((cue, column), pairs.pattern[order])
    )
