"""How far a set of patterns is from the independent fair ones that the theory assumes."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from attractor_worker.data.coder import Coder
from attractor_worker.experiments.recall.scoring import as_spins
from attractor_worker.models.products import product

SAMPLE = 500


class Correlation(NamedTuple):
    mean: float  # Of the size of the overlap between two patterns.
    chance: float  # The same for random patterns of this length.
    found: bool


def correlation(patterns: Tensor, coder: Coder) -> Correlation:
    """Of (P, N) coded patterns, from an even sample of them."""
    spins = torch.nn.functional.normalize(as_spins(patterns[:: -(-len(patterns) // SAMPLE)], coder))
    count, neurons = spins.shape
    pairs, chance = count * (count - 1) / 2, math.sqrt(2 / (math.pi * neurons))
    if not pairs:
        return Correlation(0.0, chance, False)
    mean = float(product(spins, spins).abs_().triu_(1).sum()) / pairs
    # One pair's overlap strays from chance by three quarters of it, as a standard deviation.
    return Correlation(mean, chance, mean > chance * (1.25 + 3 / math.sqrt(pairs)))
