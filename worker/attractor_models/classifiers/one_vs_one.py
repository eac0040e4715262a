"""Many classes from two-class models: each pair of classes has a model, and the most votes decide.

The D pairs of K classes are numbered (0, 1), (0, 2) ... (1, 2) ..., and a decision is positive for the first.
"""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.protocols import ModelError


def number_classes(labels: Tensor) -> tuple[Tensor, NDArray[np.int64]]:
    """The labels that occur, and each row's place among them."""
    values = labels.cpu().numpy()
    ordered = np.sort(values)
    classes = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    if len(classes) < 2:
        raise ModelError("This model needs rows of at least two classes, and the training rows hold one.")
    return torch.from_numpy(classes), classes.searchsorted(values)


@lru_cache(8)
def number_pairs(classes: int) -> NDArray[np.int64]:
    """(K, K): the number of the pair of two different classes, in either order. Do not change it."""
    pairs = np.zeros((classes, classes), np.int64)
    pairs[np.triu_indices(classes, 1)] = np.arange(classes * (classes - 1) // 2)
    return pairs + pairs.T


def poll(decisions: Tensor, classes: int, noise: float) -> tuple[Tensor, Tensor]:
    """(D, Q) -> the first class with most votes, and whether errors of `noise` could change it."""
    if decisions.is_cpu:
        winners, close = _poll(decisions.numpy(), classes, noise)
        return torch.from_numpy(winners), torch.from_numpy(close)
    first, second = torch.triu_indices(classes, classes, 1, device=decisions.device)

    def votes(needed: float) -> Tensor:
        wins = decisions.new_zeros(classes, decisions.shape[1], dtype=torch.int32)
        return wins.index_add_(0, first, (decisions > needed).int()).index_add_(
            0, second, (-decisions >= needed).int()
        )

    sure, possible = votes(noise), votes(-noise)
    contenders = possible >= sure.amax(0)
    return sure.argmax(0), (contenders.sum(0) > 1) & (contenders & (possible > sure)).any(0)


def scores_of_votes(decisions: Tensor, classes: int) -> Tensor:
    """(D, Q) on the CPU -> scikit-learn's `decision_function`.

    That is (Q, K): each class's wins, plus under a third for the sum of its decisions. Two classes have a
    single decision, which is turned to favour the second.
    """
    return -decisions[0] if classes == 2 else torch.from_numpy(_scores(decisions.numpy(), classes)).T


@loop()
def _scores(decisions: NDArray[np.float64], classes: int) -> NDArray[np.float64]:
    scores, sums, pair = np.zeros((classes, decisions.shape[1])), np.zeros((classes, decisions.shape[1])), 0
    for a in range(classes):
        for b in range(a + 1, classes):
            for q, decision in enumerate(decisions[pair]):
                scores[a, q] += decision >= 0
                scores[b, q] += decision < 0
                sums[a, q] += decision
                sums[b, q] -= decision
            pair += 1
    for a in range(classes):
        for q, total in enumerate(sums[a]):
            scores[a, q] += total / (3 * (abs(total) + 1))
    return scores


@loop()
def _poll(
    decisions: NDArray[np.float64], classes: int, noise: float
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    sure = _votes(decisions, classes, noise)
    possible = _votes(decisions, classes, -noise) if noise else sure
    winners, close = np.zeros(decisions.shape[1], np.int64), np.zeros(decisions.shape[1], np.bool_)
    for q in range(len(winners)):
        for a in range(classes):
            winners[q] = a if sure[a, q] > sure[winners[q], q] else winners[q]
        contenders, doubtful = 0, False
        for a in range(classes):
            if possible[a, q] >= sure[winners[q], q]:
                contenders, doubtful = contenders + 1, doubtful or possible[a, q] > sure[a, q]
        close[q] = contenders > 1 and doubtful
    return winners, close


@loop()
def _votes(decisions: NDArray[np.float64], classes: int, needed: float) -> NDArray[np.int64]:
    """(D, Q) -> (K, Q): the pairs that each class wins by over `needed`.

    As in LIBSVM, a decision of exactly zero goes to the later class.
    """
    wins, pair = np.zeros((classes, decisions.shape[1]), np.int64), 0
    for a in range(classes):
        for b in range(a + 1, classes):
            first, second, row = wins[a], wins[b], decisions[pair]
            for q in range(len(row)):
                first[q] += row[q] > needed
                second[q] += -row[q] >= needed
            pair += 1
    return wins
