"""How near a state is to a pattern, and what became of each cue."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from attractor.records.result import Metrics
from attractor_worker.data.coder import Coder
from attractor_worker.models.protocols import Ending, Recall
from attractor_worker.models.run import Cues, Run
from attractor_worker.models.search import Patterns, blocks

OUTCOMES = ("right memory", "wrong memory", "inverse", "spurious", "cycle", "step limit")
RIGHT, WRONG, INVERSE, SPURIOUS, CYCLE, STEP_LIMIT = range(6)

TOLERANCE = 1.001 / 255  # Of full scale. The excess lets one whole grey level pass after rounding.


class Comparison(NamedTuple):
    """Row by row."""

    same: Tensor
    overlap: Tensor
    squared_error: Tensor

    def metrics(self) -> Metrics:
        return {
            "exact": int(self.same.sum()),
            "overlap": float(self.overlap.double().mean()),
            "squared_error": float(self.squared_error.double().mean()),
        }


def as_spins(coded: Tensor, coder: Coder) -> Tensor:
    """Background as -1 and full ink as +1."""
    if coder.coding == "spin":
        return coded
    off, on = coder.levels(coded.device)
    return (coded - (off + on) / 2).mul_(2 / (on - off))


def compare(states: Tensor, patterns: Tensor, coder: Coder, rows: Tensor | None = None) -> Comparison:
    """Each state against its pattern, or against `patterns[rows]`.

    The overlap is the cosine of the two as spins, which for binary patterns is the mean of x_i s_i.
    """
    off, on = coder.levels(states.device)
    half_scale = (coder.scaled(on) - coder.scaled(off)).square() / 4
    parts = []
    for part in blocks(states):
        a = as_spins(states[part], coder)
        b = as_spins(patterns[part] if rows is None else patterns.index_select(0, rows[part]), coder)
        squares = (a - b).square_()
        same = squares.amax(1) <= (2 * TOLERANCE) ** 2
        first, second = torch.linalg.vector_norm(a, dim=1), torch.linalg.vector_norm(b, dim=1)
        # 2 a . b = |a|^2 + |b|^2 - |a - b|^2, arranged so that equal rows give exactly 1.
        cosine = 1 - (squares.sum(1) - (first - second).square()) / (2 * first * second)
        overlap = torch.where(first * second > 0, cosine.clamp_(-1, 1), same.float())
        parts.append(Comparison(same, overlap, squares @ half_scale))
    return joined(parts)


def joined(parts: Iterable[Comparison]) -> Comparison:
    return Comparison(*map(torch.cat, zip(*parts, strict=True)))


def outcomes(
    recall: Recall, exact: Tensor, sources: Tensor | None, search: Patterns, coder: Coder, run: Run
) -> tuple[Tensor, Tensor]:
    """Each cue's index in OUTCOMES, and the stored pattern nearest to where it ended.

    `sources` are the stored patterns that the cues were made from, if they were.
    """
    kinds = torch.where(recall.endings == Ending.STEP_LIMIT, STEP_LIMIT, SPURIOUS)
    nearest = torch.zeros_like(kinds) if sources is None else sources.clone()
    open_ = (torch.ones_like(exact) if sources is None else ~exact).nonzero()[:, 0]
    if len(open_):
        states = recall.states.index_select(0, open_)
        nearest[open_] = search.nearest(Cues(states), run)
        if coder.coding in ("spin", "bit"):
            kinds[open_[_inverses(states, search, coder, run)]] = INVERSE
        kinds[open_[compare(states, search.rows, coder, nearest[open_]).same]] = WRONG
    kinds[recall.endings == Ending.CYCLE] = CYCLE
    kinds[exact] = RIGHT
    return kinds, nearest


def _inverses(states: Tensor, search: Patterns, coder: Coder, run: Run) -> Tensor:
    """The positions of binary states that are the negative of a stored pattern."""
    ends, width = torch.add(*coder.levels(states.device)), states.shape[1]
    # A checksum, small enough to be exact in float32, clears nearly all of them without a search.
    key = torch.randint(
        max(2, (1 << 23) // width), (width,), generator=run.generator(), device=run.device
    ).float()
    suspects = torch.isin(ends @ key - states @ key, search.rows @ key).nonzero()[:, 0]
    if not len(suspects):
        return suspects
    inverted = ends - states[suspects]
    return suspects[compare(inverted, search.rows, coder, search.nearest(Cues(inverted), run)).same]


def filled(cues: Cues, coder: Coder) -> Tensor:
    """The cues with background wherever a value is unknown."""
    if cues.known is None:
        return cues.values
    gaps = ~(cues.known[:1] if cues.known.stride(0) == 0 else cues.known)
    return cues.values + gaps * coder.levels(gaps.device)[0]
