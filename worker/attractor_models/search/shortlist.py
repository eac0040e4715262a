"""The few patterns that may be among a cue's best, found without scoring the others exactly.

A screen gives every pattern a cheap nearness. The nearest few are scored exactly, and a pattern that is to
match those scores needs a certain nearness. All that fall short of it are ruled out.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.selection import highest, not_below
from attractor_models.accel.threads import slices
from attractor_models.run import Cues

Scorer = Callable[[slice], Tensor]  # a slice of p patterns -> (c, p) numbers, one row for each cue


class Screen(Protocol):
    fewest_cues: int  # in a product, or it waits on memory for the patterns

    @property
    def most_scores(self) -> int | None:
        """In a product, if a tile of the usual size is too large."""

    def compare(self, cues: Cues) -> tuple[Scorer, Callable[[Tensor], Tensor]]:
        """The patterns' nearness, and a function from (c,) scores to the least nearness that they allow."""


class Pairs(NamedTuple):
    cue: Tensor
    pattern: Tensor


def shortlist(
    screen: Screen,
    cues: Cues,
    exact: Callable[[Pairs], Tensor],
    *,
    patterns: int,
    k: int,
    window: float,
    most: int,
) -> Pairs | None:
    """All pairs that may score within `window` of their cue's k-th best, or None if there are over `most`."""
    nearness_of, least_nearness = screen.compare(cues)
    each = torch.arange(len(cues.values), device=cues.values.device)[:, None]
    best, found, values = None, [], []
    size = min(tuning.SEARCH_TILE, screen.most_scores // len(each) if screen.most_scores else patterns)
    for tile in slices(patterns, -(-max(size, k) // 16) * 16):
        nearness = nearness_of(tile)
        leaders = highest(nearness, min(k, nearness.shape[1])).add_(tile.start)
        scores = exact(Pairs(each.expand_as(leaders).flatten(), leaders.flatten())).view(leaders.shape)
        best = scores if best is None else torch.cat([best, scores], 1).topk(k).values
        if (pairs := not_below(nearness, floors := least_nearness(best.amin(1) - window), most)) is None:
            return None
        values.append(nearness[pairs[0], pairs[1]])
        pairs[1] += tile.start
        found.append(pairs)
        most -= pairs.shape[1]
    pairs = torch.cat(found, 1)
    if len(found) > 1:  # The floors have risen since the first tiles.
        pairs = pairs[:, ~(torch.cat(values) < floors[pairs[0]])]
    return Pairs(*pairs)
