"""A machine with a wide Gaussian layer, as a much smaller machine plus plain noise.

The hidden units see only the part of a row that lies in the span of their H weight vectors. In all other
directions, the row is Gaussian noise about the visible bias, whatever the hidden state. So annealing needs
to run in only H dimensions, and the rest is known in closed form.
"""

import math

import torch
from torch import Tensor

from attractor_models.accel.products import product
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import GAUSSIAN


def is_reducible(machine: Machine) -> bool:
    visible, hidden = machine.weights.shape
    return machine.visible is GAUSSIAN and visible >= 2 * hidden


class Subspace:
    def __init__(self, whole: Machine) -> None:
        self._axes, weights = whole.factors
        self._bias = whole.visible_bias
        inside = self._bias @ self._axes
        self.machine = Machine(weights, inside, whole.hidden_bias, GAUSSIAN, whole.hidden)
        outside = GAUSSIAN.own_energy((self._bias - self._axes @ inside)[None])
        # ln Z of the whole machine is that of the small one plus this.
        self.log_z_outside = float(outside) + (len(self._bias) - len(inside)) * math.log(2 * math.pi) / 2

    def project(self, rows: Tensor) -> Tensor:
        """(B, V) -> (B, H): rows as the small machine sees them."""
        return product(rows, self._axes.T)

    def lift(self, samples: Tensor, generator: torch.Generator) -> Tensor:
        """(B, H) -> (B, V): from samples of the small machine, samples of the whole one."""
        noise = GAUSSIAN.sample(self._bias.expand(len(samples), -1).contiguous(), generator)
        return noise.addmm_(samples - self.project(noise), self._axes.T)
