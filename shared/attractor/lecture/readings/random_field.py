"""A network of four pixels, as a distribution over its sixteen states."""

import itertools
from dataclasses import dataclass

import numpy as np

from attractor.client.job import Job


@dataclass(frozen=True)
class State:
    pixels: tuple[int, ...]
    energy: float
    probability: float


@dataclass(frozen=True)
class RandomField:
    image: list[int]
    weights: list[list[float]]
    states: list[State]  # The likeliest first.


def random_field(job: Job) -> RandomField:
    """A tiny network as a distribution over all its states: p(s) ~ exp(-E(s)), with E(s) = -s'Ws / 2."""
    image, weights = job.array("stored")[0], job.array("weights").astype(float)
    pixels = np.array(list(itertools.product((1, -1), repeat=len(image))))
    energies = -((pixels @ weights) * pixels).sum(1) / 2 + 0.0
    probabilities = np.exp(-energies) / np.exp(-energies).sum()
    order = np.lexsort((-pixels @ image, energies))
    states = [State(tuple(pixels[i].tolist()), energies[i], probabilities[i]) for i in order]
    return RandomField(image.tolist(), weights.tolist(), states)
