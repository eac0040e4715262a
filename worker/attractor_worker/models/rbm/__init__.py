"""The restricted Boltzmann machine."""

import torch

from attractor_worker.models.rbm.model import RBM
from attractor_worker.models.run import Run

__all__ = ["RBM", "warm_up"]


def warm_up() -> None:
    """Compile or load the numba loops, so that no job waits for them."""
    RBM(hidden=128, method="tempering", temperatures=2, epochs=1).fit_machine(torch.eye(256), Run())
