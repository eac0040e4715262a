"""Many classes from two-class models: every pair of classes has a duel, and the most wins decide."""

import numba
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from attractor_worker.models.protocols import ModelError


def number_classes(labels: Tensor) -> tuple[Tensor, NDArray[np.int64]]:
    """The labels that occur, and each row's place among them."""
    classes, numbers = np.unique(labels.cpu().numpy(), return_inverse=True)
    if len(classes) < 2:
        raise ModelError("This model needs rows of at least two classes, and the training rows hold one.")
    return torch.from_numpy(classes), numbers


def votes(decisions: Tensor, needed: float = 0.0) -> Tensor:
    """(..., K, K), positive where the first class beats the second -> (..., K) wins by over `needed`.

    As in LIBSVM, a decision of exactly zero goes to the later class.
    """
    classes = decisions.shape[-1]
    wins = _count_wins(decisions.reshape(-1, classes, classes).contiguous().cpu().numpy(), needed)
    return torch.from_numpy(wins).view(decisions.shape[:-1]).to(decisions.device)


@numba.njit(nogil=True, cache=True)
def _count_wins(decisions: NDArray[np.float64], needed: float) -> NDArray[np.int64]:
    wins = np.empty(decisions.shape[:2], np.int64)
    for row in range(len(decisions)):
        for a in range(decisions.shape[1]):
            duels, count = decisions[row, a], 0
            for b in range(len(duels)):
                count += ((b > a) & (duels[b] > needed)) | ((b < a) & (duels[b] >= needed))
            wins[row, a] = count
    return wins
