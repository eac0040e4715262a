"""A stored sequence, played from one cue with each answer as the next cue."""

import torch
from torch import Tensor

from attractor.records.figure import Lines, Series
from attractor_models.memories.pairs import Pairs
from attractor_models.run import Run, take
from attractor_worker.experiments.output import Output
from attractor_worker.experiments.pictures import Row, part_of, patterns
from attractor_worker.experiments.recall.figures import SHOWN
from attractor_worker.experiments.recall.retrieval import Retrieval
from attractor_worker.experiments.recall.success import score


def replay(retrieval: Retrieval, run: Run) -> Tensor:
    """From the damaged cue of the element `start`, to the end."""
    assert isinstance(retrieval.model, Pairs)
    start, length = retrieval.spec.start, len(retrieval.patterns) - 1 - retrieval.spec.start
    return retrieval.model.replay(
        take(retrieval.cues, slice(start, start + 1)), length, run, clamp=retrieval.spec.clamp
    )[0]


def add_replay(output: Output, retrieval: Retrieval, frames: Tensor) -> None:
    spec, coder, start, length = retrieval.spec, retrieval.coder, retrieval.spec.start, len(frames)
    places = torch.arange(start + 1, len(retrieval.patterns), device=frames.device)
    found = score(frames, retrieval.patterns, places, coder, spec.success)
    replayed = int(found.succeeded.long().cumprod(0).sum())
    output.metrics |= {"replayed": replayed, "replay_rate": replayed / length}
    reached = f"all {length:,} that follow" if replayed == length else f"{replayed:,} of the next {length:,}"
    output.summary += f" Replayed from element {start:,}, it gets through {reached}."
    output.arrays["replay"] = coder.in_own_units(frames)

    first = max(0, min(replayed - SHOWN // 2, length - SHOWN)) if replayed < length else 0
    shown = slice(first, first + SHOWN)
    captions = [f"element {place}" for place in places[shown].tolist()]
    strips = [
        Row("stored", coder.unit(retrieval.patterns[places[shown]])),
        Row("replayed", coder.unit(frames[shown]), None, captions),
    ]
    title = "The replay" if replayed == length else "The replay, where it first goes wrong"
    output.figures["replay"] = patterns(
        title + part_of(len(captions), length, "steps", "showing"), strips, coder, stacked=True
    )
    line = Series(label="replay", x=places.tolist(), y=found.overlap.nan_to_num().tolist())
    output.figures["replay_overlap"] = Lines(
        title="Overlap along the replay", x_label="element", y_label="overlap", series=[line]
    )
