"""Many classes from two-class models: each pair of classes has a model, and the most votes decide.

The D pairs of K classes are numbered (0, 1), (0, 2) ... (1, 2) ..., and a decision is positive for the first.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_models.accel.loop_cache import loop
from attractor_models.protocols import ModelError


def number_classes(labels: Tensor) -> tuple[Tensor, NDArray[np.int64]]:
    """The labels that occur, and each row's place among them."""
    classes, numbers = np.unique(labels.cpu().numpy(), return_inverse=True)
    if len(classes) < 2:
        raise ModelError("This model needs rows of at least two classes, and the training rows hold one.")
    return torch.from_numpy(classes), numbers


def number_pairs(classes: int) -> NDArray[np.int64]:
    """(K, K): the number of the pair of two different classes, in either order."""
    pairs = np.zeros((classes, classes), np.int64)
    pairs[np.triu_indices(classes, 1)] = np.arange(classes * (classes - 1) // 2)
    return pairs + pairs.T


@loop()
def votes(decisions: NDArray[np.float64], classes: int, needed: float) -> NDArray[np.int64]:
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
