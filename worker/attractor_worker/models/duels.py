"""Many classes from two-class models: every pair of classes has a duel, and the most wins decide."""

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
    return ((decisions > needed).triu(1) | (decisions >= needed).tril(-1)).sum(-1)
