"""How near a state is to a pattern."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from attractor.records.result import Metrics
from attractor_models.preprocessing.coder import Coder
from attractor_models.search import blocks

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
            "exact_rate": int(self.same.sum()) / len(self.same),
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
