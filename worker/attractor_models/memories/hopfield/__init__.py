"""The Hopfield network: one symmetric matrix with a zero diagonal, and the rules that set it."""

from attractor_models.memories.hopfield.network import Hopfield

__all__ = ["Hopfield"]
