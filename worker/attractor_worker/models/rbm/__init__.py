"""The restricted Boltzmann machine."""

from attractor_worker.models.rbm.model import RBM

__all__ = ["RBM"]
