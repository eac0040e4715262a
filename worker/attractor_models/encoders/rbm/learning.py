"""The gradient of an RBM's likelihood, written by hand, in the form that the training loop asks for."""

from dataclasses import dataclass

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.samplers import NegativePhase
from attractor_models.encoders.rbm.sparse import Matrix
from attractor_models.encoders.rbm.units import BINARY
from attractor_models.run import State
from attractor_models.training.loop import probe

_DRIFT = 0.01  # how fast the hidden offsets follow the hidden means


def is_sparse(rows: Tensor) -> bool:
    sample = probe(rows)
    return int(sample.count_nonzero()) < tuning.SPARSE_BELOW * sample.numel()


def gradients(
    data: tuple[Tensor, Tensor], model: tuple[Tensor, Tensor], offsets: tuple[Tensor, Tensor], *, sparse: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Of minus the log-likelihood, by W, a and b. Each side is v (B, V) and E[h | v] (B, H).

    With offsets m and l, the gradient by W is <(v - m)(h - l)'> under the model, minus the same under the
    data. Both sides take one product, and m enters it as one more row, so that v keeps its zeros.
    """
    (v_data, h_data), (v_model, h_model), (v_offset, h_offset) = data, model, offsets
    by_a = v_model.mean(0) - v_data.mean(0)
    by_b = h_model.mean(0) - h_data.mean(0)
    visible = torch.cat([v_model, v_data, v_offset[None]])
    hidden = torch.cat([h_model, h_data, -by_b[None]])
    hidden[: len(h_model)].sub_(h_offset).div_(len(h_model))
    hidden[len(h_model) : -1].sub_(h_offset).div_(-len(h_data))
    return Matrix(hidden).times(visible.T, sparse=sparse), by_a, by_b


@dataclass
class Learner:
    """Descends in centred coordinates, where the energy is -(v - m)'W(h - l) - a.v - b.h.

    With m and l near the layers' means, the weights need not stand in for the biases, and learning does
    not depend on which colour is called 1. Without centring both are zero.
    """

    start: Machine
    rows: Tensor
    sampler: NegativePhase
    centered: bool
    redraw: bool  # the rows are probabilities, from which each batch draws fresh bits

    def __post_init__(self) -> None:
        self.sparse = self.start.visible is BINARY and is_sparse(self.rows)
        self.v_offset = self.rows.mean(0) * self.centered
        self.h_offset = self.start.encode(probe(self.rows), sparse=self.sparse).mean(0) * self.centered
        self.weights = self.start.weights.clone()
        self.a = self.start.visible_bias + self.weights @ self.h_offset
        self.b = self.start.hidden_bias + self.v_offset @ self.weights
        self.matrices, self.biases = [self.weights], [self.a, self.b]
        self.memory: State = self.sampler.memory | {"offset": self.h_offset}

    def machine(self) -> Machine:
        """In plain coordinates, whose biases are a - Wl and b - W'm."""
        machine = Machine(self.weights, self.a.clone(), self.b.clone(), self.start.visible, self.start.hidden)
        machine.visible_bias.copy_(machine.visible_fields(-self.h_offset[None])[0])
        machine.hidden_bias.copy_(machine.hidden_fields(-self.v_offset[None])[0])
        return machine

    def backward(self, batch: Tensor, generator: torch.Generator) -> None:
        machine, visible = self.machine(), self.rows.index_select(0, batch)
        if self.redraw:
            visible = BINARY.sample(visible.logit_(1e-7), generator)
        fields = machine.hidden_fields(visible, sparse=self.sparse)
        chains = self.sampler.draw(machine, fields, generator)
        hidden = machine.hidden.mean(fields)
        if self.centered:  # a moves with the offsets, so that the distribution stays as it is
            self.h_offset.lerp_(hidden.mean(0), _DRIFT)
            self.a.copy_(machine.visible_fields(self.h_offset[None])[0])
        self.weights.grad, self.a.grad, self.b.grad = gradients(
            (visible, hidden),
            (chains.visible, machine.hidden.mean(chains.fields)),
            (self.v_offset, self.h_offset),
            sparse=self.sparse,
        )

    def measure(self) -> dict[str, float]:
        machine, rows = self.machine(), probe(self.rows)
        errors = machine.decode(machine.encode(rows, sparse=self.sparse)) - rows
        return {"training": float(errors.square().sum(1).mean())}
