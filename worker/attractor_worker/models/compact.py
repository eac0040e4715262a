"""Saves patterns in a quarter of the space where that loses nothing, as with 8-bit images."""

import torch
from torch import Tensor

from attractor_worker.models.run import State
from attractor_worker.models.search.view import VALUES


def compact(patterns: Tensor) -> State:
    levels = torch.empty_like(patterns, dtype=torch.uint8)
    size = max(1, VALUES // patterns.shape[1])
    for part, out in zip(patterns.split(size), levels.split(size), strict=True):
        whole = (part * 255).round_().clamp_(0, 255)
        out.copy_(whole)
        if whole.div_(255).sub_(part).abs_().amax() > 0:
            return {"patterns": patterns}
    return {"levels": levels}


def stored_patterns(state: State) -> Tensor | None:
    """The float32 patterns in a saved memory, if it is of a kind that keeps them."""
    if "levels" in state:
        return state["levels"].float().div_(255)
    return state["patterns"].float() if "patterns" in state else None
