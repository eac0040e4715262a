"""Scores of real-valued cues against all patterns, as float32 products."""

from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import int8_is_fast, product, whole_product
from attractor_models.accel.quantize import MOST_COLUMNS, lossless_codes, quantize
from attractor_models.accel.selection import Similarity, unit_rows
from attractor_models.run import Cues
from attractor_models.search.rows import check_squares, columns_of, even_sample, squares
from attractor_models.search.screens import OnSphere, Rounded, Sketch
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
        """The patterns' mean squared distance from their mean. For cosines, that of their directions."""
        sample = unit_rows(self._sample) if self.similarity == "cosine" else self._sample
        return float(squares(sample - sample.mean(0)).mean())

    @cached_property
    def lengths(self) -> Tensor:
        lengths: Tensor = torch.linalg.vector_norm(self.rows[:, self.columns], dim=1)
        return lengths

    def scorer(self, cues: Cues) -> Scorer:
        """The cues' scores, each up to a constant of the cue's own."""
        if self.similarity == "dot" and (whole := self._whole_scorer(self._centred(cues))):
            return whole
        check_squares(float(self._sizes.max()))
        return self._scorer(self._centred(cues), cues.known, torch.zeros_like(self._sizes))

    def compare(self, cues: Cues) -> tuple[Scorer, Callable[[Tensor], Tensor]]:
        """As a screen: the nearness is the score, raised by the most that rounding can have taken from it."""
        centred, rounding = self._centred(cues), 1.2e-7 * (self.width + 16)
        own = self._size(centred).double()
        shift = (own if self.similarity == "euclidean" else 0) - rounding * own - _UNDERFLOW
        return self._scorer(centred, cues.known, rounding * self._sizes), lambda top: (top + shift).float()

    def screens(self, masked: bool) -> Iterator[Screen]:
        """The screens that cost less than this view and are worth a trial, the cheapest and loosest first."""
        if len(self.rows) < tuning.SCREEN_FROM_PATTERNS or not 1e-20 < self.variance < 1e30:
            return
        rounds = int8_is_fast(self.rows.device) and tuning.ROUND_FROM_COLUMNS <= self.width < MOST_COLUMNS
        if self.similarity == "euclidean":
            may_sketch = self.width > tuning.SKETCH_COMPONENTS and not masked and self.rows.is_cpu
            if may_sketch and (not rounds or self._sketch.share >= tuning.SKETCH_FROM_SHARE):
                yield self._sketch
            if rounds:
                yield self._rounded
        elif self.similarity != "manhattan" and rounds and not masked:
            yield self._on_sphere

    def _scorer(self, cues: Tensor, known: Tensor | None, bias: Tensor) -> Scorer:
        keys = self._keys
        if self.similarity == "dot":
            return lambda tile: product(cues, keys[tile], bias[tile])
        if self.similarity == "cosine":
            if known is None:
                return lambda at: (
                    product(cues, keys[at]).div_(self.lengths[at].clamp(min=1e-30)).add_(bias[at])
                )
            seen, squared = known.float(), self._squared_keys
            return lambda at: bias[at].addcdiv(
                product(cues, keys[at]), product(seen, squared[at]).sqrt_().clamp_(min=1e-30)
            )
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

    def _whole_scorer(self, cues: Tensor) -> Scorer | None:
        """In int8, if the patterns are centre + step * codes and the cues 0 to 255 steps, as in images."""
        if not self._codes:
            return None
        codes, sums, step = self._codes
        if not (levels := quantize(cues, 128 * step, step, 4e-5 * step)).is_lossless:
            return None

        def score(tile: slice) -> Tensor:
            dots = whole_product(levels.codes, codes[tile]).sub_(sums[:, tile])
            return dots.view(torch.float32).copy_(dots).mul_(step**2)

        return score

    @cached_property
    def _codes(self) -> tuple[Tensor, Tensor, float] | None:
        """The patterns' codes, their product with a cue of zeros, and their step."""
        is_large = self.width and self.rows.numel() >= tuning.INT8_ATTENTION_FROM
        if not (found := lossless_codes(self.rows) if is_large else None):
            return None
        codes = found.codes[:, self.columns].contiguous()
        return codes, whole_product(codes.new_full((1, self.width), -128), codes), found.step

    def _centred(self, cues: Cues) -> Tensor:
        values = cues.values[:, self.columns]
        values = values if self.similarity in ("dot", "cosine") else values - self.mean
        values = values if cues.known is None else values * cues.known
        return unit_rows(values) if self.similarity == "cosine" else values

    def _size(self, rows: Tensor) -> Tensor:
        """The rounding of a score is in proportion to the sizes of its two rows."""
        if self.similarity == "cosine":
            return rows.new_ones(len(rows))
        return 2 * rows.abs().sum(1) if self.similarity == "manhattan" else squares(rows).div_(2)

    @cached_property
    def _keys(self) -> Tensor:
        keys = self.rows[:, self.columns] if self.similarity == "cosine" else self._centred(Cues(self.rows))
        return keys.contiguous()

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
    def _on_sphere(self) -> OnSphere:
        return OnSphere(
            self.rows, self.columns, float(self.lengths.max()) if self.similarity == "dot" else None
        )

    @cached_property
    def _sketch(self) -> Sketch:
        return Sketch(self.rows, self.columns)
