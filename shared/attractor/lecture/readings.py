"""What the page reads from the jobs' arrays and tables."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from attractor.client.job import Job
from attractor.records.table import Cell


@dataclass(frozen=True)
class Drift:
    """Of the stored rows, `cue` ends nearest to the row `reached`. The overlaps are the last step's."""

    stored: list[int]
    cue: int
    reached: int
    label: Cell
    reached_label: Cell
    own_overlap: float
    overlap: float


def clearest_drift(jobs: Iterable[Job]) -> Drift | None:
    """The cue that ends nearest to a picture of another class, and furthest from its own.

    The jobs must watch all their cues.
    """
    drifts = []
    for job in (job for job in jobs if job.result):
        rows, labels = job.array("path_memories").tolist(), job.table("outcomes").column("label")
        for cue, last in enumerate(job.array("path_overlap")[-1].tolist()):
            end = int(np.argmax(last))
            if labels[end] != labels[cue] and last[end] > last[cue]:
                found = Drift(rows, rows[cue], rows[end], labels[cue], labels[end], last[cue], last[end])
                drifts.append(found)
    return max(drifts, key=lambda drift: 2 * drift.overlap - drift.own_overlap, default=None)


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
