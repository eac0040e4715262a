"""A cue that leaves its own picture for another, and the way that it takes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from attractor.client.job import Job
from attractor.lecture.pictures import Picture, pictures, spins
from attractor.records.dataset import DatasetRecord
from attractor.records.table import Cell

Ending = Literal["stored", "negative", "spurious", "unsettled"]

_FIRST_STEPS = 7  # Of a longer path, these and the last step are shown.


@dataclass(frozen=True)
class Drift:
    """Among the `stored` rows, the cue made from row `cue` ends nearest to row `reached`.

    The overlaps are those of its final state with its own row and with the one that it reached.
    """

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
class Step:
    """`own_overlap` is with the cue's own picture, and `overlap` with the one that it drifts toward."""

    number: int
    picture: Picture
    nearest_rows: list[int]
    own_overlap: float
    overlap: float
    energy: float


@dataclass(frozen=True)
class Path:
    """The way of one cue. All but `steps` describe its last state.

    ending: `unsettled` if one more update would change it, and `negative` if it inverts a stored picture.
    consensus: its share of agreement with the stored pictures' majority, on pixels where they have one.
    """

    steps: list[Step]
    ending: Ending
    consensus: float


def path(job: Job, data: DatasetRecord) -> Path:
    """The first cue's path in a Hebb network that stores its picture first, and its destination second."""
    frames, stored = job.array("path")[:, 0], spins(job.array("stored"), data)
    overlaps, energies = job.array("path_overlap")[:, 0], job.array("energy")[:, 0]
    rows, states = job.array("path_memories"), spins(frames, data)
    last = max([1, *(np.flatnonzero((states[1:] != states[:-1]).any(1)) + 1).tolist()])

    known = np.ones(frames.shape, bool)
    known[0] = job.array("known")[0]
    shown = [*range(min(last, _FIRST_STEPS)), last]
    steps = [
        Step(
            step,
            picture,
            rows[overlaps[step] > overlaps[step].max() - 1e-6].tolist(),
            float(overlaps[step, 0]),
            float(overlaps[step, 1]),
            float(energies[step]),
        )
        for step, picture in zip(shown, pictures(frames[shown], data, known[shown]), strict=True)
    ]
    state, majority = states[last], np.sign(stored.sum(0))
    consensus = (state == majority).sum() / max(np.count_nonzero(majority), 1)
    return Path(steps, ending(state, stored), float(consensus))


def ending(state: np.ndarray, stored: np.ndarray) -> Ending:
    """What a state is in the Hebb network of these (P, N) spins."""
    fields = stored.T @ (stored @ state) - len(stored) * state  # Hebb's weights, without their diagonal.
    if (fields * state < 0).any():
        return "unsettled"
    if (stored == state).all(1).any():
        return "stored"
    return "negative" if (stored == -state).all(1).any() else "spurious"
