"""What the same cues give without a memory."""

from collections.abc import Callable

import torch
from torch import Tensor

from attractor_models.run import Run, take
from attractor_models.search import blocks
from attractor_worker.experiments.recall.retrieval import Retrieval
from attractor_worker.experiments.recall.success import Score, score


def without_memory(retrieval: Retrieval) -> tuple[str, Score]:
    """The score of leaving each `cue` as it is, or for pairs, of always answering the `mean` target."""
    if retrieval.spec.association != "pairs":
        return "cue", _scored(lambda part: retrieval.coder.filled(take(retrieval.cues, part)), retrieval)
    mean, (off, on) = retrieval.targets.mean(0), retrieval.target_coder.levels(retrieval.targets.device)
    mean = torch.where(mean > (off + on) / 2, on, off) if retrieval.target_coder.binarize else mean
    return "mean", _scored(lambda part: mean.expand(len(retrieval.sources[part]), -1), retrieval)


def nearest_pattern(retrieval: Retrieval, run: Run) -> Score:
    """The score of answering with the nearest stored pattern, or its target, under the job's clamp."""
    cues, spec = retrieval.cues, retrieval.spec
    nearest = retrieval.search.nearest(cues, run)
    # Where the search found the cue's own pattern, there is nothing to compare.
    other = (nearest != retrieval.sources) | (spec.cues == "test")
    answers = retrieval.targets.index_select(0, nearest[other])
    if spec.clamp and cues.known is not None and spec.association == "auto":
        answers = torch.where(cues.known[other], cues.values[other], answers)
    found = score(answers, retrieval.expected, retrieval.sources[other], retrieval.target_coder, spec.success)
    every, zeros = torch.ones_like(other), answers.new_zeros(len(other))
    perfect = Score(every, zeros + 1, zeros, every.clone())
    return Score(*(whole.index_put_((other,), some) for whole, some in zip(perfect, found, strict=True)))


def _scored(answers: Callable[[slice], Tensor], retrieval: Retrieval) -> Score:
    parts = [
        score(
            answers(part),
            retrieval.expected,
            retrieval.sources[part],
            retrieval.target_coder,
            retrieval.spec.success,
        )
        for part in blocks(retrieval.recall.states)
    ]
    return Score(*map(torch.cat, zip(*parts, strict=True)))
