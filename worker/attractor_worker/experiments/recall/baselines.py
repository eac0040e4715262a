"""What the same cues give without a memory."""

import torch

from attractor_models.preprocessing.comparison import Comparison, compare, joined
from attractor_models.run import Run, take
from attractor_models.search import blocks
from attractor_worker.experiments.recall.retrieval import Retrieval


def untouched_cue(tried: Retrieval) -> Comparison:
    """Each cue left as it is, with background for what is hidden."""
    cues, coder = tried.cues, tried.coder
    return joined(
        compare(coder.filled(take(cues, part)), tried.originals, coder, tried.sources[part])
        for part in blocks(cues.values)
    )


def nearest_pattern(tried: Retrieval, run: Run) -> Comparison:
    """The stored pattern nearest to each cue, put through the same clamp as the memory's answer."""
    cues = tried.cues
    nearest = tried.search.nearest(cues, run)
    # Where the search found the cue's own pattern, there is nothing to compare.
    other = (nearest != tried.sources) | (tried.spec.cues == "test")
    answers = tried.patterns.index_select(0, nearest[other])
    if tried.spec.clamp and cues.known is not None:
        answers = torch.where(cues.known[other], cues.values[other], answers)
    found = compare(answers, tried.originals, tried.coder, tried.sources[other])
    perfect = Comparison(torch.ones_like(other), answers.new_ones(len(other)), answers.new_zeros(len(other)))
    return Comparison(*(every.index_put_((other,), some) for every, some in zip(perfect, found, strict=True)))
