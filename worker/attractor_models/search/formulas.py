"""The similarities as plain products, in the precision of their inputs. Gradients pass through them."""

import torch
from torch import Tensor

from attractor_models.accel.selection import unit_rows


def _euclidean(states: Tensor, patterns: Tensor, known: Tensor | None) -> Tensor:
    """-|q - x|^2 / 2, but for a constant of each cue."""
    squares = patterns.square()
    return states @ patterns.T - (squares.sum(1) if known is None else known @ squares.T) / 2


def _dot(states: Tensor, patterns: Tensor, known: Tensor | None) -> Tensor:
    return states @ patterns.T


def _manhattan(states: Tensor, patterns: Tensor, known: Tensor | None) -> Tensor:
    distances = torch.cdist(states, patterns, p=1)
    return -distances if known is None else (1 - known) @ patterns.abs().T - distances


def _cosine(states: Tensor, patterns: Tensor, known: Tensor | None) -> Tensor:
    squares = patterns.square().sum(1) if known is None else known @ patterns.square().T
    return unit_rows(states) @ patterns.T / squares.clamp(min=1e-30).sqrt()


# Each takes (C, N) states with 0 for an unknown value, (P, N) patterns, and 1 for each known value.
SIMILARITIES = {"euclidean": _euclidean, "dot": _dot, "manhattan": _manhattan, "cosine": _cosine}
