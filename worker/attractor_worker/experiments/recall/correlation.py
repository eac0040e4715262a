"""How far a set of patterns is from the independent fair ones that the theory assumes."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from attractor_models.accel.products import product
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.comparison import as_spins

SAMPLE = 500


class Correlation(NamedTuple):
    mean: float  # The mean absolute overlap between two patterns.
    chance: float  # The same for random patterns of this length.
    largest: float
    found: bool


def correlation(patterns: Tensor, coder: Coder) -> Correlation:
    """Measures the overlaps in an evenly spaced sample of the (P, N) coded patterns."""
    spins = torch.nn.functional.normalize(as_spins(patterns[:: -(-len(patterns) // SAMPLE)], coder))
    count, neurons = spins.shape
    pairs, chance = count * (count - 1) / 2, math.sqrt(2 / (math.pi * neurons))
    if not pairs:
        return Correlation(0.0, chance, 0.0, False)
    overlaps = product(spins, spins).abs_().triu_(1)
    mean, largest = float(overlaps.sum()) / pairs, float(overlaps.max())
    crosstalk = neurons * float(overlaps.square_().sum()) / pairs
    # Each test allows a margin that would change the theory little, and four standard errors on top. For one
    # random pair the standard deviation is three quarters of `chance`, and the root of 2 for `crosstalk`.
    # The mean square, which is 1 / N for random patterns, also finds a few very similar pairs among many.
    found = mean > chance * (1.25 + 3 / math.sqrt(pairs)) or crosstalk > 1.5 + 4 * math.sqrt(2 / pairs)
    return Correlation(mean, chance, largest, found)
