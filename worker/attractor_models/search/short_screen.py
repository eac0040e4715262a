"""The screen of rounded rows for processors on which only `short_sums` multiplies int8 quickly."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from attractor_models.accel import short_sums, tuning
from attractor_models.accel.threads import parallel_map, slices
from attractor_models.run import Cues
from attractor_models.search.rows import even_sample
from attractor_models.search.screens import Rounded
from attractor_models.search.shortlist import Scorer

_FITTING = 0.995  # Of the lanes and largest values. The rest are drawn in, which loosens the bound.


class ShortScreen:
    """Rounds the same features as `plain` does, by a coarser step. It takes no masks."""

    fewest_cues, most_scores = tuning.FEWEST_CUES, tuning.SHORT_SCORES

    def __init__(self, plain: Rounded) -> None:
        self.plain = plain
        sample = plain.features(even_sample(plain.rows)[:, plain.columns])[0]
        self.centre = sample.mean(0)
        sample = sample - self.centre
        lanes = short_sums.lane_lengths(sample).amax(1).flatten() / short_sums.RADIUS
        values = sample.abs().amax(1) / short_sums.LARGEST
        self.step = max(_usual_limit(lanes), _usual_limit(values)) or 1.0

    def compare(self, cues: Cues) -> tuple[Scorer, Callable[[Tensor], Tensor]]:
        (codes, errors), (keys, offsets, error) = self._encode(cues.values, of_cues=True), self._coded

        def nearness(tile: slice) -> Tensor:
            return short_sums.products(codes, keys[_groups(tile)], offsets[tile])

        return nearness, self.plain.floors(cues, codes, errors + error, self.step, torch.int32)

    @cached_property
    def _coded(self) -> tuple[Tensor, Tensor, Tensor]:
        """The patterns' packed codes b, each -|b|^2 / 2, and the largest rounding error."""
        rows = self.plain.rows
        width = short_sums.packed(self._encode(rows[:1])[0])[0].shape[1]
        keys = torch.empty(_groups(slice(0, len(rows))).stop, width, dtype=torch.int8)

        def encode(part: slice) -> tuple[Tensor, Tensor]:
            codes, errors = self._encode(rows[part])
            keys[_groups(part)], squares = short_sums.packed(codes)
            return -(squares // 2), errors

        size = (tuning.CACHED_VALUES // len(self.centre) // short_sums.PATTERNS + 1) * short_sums.PATTERNS
        offsets, errors = map(torch.cat, zip(*parallel_map(encode, slices(len(rows), size)), strict=True))
        return keys, offsets, errors.max()

    def _encode(self, rows: Tensor, of_cues: bool = False) -> tuple[Tensor, Tensor]:
        """The codes, and each row's error in steps. A further hundredth of a step allows for float32."""
        features, moved = self.plain.features(rows[:, self.plain.columns], of_cues)
        codes, errors = short_sums.encode(features, self.centre, self.step)
        return codes, errors + moved / self.step + 0.01


def _usual_limit(sizes: Tensor) -> float:
    """A size that nearly all stay within. A few wild rows must not make the step coarse for the rest."""
    return min(float(sizes.quantile(_FITTING)), 2 * float(sizes.quantile(0.9)))


def _groups(patterns: slice) -> slice:
    assert patterns.start % short_sums.PATTERNS == 0
    return slice(patterns.start // short_sums.PATTERNS, -(-patterns.stop // short_sums.PATTERNS))
