"""The gradient of an RBM's likelihood, written by hand, in the form that the training loop asks for."""

from dataclasses import dataclass

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.encoders.rbm.independent import mean_row
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.samplers import NegativePhase
from attractor_models.encoders.rbm.sparse import Matrix
from attractor_models.encoders.rbm.units import BINARY, is_discrete
from attractor_models.encoders.rbm.whitening import Whitening
from attractor_models.run import State
from attractor_models.training.loop import probe

_DRIFT = 0.01  # how fast the hidden offsets follow the hidden means
_PARTS = "weights", "visible_bias", "hidden_bias"


def _is_sparse(rows: Tensor) -> bool:
    return int(rows.count_nonzero()) < tuning.SPARSE_BELOW * rows.numel()


def gradients(
    data: tuple[Tensor, Tensor], model: tuple[Tensor, Tensor], offsets: tuple[Tensor, Tensor], *, sparse: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Of minus the log-likelihood, by W, a and b. Each side is v (B, V) and E[h | v] (B, H).

    With offsets m and l, the gradient by W is <(v - m)(h - l)'> under the model, minus the same under the
    data. Both sides take one product, and m enters it as one more row, so that v keeps its zeros. To have
    more of those, all rows are taken relative to the commoner value of each unit.
    """
    (v_data, h_data), (v_model, h_model), (v_offset, h_offset) = data, model, offsets
    by_a = v_model.mean(0) - v_data.mean(0)
    by_b = h_model.mean(0) - h_data.mean(0)
    visible = torch.cat([v_model, v_data, v_offset[None]])
    if sparse:
        visible -= v_offset.round()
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
    row_weights: Tensor | None = None  # with these, each batch is drawn by weight
    whitening: Whitening | None = None
    weight_decay: float = 0.0  # here rather than in the optimizer, if it is to be whitened with the rest
    snapshots: int = 0  # how many of the machines at the loop's checks are kept

    def __post_init__(self) -> None:
        sample, is_bits = probe(self.rows), is_discrete(self.start.visible)
        self.v_offset = mean_row(self.rows, self.row_weights) * self.centered
        self.sparse = is_bits and _is_sparse(sample)
        self.has_sparse_gradient = is_bits and _is_sparse(sample - self.v_offset.round())
        self.h_offset = self.start.encode(sample, sparse=self.sparse).mean(0) * self.centered
        self.weights = self.start.weights.clone()
        self.a = self.start.visible_bias + self.weights @ self.h_offset
        self.b = self.start.hidden_bias + self.v_offset @ self.weights
        self.matrices, self.biases = [self.weights], [self.a, self.b]
        self.memory: State = self.sampler.memory | {"offset": self.h_offset}
        if self.row_weights is not None:
            self._shares = self.row_weights.double().cumsum(0) / self.row_weights.double().sum()
        if self.snapshots:
            self.memory["checks"] = torch.zeros((), dtype=torch.int64)
            for name in _PARTS:
                self.memory[name] = self.a.new_zeros(self.snapshots, *getattr(self.start, name).shape)

    def past_machines(self) -> list[Machine]:
        """One for each check so far."""
        parts = (self.memory[name][: int(self.memory["checks"])] for name in _PARTS)
        return [
            Machine(w, a, b, self.start.visible, self.start.hidden) for w, a, b in zip(*parts, strict=True)
        ]

    def machine(self) -> Machine:
        """In plain coordinates, whose biases are a - Wl and b - W'm."""
        machine = Machine(self.weights, self.a.clone(), self.b.clone(), self.start.visible, self.start.hidden)
        machine.visible_bias.copy_(machine.visible_fields(-self.h_offset[None])[0])
        machine.hidden_bias.copy_(machine.hidden_fields(-self.v_offset[None])[0])
        return machine

    def backward(self, batch: Tensor, generator: torch.Generator) -> None:
        if self.row_weights is not None:
            points = self._shares.new_empty(len(batch)).uniform_(generator=generator)
            batch = torch.searchsorted(self._shares, points).clamp_(max=len(self.rows) - 1)
        machine, visible = self.machine(), self.rows.index_select(0, batch)
        if self.redraw:
            visible = BINARY.sample(visible.logit_(1e-7), generator)
        fields = machine.hidden_fields(visible, sparse=self.sparse)
        drawn, drawn_fields = self.sampler.draw(machine, fields, generator)
        hidden = machine.hidden.mean(fields)
        if self.centered:  # a moves with the offsets, so that the distribution stays as it is
            self.h_offset.lerp_(hidden.mean(0), _DRIFT)
            self.a.copy_(machine.visible_fields(self.h_offset[None])[0])
        self.weights.grad, self.a.grad, self.b.grad = gradients(
            (visible, hidden),
            (drawn, machine.hidden.mean(drawn_fields)),
            (self.v_offset, self.h_offset),
            sparse=self.has_sparse_gradient,
        )
        if self.whitening:
            self.whitening.apply(self.weights.grad.add_(self.weights, alpha=self.weight_decay))

    def measure(self) -> dict[str, float]:
        machine, rows = self.machine(), probe(self.rows)
        if self.snapshots:
            for name in _PARTS:
                self.memory[name][int(self.memory["checks"])] = getattr(machine, name)
            self.memory["checks"] += 1
        errors = machine.decode(machine.encode(rows, sparse=self.sparse)) - rows
        return {"training": float(errors.square().sum(1).mean())}
