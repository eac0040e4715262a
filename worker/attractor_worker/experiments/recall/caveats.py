"""What a reader must know before trusting a recall job's score."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from attractor.records.result import Metrics
from attractor_models.memories import pair_warnings
from attractor_models.preprocessing.coder import Coder
from attractor_models.run import Run
from attractor_models.search.fingerprints import first_equal
from attractor_worker.data.arrays import Array
from attractor_worker.experiments.recall.coding import keeps_directions
from attractor_worker.experiments.recall.retrieval import Retrieval

_SAMPLE = 1000  # How many rows are checked for patterns that binarising made equal.
# The share of distinct rows that may merge without a warning. A few near copies merge in any set of pictures.
_MERGED = 0.1


def warnings(retrieval: Retrieval, unaided: Metrics) -> Iterator[str]:
    """Reasons why the score says little about the memory. `unaided` is the score without one."""
    if len(retrieval.patterns) > 1 and torch.equal(retrieval.patterns[1:], retrieval.patterns[:-1]):
        yield (
            "All the stored patterns are the same after scaling and binarising, so recalling them shows "
            "nothing."
        )
    elif retrieval.coder.binarize and not retrieval.spec.data.binarize:
        rows = _count_distinct(retrieval.selection.train.x[:_SAMPLE])
        patterns = _count_distinct(retrieval.patterns[:_SAMPLE].to(torch.int8).cpu().numpy())
        if patterns < (1 - _MERGED) * rows:
            yield (
                f"This memory is binary, and binarising turned {rows:,} different rows into only "
                f"{patterns:,} patterns. An exact recall therefore does not mean that the row came back. Use "
                "`softmax` or `nearest`, which keep the values as they are."
            )
    known = retrieval.cues.known
    if known is not None and not known[0].any():
        yield "The damage hides every value, so the cues say nothing about their patterns."
    elif retrieval.spec.damage.type != "none" and retrieval.unharmed():
        yield (
            "The damage is too slight to change any cue. Raise it, or the job shows only which patterns "
            "are stable."
        )
    elif (
        retrieval.spec.damage.type != "none"
        and retrieval.spec.success != "exact"
        and unaided["success_rate"] > 0.5
    ):
        yield "Most cues meet `success` without any memory. Make it stricter, or raise the damage."
    if retrieval.spec.association != "auto":
        yield from _of_pairs(retrieval)


def _of_pairs(retrieval: Retrieval) -> Iterator[str]:
    yield from pair_warnings.of_repeated_keys(retrieval.model)
    if retrieval.spec.association == "pairs":
        assert retrieval.selection.arrays and retrieval.selection.arrays.targets is not None
        coder, given = retrieval.target_coder, retrieval.selection.arrays.targets
        if not coder.binarize and not coder.record.has_pixels:
            first = given[retrieval.selection.train.index[: pair_warnings.CHECKED_TARGETS]]
            yield from pair_warnings.of_lost_digits(first, coder.as_written(coder.encode(first, Run())))
        elif coder.binarize and _has_more_than_two_levels(coder, given):
            yield (
                "This memory is binary, so the targets were binarised too, and recall is judged against "
                "that. `softmax`, `nearest` and `linear` keep their values."
            )


def notes(retrieval: Retrieval, stable: Tensor | None) -> Iterator[str]:
    """`stable` has an entry for each stored pattern that was tested."""
    if stable is not None and len(stable) < len(retrieval.patterns):
        yield (f"`stable` was measured on only the first {len(stable):,} stored patterns.")
    if retrieval.selection.record.targets and retrieval.spec.association == "auto":
        yield "The data set's targets were not used. Set `association` to `pairs` to recall them."
    if not retrieval.coder.binarize and keeps_directions(retrieval.spec, retrieval.selection):
        yield "The columns were not standardised, since that would change the directions of the rows."
    if retrieval.spec.model.is_heated():
        yield (
            "Above zero temperature, the last state is a random sample. Judge the result by `overlap` "
            "rather than by `exact`."
        )
    coder = retrieval.coder
    if (
        coder.binarize
        and not retrieval.spec.data.binarize
        and _has_more_than_two_levels(coder, retrieval.selection.train.x)
    ):
        what, edge = ("pixel", "full scale") if coder.record.shape else ("value", "its column's range")
        yield (
            f"This memory is binary, so each {what} was set on or off at half of {edge}, and recall is "
            "judged against that. `softmax` and `nearest` keep the values as they are."
        )


def _count_distinct(rows: Array) -> int:
    return len(np.unique(first_equal(rows)))


def _has_more_than_two_levels(coder: Coder, x: Array) -> bool:
    """Only the first rows are examined."""
    levels = replace(coder, binarize=None, coding="unit").encode(x[:16], Run())
    return bool(((levels > 0) & (levels < 1)).any())
