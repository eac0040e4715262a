"""Answers beside what they should have been, and which of them count as a success."""

from typing import NamedTuple

import torch
from torch import Tensor

from attractor.records.result import Metrics
from attractor.specs.recall import Success, Threshold
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.comparison import Comparison, compare
from attractor_models.search import blocks


class Score(NamedTuple):
    """Each field has one entry for each cue."""

    same: Tensor
    overlap: Tensor
    squared_error: Tensor
    succeeded: Tensor

    def metrics(self) -> Metrics:
        successes = int(self.succeeded.sum())
        return Comparison(*self[:3]).metrics() | {
            "successes": successes,
            "success_rate": successes / len(self.same),
        }


def score(states: Tensor, patterns: Tensor, rows: Tensor, coder: Coder, success: Success) -> Score:
    """Compares each state with its pattern in `patterns[rows]`."""
    found = compare(states, patterns, coder, rows)
    match success:
        case "exact":
            succeeded = found.same
        case Threshold(mse=float(most)):
            succeeded = found.squared_error <= most * coder.width
        case Threshold(sse=float(most)):
            succeeded = found.squared_error <= most
        case Threshold(cosine=float(least)):
            pairs = ((states[part], patterns[rows[part]]) for part in blocks(states))
            cosines = [torch.cosine_similarity(coder.scaled(a), coder.scaled(b)) for a, b in pairs]
            succeeded = (torch.cat(cosines) >= least - 1e-6) | found.same
        case float(least):
            succeeded = found.overlap >= least - 1e-6
    return Score(*found, succeeded)


def criterion(success: Success) -> str:
    """The criterion of success, as words for a sentence."""
    match success:
        case Threshold(mse=float(most)):
            return f"a mean squared error of at most {most:g}"
        case Threshold(sse=float(most)):
            return f"a summed squared error of at most {most:g}"
        case Threshold(cosine=float(least)):
            return f"a cosine of at least {least:g}"
        case float(least) if least < 1:
            return f"a final overlap of at least {least:g}"
    return "exact recall"
