"""From decisions to probabilities: a sigmoid for each pair of classes, and then one distribution over all."""

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.classifiers.svm.loops import Floats, Indices

_UNFITTED = 2.0, 0.0  # A sigmoid that gives 88% to a row on the margin.
_LEAST = 1e-7  # The least probability within a pair, so that no class is ever ruled out.
_NEWTON_STEPS = 100


def fit_sigmoids(held_out: Floats, labels: Indices, weights: Floats) -> tuple[Floats, int]:
    """The (D, 2) slope and offset of each pair's sigmoid, and the number of pairs that got a default one.

    A pair gets the default if one of its classes has no held-out row. `held_out` is `Solutions.held_out`.
    """
    count = held_out.shape[1]
    members = [np.flatnonzero(labels == label) for label in range(count)]
    sigmoids, unfitted = [], 0
    for a, b in zip(*np.triu_indices(count, 1), strict=True):
        first, second = (
            members[own][~np.isnan(held_out[members[own], rival])] for own, rival in ((a, b), (b, a))
        )
        if len(first) and len(second):
            decisions = np.concatenate([held_out[first, b], held_out[second, a]])
            own = weights[np.concatenate([first, second])]
            sigmoids.append(platt(decisions, len(first), own / own.mean()))
        else:
            sigmoids.append(_UNFITTED)
            unfitted += 1
    return np.array(sigmoids), unfitted


@loop(error_model="numpy")
def platt(decisions: Floats, first: int, weights: Floats) -> tuple[float, float]:
    """The maximum-likelihood slope and offset of P = sigmoid(slope f + offset).

    The `first` rows are the positive ones. As in Platt (1999), the targets stop short of 0 and 1, which keeps
    the slope finite on separable rows. A negative slope would contradict the machine's own predictions, so a
    flat sigmoid replaces it.
    """
    positive, negative = weights[:first].sum(), weights[first:].sum()
    targets = np.empty(len(decisions))
    targets[:first], targets[first:] = (positive + 1) / (positive + 2), 1 / (negative + 2)
    share = (weights * targets).sum() / (positive + negative)
    flat = np.log(share / (1 - share))
    centre, spread = decisions.mean(), decisions.std()
    if not spread > 0:
        return 0.0, flat
    values = (decisions - centre) / spread
    slope, offset, best, by_slope, by_offset = 0.0, flat, np.inf, 0.0, 0.0
    for _ in range(_NEWTON_STEPS):
        loss = g_slope = g_offset = h_mixed = 0.0
        h_slope = h_offset = 1e-12
        for k, value in enumerate(values):
            z = slope * value + offset
            decay = np.exp(-abs(z))
            error = weights[k] * ((1.0 if z >= 0 else decay) / (1 + decay) - targets[k])
            curvature = weights[k] * decay / (1 + decay) ** 2
            loss += weights[k] * (max(z, 0.0) + np.log1p(decay) - targets[k] * z)
            g_slope, g_offset = g_slope + error * value, g_offset + error
            h_slope, h_mixed = h_slope + curvature * value**2, h_mixed + curvature * value
            h_offset += curvature
        if loss > best:  # The last step went too far, so half of it is taken back.
            by_slope, by_offset = by_slope / 2, by_offset / 2
            slope, offset = slope + by_slope, offset + by_offset
        else:
            determinant, best = h_slope * h_offset - h_mixed**2, loss
            by_slope = (h_offset * g_slope - h_mixed * g_offset) / determinant
            by_offset = (h_slope * g_offset - h_mixed * g_slope) / determinant
            slope, offset = slope - by_slope, offset - by_offset
        if abs(by_slope) + abs(by_offset) < 1e-6:
            break
    return (slope / spread, offset - slope * centre / spread) if slope > 0 else (0.0, flat)


def probabilities(decisions: Tensor, sigmoids: Tensor, classes: int) -> Tensor:
    """(D, Q) -> (Q, K), by the second method of Wu, Lin and Weng (2004), as in LIBSVM.

    With r[a, b] = P(a | a or b), it minimises the sum of (r[b, a] p[a] - r[a, b] p[b])^2 under sum(p) = 1.
    """
    wins = torch.addcmul(sigmoids[:, 1:], sigmoids[:, :1], decisions).sigmoid_().T
    if classes == 2:
        return torch.cat([wins, 1 - wins], 1)
    wins, (first, second) = wins.clamp_(_LEAST, 1 - _LEAST), torch.triu_indices(classes, classes, 1)
    r = wins.new_zeros(len(wins), classes, classes)
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    # Under the constraint, adding 1 everywhere moves no optimum, and it makes the form positive definite.
    form = (r.square().sum(1).diag_embed() - r * r.mT).add_(1)
    shares: Tensor = torch.linalg.solve(form, wins.new_ones(len(wins), classes, 1))[..., 0].clamp_(min=1e-16)
    return shares / shares.sum(1, keepdim=True)
