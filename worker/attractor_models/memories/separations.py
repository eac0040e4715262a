"""How a softmax memory turns (C, P) similarities into weights that sum to 1 in each row.

These are plain torch, so that gradients pass through them.
"""

from typing import Any

import torch
from torch import Tensor

_HALVINGS = 16  # Of entmax's threshold. A Newton step then takes it to the precision of float32.


def weights(memory: Any, logits: Tensor) -> Tensor:
    """The built-in separation that the memory's fields name."""
    match memory.separation:
        case "softmax":
            return logits.softmax(1)
        case "sparsemax":
            return sparsemax(logits)
        case "entmax":
            return entmax(logits, memory.alpha)
        case "topk":
            return topk(logits, memory.k)
        case "polynomial":
            return polynomial(logits, memory.degree, memory.similarity in ("euclidean", "manhattan"))
    return torch.zeros_like(logits).scatter_(1, logits.argmax(1, keepdim=True), 1.0)


def weighted_mean(weights: Tensor, rows: Tensor, idle: Tensor) -> Tensor:
    """The weights need not sum to 1. A cue that gives no row any weight gets its own row of `idle`."""
    total = weights.abs().sum(1, keepdim=True)
    return torch.where(total > 0, (weights / total.where(total > 0, 1)) @ rows, idle)


def sparsemax(logits: Tensor) -> Tensor:
    """The nearest point to each row with no negative entry and a sum of 1 (Martins and Astudillo 2016)."""
    logits = logits - logits.amax(1, keepdim=True)
    top = _contenders(logits)
    thresholds = (top.cumsum(1) - 1) / torch.arange(1, top.shape[1] + 1, device=top.device)
    return (logits - thresholds.amax(1, keepdim=True)).relu_()


def entmax(logits: Tensor, alpha: float) -> Tensor:
    """max((alpha - 1) z - t, 0)^(1 / (alpha - 1)), with t such that they sum to 1 (Peters et al. 2019)."""
    z, power = (alpha - 1) * (logits - logits.amax(1, keepdim=True)), 1 / (alpha - 1)
    top = _contenders(z)
    with torch.no_grad():
        threshold = torch.full_like(top[:, :1], -1)
        for halving in range(1, _HALVINGS + 1):
            higher = threshold + 0.5**halving
            threshold = higher.where((top - higher).relu().pow(power).sum(1, keepdim=True) >= 1, threshold)
        slope = power * ((top - threshold).relu().pow(power - 1) * (top > threshold)).sum(1, keepdim=True)
    # The Newton step also gives the threshold its true gradient.
    threshold = threshold + ((top - threshold).relu().pow(power).sum(1, keepdim=True) - 1) / slope
    found = (z - threshold).relu().pow(power)
    return found / found.sum(1, keepdim=True)


def topk(logits: Tensor, k: int) -> Tensor:
    """The softmax of each row's k highest."""
    top = logits.topk(min(k, logits.shape[1]))
    return torch.zeros_like(logits).scatter(1, top.indices, top.values.softmax(1))


def polynomial(scores: Tensor, degree: float, are_distances: bool) -> Tensor:
    """In proportion to max(score, 0)^degree. A row with no positive score gets no weights.

    Scores that are negative distances count as 1 / distance, as in Millidge et al. 2022.
    """
    logs = (-scores if are_distances else scores).clamp(min=1e-30).log()
    return (-degree * logs).softmax(1) if are_distances else (degree * logs).softmax(1) * (scores > 0)


def _contenders(logits: Tensor) -> Tensor:
    """Falling, and with all that are within 1 of their row's highest, which is 0."""
    return logits.topk(int((logits > -1).sum(1).max())).values
