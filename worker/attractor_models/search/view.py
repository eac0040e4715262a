"""Scores of real-valued cues against all patterns."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Literal

import torch
from torch import Tensor

from attractor_models.accel.products import int8_is_fast, product, whole_product
from attractor_models.accel.quantize import find_lattice
from attractor_models.search.rounded import WIDEST, Rounded
from attractor_models.search.rows import check_squares, columns_of, even_sample, squares
from attractor_models.search.sketch import COMPONENTS, Sketch

# q . x, -|q - x|^2 / 2 and -|q - x|_1. The first two rank patterns of equal length alike.
Similarity = Literal["dot", "euclidean", "manhattan"]
# The scores of c cues against a slice of the patterns, each up to a constant of the cue's own.
Scorer = Callable[[slice], Tensor]

_ROUNDING = 1e-5  # of a float32 product, as a share of the squared lengths
_CODES_FROM = 1 << 19  # values


class View:
    """The patterns through one mask. For distances they are centred, so as to lose little to rounding."""

    def __init__(self, rows: Tensor, known: Tensor | None, similarity: Similarity) -> None:
        self.rows, self.similarity = rows, similarity
        self.columns = columns_of(known)
        sample = even_sample(rows)[:, self.columns]
        self.mean, self.width = sample.mean(0), sample.shape[1]
        self.spread = float(squares(sample - self.mean).mean())
        self._origin = torch.zeros_like(self.mean) if similarity == "dot" else self.mean

    def scorer(self, cues: Tensor, known: Tensor | None) -> Scorer:
        """Over the columns of this view or, in the view of all columns, over each cue's `known`."""
        if not self.width:
            return lambda tile: cues.new_zeros(len(cues), len(self.rows[tile]))
        u = cues[:, self.columns] - self._origin
        if self.similarity == "dot" and (whole := self._whole_scorer(u)):
            return whole
        keys, u = self._keys, u if known is None else u * known
        if self.similarity == "dot":
            return lambda tile: product(u, keys[tile])
        if self.similarity == "manhattan":
            if known is None:
                return lambda tile: torch.cdist(u, keys[tile], p=1).neg_()
            gaps = (~known).float()
            return lambda tile: product(gaps, keys[tile].abs()).sub_(torch.cdist(u, keys[tile], p=1))
        if known is None:
            halves = self._lengths / -2
            return lambda tile: product(u, keys[tile], halves[tile])
        mask, squared = known / -2, self._squared_keys
        return lambda tile: product(u, keys[tile]).add_(product(mask, squared[tile]))

    def slack(self, cues: Tensor) -> Tensor:
        """(c,): more than rounding can have taken from their scores."""
        lengths = squares(cues[:, self.columns] - self._origin) + self._lengths.max()
        check_squares(float(lengths.max()))
        return _ROUNDING * lengths

    def screens(self, uneven: bool) -> Iterator[Sketch | Rounded]:
        """Lower bounds on distances that cost less than they do, the cheapest and loosest first."""
        if self.similarity != "euclidean" or self.width <= COMPONENTS:
            return
        if not uneven:
            yield self._sketch
        if int8_is_fast(self.rows.device) and self.rows.shape[1] == self.width <= WIDEST:
            yield self._rounded

    @cached_property
    def _rounded(self) -> Rounded:
        return Rounded(self.rows)

    @cached_property
    def _sketch(self) -> Sketch:
        check_squares(self.spread)
        return Sketch(self.rows, self.columns)

    def _whole_scorer(self, cues: Tensor) -> Scorer | None:
        """In int8, if the patterns are centre + step * codes and the cues 0 to 255 steps, as in images."""
        if not self._codes:
            return None
        codes, sums, step = self._codes
        counts = (cues / step).round_().clamp_(0, 255)
        if not torch.allclose(counts * step, cues, rtol=3e-7, atol=0):
            return None
        levels = counts.sub_(128).to(torch.int8)

        def score(tile: slice) -> Tensor:
            dots = whole_product(levels, codes[tile]).sub_(sums[:, tile])
            return dots.view(torch.float32).copy_(dots).mul_(step**2)

        return score

    @cached_property
    def _codes(self) -> tuple[Tensor, Tensor, float] | None:
        """The codes, their product with a cue of zeros, and their step."""
        if self.rows.numel() < _CODES_FROM or not (lattice := find_lattice(self.rows)):
            return None
        codes = lattice.codes[:, self.columns].contiguous()
        return codes, whole_product(codes.new_full((1, self.width), -128), codes), lattice.step

    @cached_property
    def _keys(self) -> Tensor:
        rows = self.rows[:, self.columns]
        return rows.contiguous() if self.similarity == "dot" else rows - self.mean

    @cached_property
    def _lengths(self) -> Tensor:
        return squares(self.rows[:, self.columns] if self.similarity == "dot" else self._keys)

    @cached_property
    def _squared_keys(self) -> Tensor:
        return self._keys.square()
