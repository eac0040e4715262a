"""Similarities as plain formulas, for a softmax memory that can rule no pattern out."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from attractor_models.accel.selection import unit_rows
from attractor_models.plugins.functions import Function
from attractor_models.run import Cues

_SAMPLE = 200  # Patterns on which a plug-in's scores are compared with the Euclidean ones.
FORMULAS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "euclidean": lambda cues, patterns: (
        torch.cdist(cues.double(), patterns.double()).square().div(-2).to(cues.dtype)
    ),
    "dot": lambda cues, patterns: cues @ patterns.T,
    "cosine": lambda cues, patterns: unit_rows(cues) @ unit_rows(patterns).T,
    "manhattan": lambda cues, patterns: -torch.cdist(cues, patterns, 1),
}


def scores(similarity: str | Function, cues: Cues, patterns: Tensor) -> Tensor:
    """(C, P) scores, over the values that each cue knows."""
    formula = partial(_answer, similarity) if callable(similarity) else FORMULAS[similarity]
    return over_known_values(formula, cues, patterns)


def over_known_values(formula: Callable[[Tensor, Tensor], Tensor], cues: Cues, patterns: Tensor) -> Tensor:
    """A similarity sees only the values that a cue knows, so cues that know the same go together."""
    if cues.known is None:
        return formula(cues.values, patterns)
    found = cues.values.new_zeros(len(cues.values), len(patterns))
    masks, mask_of = cues.known.expand_as(cues.values).unique(dim=0, return_inverse=True)
    for number, known in enumerate(masks):
        if known.any():
            found[mask_of == number] = formula(cues.values[mask_of == number][:, known], patterns[:, known])
    return found


def scale(similarity: Function, patterns: Tensor) -> float:
    """The factor under which a plug-in's scores vary as much as the Euclidean ones, whatever its units."""
    sample = Cues(patterns[:: -(-len(patterns) // _SAMPLE)])
    usual, own = (scores(each, sample, sample.values).double() for each in ("euclidean", similarity))
    usual, own = ((each - each.mean(1, keepdim=True)).abs().mean() for each in (usual, own))
    return float(usual / own) if usual > 0 and own > 0 else 1.0


def _answer(similarity: Function, cues: Tensor, patterns: Tensor) -> Tensor:
    """The function gets copies, which it may overwrite."""
    return similarity.answer((len(cues), len(patterns)), cues.clone(), patterns.clone())
