"""The restricted Boltzmann machine."""

from attractor_models.encoders.rbm.model import RBM

__all__ = ["RBM"]
