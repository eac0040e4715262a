"""What a reader must know before trusting a recall job's score."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch

from attractor_models.run import Run
from attractor_models.search.fingerprints import first_equal
from attractor_worker.data.arrays import Array
from attractor_worker.experiments.recall.retrieval import Retrieval

_SAMPLE = 1000  # The first rows, among which patterns that binarising made equal are counted.
_MERGED = 0.1  # Of the distinct rows. A few near copies merge in any set of pictures, and do no harm.


def warnings(tried: Retrieval) -> Iterator[str]:
    """Reasons why the score says little about the memory."""
    if len(tried.patterns) > 1 and torch.equal(tried.patterns[1:], tried.patterns[:-1]):
        yield "All the stored patterns are the same once coded, so recalling them shows nothing."
    elif tried.coder.binarize and not tried.spec.data.binarize:
        rows = _count_distinct(tried.selection.train.x[:_SAMPLE])
        patterns = _count_distinct(tried.patterns[:_SAMPLE].to(torch.int8).cpu().numpy())
        if patterns < (1 - _MERGED) * rows:
            yield (
                f"This memory is binary, and binarising turned {rows:,} different rows into only "
                f"{patterns:,} patterns. An exact recall therefore does not mean that the row came back. Use "
                "`softmax` or `nearest`, which keep the values as they are."
            )
    known = tried.cues.known
    if known is not None and not known[0].any():
        yield "The damage hides every value, so the cues say nothing about their patterns."
    elif tried.spec.damage.type != "none" and tried.unharmed():
        yield "The damage is too slight to change any cue. Raise it, or recall shows only what is stable."


def notes(tried: Retrieval, checked: int) -> Iterator[str]:
    """`checked` is how many stored patterns were tested for stability."""
    if checked < len(tried.patterns):
        yield f"`stable` counts among the first {checked:,} stored patterns."
    if tried.spec.model.is_heated():
        yield "At a temperature the last state is a sample, so judge by `overlap`, not `exact`."
    coder = tried.coder
    if coder.binarize and not tried.spec.data.binarize and _has_more_than_two_levels(tried):
        what, edge = ("pixel", "full scale") if coder.record.shape else ("value", "its column's range")
        yield (
            f"This memory is binary, so each {what} was set on or off at half of {edge}, and recall is "
            "judged against that. `softmax` and `nearest` keep the values as they are."
        )


def _count_distinct(rows: Array) -> int:
    return len(np.unique(first_equal(rows)))


def _has_more_than_two_levels(tried: Retrieval) -> bool:
    """Judged by the first rows."""
    coder, rows = tried.coder, tried.selection.train.x[:16]
    levels = replace(coder, binarize=None, coding="unit").encode(rows, Run())
    return bool(((levels > 0) & (levels < 1)).any())
