"""What the same cues give without a memory."""

from collections.abc import Callable

import torch
from torch import Tensor

from attractor_models.run import Run, take
from attractor_models.search import blocks
from attractor_worker.experiments.recall.retrieval import Retrieval
from attractor_worker.experiments.recall.success import Score, score


def without_memory(tried: Retrieval) -> tuple[str, Score]:
    """Each `cue` as it is, with background for what is hidden. For pairs, the `mean` target."""
    if tried.spec.association != "pairs":
        return "cue", _scored(lambda part: tried.coder.filled(take(tried.cues, part)), tried)
    mean, (off, on) = tried.targets.mean(0), tried.target_coder.levels(tried.targets.device)
    mean = torch.where(mean > (off + on) / 2, on, off) if tried.target_coder.binarize else mean
    return "mean", _scored(lambda part: mean.expand(len(tried.sources[part]), -1), tried)


def nearest_pattern(tried: Retrieval, run: Run) -> Score:
    """The pattern nearest to each cue, through the same clamp as the memory's answer; or its target."""
    cues, spec = tried.cues, tried.spec
    nearest = tried.search.nearest(cues, run)
    # Where the search found the cue's own pattern, there is nothing to compare.
    other = (nearest != tried.sources) | (spec.cues == "test")
    answers = tried.targets.index_select(0, nearest[other])
    if spec.clamp and cues.known is not None and spec.association == "auto":
        answers = torch.where(cues.known[other], cues.values[other], answers)
    found = score(answers, tried.expected, tried.sources[other], tried.target_coder, spec.success)
    every, zeros = torch.ones_like(other), answers.new_zeros(len(other))
    perfect = Score(every, zeros + 1, zeros, every.clone())
    return Score(*(whole.index_put_((other,), some) for whole, some in zip(perfect, found, strict=True)))


def _scored(answers: Callable[[slice], Tensor], tried: Retrieval) -> Score:
    parts = [
        score(answers(part), tried.expected, tried.sources[part], tried.target_coder, tried.spec.success)
        for part in blocks(tried.recall.states)
    ]
    return Score(*map(torch.cat, zip(*parts, strict=True)))
