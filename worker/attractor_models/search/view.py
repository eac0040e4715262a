"""Scores of real-valued cues against all patterns, as float32 products."""

from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import int8_is_fast, product
from attractor_models.accel.quantize import MOST_COLUMNS
from attractor_models.accel.selection import Similarity
from attractor_models.run import Cues
from attractor_models.search.rows import columns_of, even_sample, squares
from attractor_models.search.screens import Rounded, Sketch
from attractor_models.search.shortlist import Scorer, Screen

_UNDERFLOW = 1e-30  # more than a float32 score can lose to numbers that are too small for it


class View:
    """The patterns through one mask. For distances they are centred, so as to lose little to rounding.

    Cues bring masks of their own only to the view of all columns.
    """

    fewest_cues = tuning.FEWEST_CUES

    def __init__(self, rows: Tensor, known: Tensor | None, similarity: Similarity) -> None:
        self.rows, self.similarity, self.columns = rows, similarity, columns_of(known)
        self._sample = even_sample(rows)[:, self.columns]
        self.mean, self.width = self._sample.mean(0), self._sample.shape[1]

    @cached_property
    def variance(self) -> float:
        """The patterns' mean squared distance from their mean."""
        return float(squares(self._sample - self.mean).mean())

    def scorer(self, cues: Cues) -> Scorer:
        """The cues' scores, each up to a constant of the cue's own."""
        return self._scorer(self._centred(cues), cues.known, self.rows.new_zeros(len(self.rows)))

    def compare(self, cues: Cues) -> tuple[Scorer, Callable[[Tensor], Tensor]]:
        """As a screen: the nearness is the score, raised by the most that rounding can have taken from it."""
        centred, rounding = self._centred(cues), 1.2e-7 * (self.width + 16)
        own = self._size(centred).double()
        shift = (own if self.similarity == "euclidean" else 0) - rounding * own - _UNDERFLOW
        return self._scorer(centred, cues.known, rounding * self._sizes), lambda top: (top + shift).float()

    def screens(self, masked: bool) -> Iterator[Screen]:
        """The screens that cost less than this view and are worth a trial, the cheapest and loosest first."""
        many = len(self.rows) >= tuning.SCREEN_FROM_PATTERNS
        if many and self.rows.is_cpu and self.similarity == "euclidean" and 1e-20 < self.variance < 1e30:
            if self.width > tuning.SKETCH_COMPONENTS and not masked:
                yield self._sketch
            if int8_is_fast(self.rows.device) and tuning.ROUND_FROM_COLUMNS <= self.width <= MOST_COLUMNS:
                yield self._rounded

    def _scorer(self, cues: Tensor, known: Tensor | None, bias: Tensor) -> Scorer:
        keys = self._keys
        if self.similarity == "dot":
            return lambda tile: product(cues, keys[tile], bias[tile])
        if self.similarity == "manhattan":
            if known is None:
                return lambda tile: bias[tile] - torch.cdist(cues, keys[tile], p=1)
            gaps = (~known).float()
            return lambda at: product(gaps, keys[at].abs(), bias[at]).sub_(torch.cdist(cues, keys[at], p=1))
        if known is None:
            offsets = bias - self._sizes
            return lambda tile: product(cues, keys[tile], offsets[tile])
        mask, squared = known / -2, self._squared_keys
        return lambda tile: product(cues, keys[tile], bias[tile]).add_(product(mask, squared[tile]))

    def _centred(self, cues: Cues) -> Tensor:
        values = cues.values[:, self.columns]
        values = values if self.similarity == "dot" else values - self.mean
        return values if cues.known is None else values * cues.known

    def _size(self, rows: Tensor) -> Tensor:
        """The rounding of a score is in proportion to the sizes of its two rows."""
        return 2 * rows.abs().sum(1) if self.similarity == "manhattan" else squares(rows).div_(2)

    @cached_property
    def _keys(self) -> Tensor:
        return self._centred(Cues(self.rows)).contiguous()

    @cached_property
    def _sizes(self) -> Tensor:
        return self._size(self._keys)

    @cached_property
    def _squared_keys(self) -> Tensor:
        return self._keys.square()

    @cached_property
    def _rounded(self) -> Rounded:
        return Rounded(self.rows, self.columns)

    @cached_property
    def _sketch(self) -> Sketch:
        return Sketch(self.rows, self.columns)
