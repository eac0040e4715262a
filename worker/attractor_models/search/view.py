"""Scores of real-valued cues against all patterns, as float32 products."""

from collections.abc import Callable, Iterator
from functools import cached_property

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import int8_is_fast, product, whole_beats_float, whole_product
from attractor_models.accel.quantize import MOST_COLUMNS, lossless_codes, quantize
from attractor_models.accel.selection import Similarity, unit_rows
from attractor_models.run import Cues
from attractor_models.search.formulas import SIMILARITIES
from attractor_models.search.rows import blocks, check_squares, columns_of, even_sample, squares
from attractor_models.search.screens import OnSphere, Rounded, Sketch
from attractor_models.search.short_screen import ShortScreen
from attractor_models.search.shortlist import Scorer, Screen

_UNDERFLOW = 1e-30  # more than a float32 score can lose to numbers that are too small for it


class View:
    """The patterns through one mask. For distances they are centred, so as to lose little to rounding.

    Cues bring masks of their own only to the view of all columns.
    """

    fewest_cues, most_scores = tuning.FEWEST_CUES, None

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
        return torch.cat([squares(self.rows[part, self.columns]).sqrt_() for part in blocks(self.rows)])

    def scorer(self, cues: Cues) -> Scorer:
        """The cues' scores, each up to a constant of the cue's own."""
        if self.similarity == "dot" and (whole := self._whole_scorer(self._centred(cues))):
            return whole
        check_squares(float(self._sizes.max()))
        return self._scorer(self._centred(cues), cues.known, torch.zeros_like(self._sizes))

    def precise_scores(self, cues: Cues) -> Tensor:
        """(C, P) in float64, each up to a constant of the cue's own."""
        origin = self.mean.double() if self.similarity in ("euclidean", "manhattan") else 0
        known = None if cues.known is None else cues.known.double()
        values = (cues.values[:, self.columns].double() - origin) * (1 if known is None else known)
        tiles = (self.rows[part, self.columns].double() - origin for part in blocks(self.rows))
        return torch.cat([SIMILARITIES[self.similarity](values, tile, known) for tile in tiles], 1)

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
        device = self.rows.device
        rounds = whole_beats_float(device) and tuning.ROUND_FROM_COLUMNS <= self.width < MOST_COLUMNS
        by_short_sums = rounds and not masked and not int8_is_fast(device)
        if self.similarity == "euclidean":
            may_sketch = self.width > tuning.SKETCH_COMPONENTS and not masked and self.rows.is_cpu
            if may_sketch and (not rounds or self._sketch.share >= tuning.SKETCH_FROM_SHARE):
                yield self._short_sketch if by_short_sums else self._sketch
        elif self.similarity == "manhattan" or masked:
            return
        if by_short_sums:
            yield self._short
        if rounds:
            yield self._rounded

    def _scorer(self, cues: Tensor, known: Tensor | None, bias: Tensor) -> Scorer:
        keys, squared = self._keys, self._squared_keys
        if self.similarity == "dot":
            return lambda tile: product(cues, keys(tile), bias[tile])
        if self.similarity == "cosine":
            if known is None:
                return lambda at: (
                    product(cues, keys(at)).div_(self.lengths[at].clamp(min=1e-30)).add_(bias[at])
                )
            seen = known.float()
            return lambda at: bias[at].addcdiv(
                product(cues, keys(at)), product(seen, squared(at)).sqrt_().clamp_(min=1e-30)
            )
        if self.similarity == "manhattan":
            if known is None:
                return lambda tile: bias[tile] - torch.cdist(cues, keys(tile), p=1)
            gaps = (~known).float()
            return lambda at: product(gaps, keys(at).abs(), bias[at]).sub_(torch.cdist(cues, keys(at), p=1))
        if known is None:
            offsets = bias - self._sizes
            return lambda tile: product(cues, keys(tile), offsets[tile])
        mask = known / -2
        return lambda tile: product(cues, keys(tile), bias[tile]).add_(product(mask, squared(tile)))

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
        values = self._shifted(cues.values)
        values = values if cues.known is None else values * cues.known
        return unit_rows(values) if self.similarity == "cosine" else values

    def _shifted(self, rows: Tensor) -> Tensor:
        return rows[:, self.columns] - self.mean if self._is_centred else rows[:, self.columns]

    @cached_property
    def _is_centred(self) -> bool:
        """Patterns that are too many to copy are centred only if they lie far from the origin."""
        is_near = self._is_large and float(self.mean.square().sum()) < 16 * self.variance
        return self.similarity in ("euclidean", "manhattan") and not is_near

    @property
    def _is_large(self) -> bool:
        return self.rows.nbytes > tuning.COPIED_BYTES

    def _size(self, rows: Tensor) -> Tensor:
        """The rounding of a score is in proportion to the sizes of its two rows."""
        if self.similarity == "cosine":
            return rows.new_ones(len(rows))
        return 2 * rows.abs().sum(1) if self.similarity == "manhattan" else squares(rows).div_(2)

    def _keys(self, tile: slice) -> Tensor:
        return self._shifted(self.rows[tile]) if self._is_large else self._all_keys[tile]

    def _squared_keys(self, tile: slice) -> Tensor:
        return self._keys(tile).square() if self._is_large else self._all_squared_keys[tile]

    @cached_property
    def _all_keys(self) -> Tensor:
        return self._shifted(self.rows).contiguous()

    @cached_property
    def _all_squared_keys(self) -> Tensor:
        return self._all_keys.square()

    @cached_property
    def _sizes(self) -> Tensor:
        return torch.cat([self._size(self._keys(part)) for part in blocks(self.rows)])

    @cached_property
    def _rounded(self) -> Rounded:
        if self.similarity == "euclidean":
            return Rounded(self.rows, self.columns)
        return OnSphere(self.rows, self.columns, self.lengths if self.similarity == "dot" else None)

    @cached_property
    def _short(self) -> ShortScreen:
        return ShortScreen(self._rounded)

    @cached_property
    def _sketch(self) -> Sketch:
        return Sketch(self.rows, self.columns)

    @cached_property
    def _short_sketch(self) -> ShortScreen:
        return ShortScreen(self._sketch)
