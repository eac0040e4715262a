"""Lower bounds on Euclidean distances, from one product of int8 codes.

Projecting rows and clipping them only bring them nearer. Only the rounding can move two rows apart, so
|q - x| >= step (|codes(q) - codes(x)| - both rounding errors).
"""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import product, whole_beats_float, whole_product
from attractor_models.accel.quantize import quantize
from attractor_models.accel.selection import unit_rows
from attractor_models.accel.threads import parallel_map
from attractor_models.run import Cues
from attractor_models.search.rows import blocks, even_sample, squares
from attractor_models.search.shortlist import Scorer

_ROUNDING = 3e-3  # of a row's length: the root of what float32 does to its square
_LOWEST = -(2.0**31)  # no nearness is below this


class Rounded:
    """The `columns` of (P, N) patterns, rounded to 256 levels."""

    fewest_cues, most_scores = tuning.FEWEST_CUES, None

    def __init__(self, rows: Tensor, columns: slice | Tensor) -> None:
        self.rows, self.columns, self.int8 = rows, columns, whole_beats_float(rows.device)
        self.centre, self.step = self._choose_levels(even_sample(rows)[:, columns])

    @cached_property
    def _coded(self) -> tuple[Tensor, Tensor, Tensor]:
        """The patterns' codes b, each |b|^2 / 2, and the largest rounding error."""
        shape = len(self.rows), len(self.centre)
        codes = self.rows.new_empty(shape, dtype=torch.int8 if self.int8 else torch.float32)

        def encode(part: slice) -> tuple[Tensor, Tensor]:
            codes[part], errors = self._encode(Cues(self.rows[part]))
            return codes[part].int().square_().sum(1, dtype=torch.int32) // 2, errors

        halves, errors = map(torch.cat, zip(*parallel_map(encode, blocks(self.rows)), strict=True))
        return codes, halves if self.int8 else halves.float(), errors.max()

    def compare(self, cues: Cues) -> tuple[Scorer, Callable[[Tensor], Tensor]]:
        """With codes a and b, the nearness is a . b - |b|^2 / 2, over the values that a cue knows."""
        (codes, errors), (keys, halves, error) = self._encode(cues, of_cues=True), self._coded
        multiply = whole_product if self.int8 else product
        mask = None if cues.known is None else cues.known.to(codes.dtype) * 64

        def nearness(tile: slice) -> Tensor:
            sizes = halves[tile] if mask is None else multiply(mask, self._squares[tile])
            return multiply(codes, keys[tile]).sub_(sizes)

        return nearness, self.floors(cues, codes, errors + error, self.step, halves.dtype)

    def floors(
        self, cues: Cues, codes: Tensor, errors: Tensor, step: float, dtype: torch.dtype
    ) -> Callable[[Tensor], Tensor]:
        """From the cues' scores to the least nearness that they allow, after so many steps of rounding."""
        lengths = codes.double().square_().sum(1)

        def least_nearness(scores: Tensor) -> Tensor:
            apart = self._distances(scores, cues) / step * 1.000001 + errors
            least = (lengths - apart.square()) / 2 - 1
            return least.nan_to_num_(_LOWEST).clamp_(min=_LOWEST).to(dtype)

        return least_nearness

    @cached_property
    def _squares(self) -> Tensor:
        """b^2 / 128 for each code b. It is rounded down, which can only raise a nearness."""
        codes = self._coded[0]

        def squared(part: slice) -> Tensor:
            return codes[part].float().square_().div_(128).clamp_(max=127).to(codes.dtype)

        return torch.cat(parallel_map(squared, blocks(codes)))

    def _choose_levels(self, sample: Tensor) -> tuple[Tensor, float]:
        low, high = sample.amin(0), sample.amax(0)
        step = float((high - low).max()) / 255 or 1.0
        return low + 128 * step, step

    def _distances(self, scores: Tensor, cues: Cues) -> Tensor:
        """How far the features of each cue are from those of a pattern with this score."""
        return (-2 * scores).sqrt()

    def features(self, rows: Tensor, of_cues: bool = False) -> tuple[Tensor, Tensor | float]:
        """What is rounded, and how far float32 may have moved it."""
        return rows, 0.0

    def _encode(self, rows: Cues, of_cues: bool = False) -> tuple[Tensor, Tensor]:
        """The codes, which are zero where a value is unknown, and each row's error in steps."""
        features, moved = self.features(rows.values[:, self.columns], of_cues)
        if rows.known is not None:
            features = features.where(rows.known, self.centre)
        found = quantize(features, self.centre, self.step)
        return found.codes if self.int8 else found.codes.float(), found.errors + moved / self.step


class OnSphere(Rounded):
    """For cosines and dot products: between rows of length 1, |q - x|^2 = 2 - 2 q . x. It takes no masks.

    For dot products, give the patterns' `lengths`. All patterns are divided by the longest, and a further
    value makes up each one's length to 1. A cue has 0 there (Neyshabur and Srebro 2015). Where the lengths
    are nearly equal it is left out, which only brings rows nearer.
    """

    def __init__(self, rows: Tensor, columns: slice | Tensor, lengths: Tensor | None) -> None:
        self.longest = None if lengths is None else float(lengths.max())
        self.is_filled = lengths is not None and bool(lengths.min() < 0.99 * lengths.max())
        super().__init__(rows, columns)

    def _choose_levels(self, sample: Tensor) -> tuple[Tensor, float]:
        return super()._choose_levels(torch.cat([self.features(sample, side)[0] for side in (False, True)]))

    def _distances(self, scores: Tensor, cues: Cues) -> Tensor:
        lengths = torch.linalg.vector_norm(cues.values[:, self.columns], dim=1, dtype=torch.float64)
        cosines = scores / (lengths * self.longest) if self.longest else scores
        # The allowance is for lengths that float32 leaves a little off 1. A cue of zeros rules nothing out.
        return (2 - 2 * cosines + 1e-4).sqrt().where(lengths > 0, torch.inf)

    def features(self, rows: Tensor, of_cues: bool = False) -> tuple[Tensor, Tensor | float]:
        if not self.longest:
            return unit_rows(rows), 0.0
        inside = unit_rows(rows) if of_cues else rows / self.longest
        if not self.is_filled:
            return inside, 0.0
        return torch.cat([inside, (1 - squares(inside)).relu_().sqrt_()[:, None]], 1), 0.0


class Sketch(Rounded):
    """Rounds only a row's leading components, and the length of what they leave out. It takes no masks."""

    fewest_cues = tuning.FEWEST_SKETCHED_CUES

    def _choose_levels(self, sample: Tensor) -> tuple[Tensor, float]:
        count = tuning.SKETCH_COMPONENTS if self.int8 else tuning.FLOAT_SKETCH_COMPONENTS
        self.mean = sample.mean(0)
        deviation = float(squares(sample - self.mean).median() / count) ** 0.5 or 1.0
        self.basis = _leading_directions((sample - self.mean) / deviation, count)
        features = self.features(sample)[0]
        self.share = float(squares(features[:, :-1]).sum() / squares(features).sum())  # of the variance
        return features.mean(0), tuning.SKETCH_DEVIATIONS * deviation / 127

    def features(self, rows: Tensor, of_cues: bool = False) -> tuple[Tensor, Tensor | float]:
        centred = rows - self.mean
        inside, lengths = product(centred, self.basis), squares(centred)
        outside = (lengths - squares(inside)).relu_().sqrt_()
        return torch.cat([inside, outside[:, None]], 1), _ROUNDING * lengths.sqrt_()


def _leading_directions(sample: Tensor, count: int) -> Tensor:
    """Orthonormal rows, by subspace iteration. Any would give true bounds, and good ones give tight ones.

    A random rotation then shares the variance evenly among them, so that one step suits all.
    """
    basis = sample[:count].T
    for _ in range(2):
        basis = torch.linalg.qr((sample.T @ (sample @ basis)).double()).Q.float()
    rotation = torch.randn(count, count, generator=torch.Generator().manual_seed(0)).double()
    return (torch.linalg.qr(rotation).Q.to(basis) @ basis.T).contiguous()  # type: ignore[no-any-return]
