"""The gradient of an RBM's likelihood, written by hand, in the form that the training loop asks for."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from attractor_models.accel.bernoulli import is_compiled
from attractor_models.accel.random_streams import new_key
from attractor_models.accel.sparse import Matrix, is_sparse
from attractor_models.encoders.rbm import learning_loops
from attractor_models.encoders.rbm.independent import mean_row
from attractor_models.encoders.rbm.machine import PARTS, Machine
from attractor_models.encoders.rbm.samplers import Drawn, NegativePhase, Persistent
from attractor_models.encoders.rbm.units import BINARY, is_discrete
from attractor_models.encoders.rbm.whitening import Whitening
from attractor_models.run import State
from attractor_models.training.loop import probe

_DRIFT = 0.01  # At each step, the hidden offsets move this share of the way to the hidden means.
_AVERAGED_MACHINES, _LEAST_SPACING = 50, 5  # More of them, or ones fewer steps apart, would add little.

Gradients = tuple[Tensor, Tensor, Tensor]  # by W, a and b


def gradients(
    data: tuple[Tensor, Tensor], model: tuple[Tensor, Tensor], offsets: tuple[Tensor, Tensor], *, sparse: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The gradients of -ln p by W, a and b. Each side is v (B, V) and E[h | v] (B, H).

    With offsets m and l, the gradient by W is <(v - m)(h - l)'> under the model, minus the same under the
    data. Both sides take one product, and m enters it as one more row, so that v keeps its zeros. With
    `sparse`, each unit's commoner value is subtracted from all rows: that gives more zeros, and the same sum.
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
    weight_decay: float = 0.0  # With whitening, the penalty is added here, so that it is whitened too.
    snapshots: int = 0  # how many of the machines at the loop's checks are kept
    gaps: Tensor | None = None  # marks the values of `rows` that are only guesses, and are changed in place
    is_small: bool = False  # An update is so little work that one thread and one compiled loop suit it best.

    def __post_init__(self) -> None:
        sample, is_bits = probe(self.rows), is_discrete(self.start.visible)
        self.v_offset = mean_row(self.rows, self.row_weights) * self.centered
        self.sparse = is_bits and is_sparse(sample)
        self.has_sparse_gradient = is_bits and is_sparse(sample - self.v_offset.round())
        self.h_offset = self.start.encode(sample, sparse=self.sparse).mean(0) * self.centered
        self.weights = self.start.weights.clone()
        self.a = self.start.visible_bias + self.weights @ self.h_offset
        self.b = self.start.hidden_bias + self.v_offset @ self.weights
        self.matrices, self.biases = [self.weights], [self.a, self.b]
        self.memory: State = self.sampler.memory | {"offset": self.h_offset}
        self._is_compiled = is_compiled(self.weights) and self.start.hidden is BINARY
        self._is_one_loop = self.is_small and self._is_compiled and self.start.has_compiled_gibbs
        if self.gaps is not None:
            self.memory["rows"] = self.rows
        if self.row_weights is not None:
            self._shares = self.row_weights.double().cumsum(0) / self.row_weights.double().sum()
        self.memory["averaged"] = torch.zeros((), dtype=torch.int64)
        for name in PARTS:
            self.memory[f"mean.{name}"] = torch.zeros_like(getattr(self.start, name))
        if self.snapshots:
            self.memory["checks"] = torch.zeros((), dtype=torch.int64)
            for name in PARTS:
                self.memory[name] = self.a.new_zeros(self.snapshots, *getattr(self.start, name).shape)

    def past_machines(self) -> list[Machine]:
        """The machine as it was at each check so far."""
        parts = (self.memory[name][: int(self.memory["checks"])] for name in PARTS)
        return [
            Machine(w, a, b, self.start.visible, self.start.hidden) for w, a, b in zip(*parts, strict=True)
        ]

    def machine(self) -> Machine:
        """The machine in plain coordinates, where its biases are a - Wl and b - W'm."""
        if self._is_compiled:
            parts, offsets = _arrays(self.weights, self.a, self.b), _arrays(self.v_offset, self.h_offset)
            a, b = map(torch.from_numpy, learning_loops.plain_biases(parts, offsets))
        else:
            a, b = self.a - self.weights @ self.h_offset, self.b - self.v_offset @ self.weights
        return Machine(self.weights, a, b, self.start.visible, self.start.hidden)

    def add_to_average(self, last_share: float, step: int, total: int) -> None:
        """Keep the mean of the machines at evenly spaced steps in the `last_share` of training.

        Chains that mix slowly chase the machine's modes, so the modes' weights swing by several nats until
        the very last step. The mean machine lies near the middle of those swings (Polyak averaging).
        """
        span = round(last_share * total)
        if total - step <= span and (total - step) % max(span // _AVERAGED_MACHINES, _LEAST_SPACING) == 0:
            share = 1 / int(self.memory["averaged"].add_(1))
            for name, part in self.machine().state().items():
                self.memory[f"mean.{name}"].lerp_(part, share)

    def average(self) -> Machine:
        weights, a, b = (self.memory[f"mean.{name}"] for name in PARTS)
        return Machine(weights, a, b, self.start.visible, self.start.hidden)

    def backward(self, batch: Tensor, generator: torch.Generator) -> None:
        if self.row_weights is not None:
            points = self._shares.new_empty(len(batch)).uniform_(generator=generator)
            batch = torch.searchsorted(self._shares, points).clamp_(max=len(self.rows) - 1)
        if self.gaps is not None:
            self._guess_gaps(self.machine(), batch.sort().values, self.gaps, generator)
        visible = self.rows.index_select(0, batch)
        if self.redraw:
            visible = BINARY.sample(visible.logit_(1e-7), generator)
        if self._is_one_loop and isinstance(self.sampler, Persistent):
            found = self._in_one_loop(visible, self.sampler, generator)
        else:
            machine = self.machine()
            fields = machine.hidden_fields(visible, sparse=self.sparse)
            found = self._gradients((visible, fields), self.sampler.draw(machine, fields, generator))
        self.weights.grad, self.a.grad, self.b.grad = found
        if self.whitening:
            self.whitening.apply(self.weights.grad.add_(self.weights, alpha=self.weight_decay))

    def measure(self) -> dict[str, float]:
        machine, rows = self.machine(), probe(self.rows)
        if self.snapshots:
            for name in PARTS:
                self.memory[name][int(self.memory["checks"])] = getattr(machine, name)
            self.memory["checks"] += 1
        errors = machine.decode(machine.encode(rows, sparse=self.sparse)) - rows
        return {"training": float(errors.square().sum(1).mean())}

    def _guess_gaps(self, machine: Machine, batch: Tensor, gaps: Tensor, generator: torch.Generator) -> None:
        """Take one Gibbs step in the gaps of a sorted batch, with the known values held.

        The guesses persist, so they follow p(gaps | known values), and the gradient is that of the likelihood
        of the known values alone.
        """
        visible = self.rows.index_select(0, batch)
        drawn = machine.gibbs(machine.hidden_fields(visible, sparse=self.sparse), 1, generator)[0]
        visible = torch.where(gaps.index_select(0, batch), drawn, visible)
        # A row that the batch has twice gets one guess, so that the order of writing does not matter.
        self.rows.index_copy_(0, batch, visible.index_select(0, torch.searchsorted(batch, batch)))

    def _in_one_loop(self, visible: Tensor, sampler: Persistent, generator: torch.Generator) -> Gradients:
        parts, offsets = _arrays(self.weights, self.a, self.b), _arrays(self.v_offset, self.h_offset)
        drift, chains = np.float32(_DRIFT * self.centered), sampler.memory["fields"].numpy()
        by_w, by_a, by_b = learning_loops.persistent_step(
            parts,
            offsets,
            drift,
            visible.numpy(),
            chains,
            self.start.edges,
            sampler.steps,
            new_key(generator),
        )
        return torch.from_numpy(by_w), torch.from_numpy(by_a), torch.from_numpy(by_b)

    def _gradients(self, data: Drawn, model: Drawn) -> Gradients:
        """The hidden offsets first follow the data. `a` moves with them, which keeps the distribution."""
        offsets, sparse = (self.v_offset, self.h_offset), self.has_sparse_gradient
        drift = _DRIFT * self.centered
        if self._is_compiled:
            sides, parts = (_arrays(*data), _arrays(*model)), _arrays(self.weights, self.a)
            found = learning_loops.gradient_factors(
                sides, parts, _arrays(*offsets), np.float32(drift), sparse
            )
            visible, hidden, by_a, by_b = map(torch.from_numpy, found)
            return Matrix(hidden).times(visible.T, sparse=sparse), by_a, by_b
        data, model = ((visible, self.start.hidden.mean(fields)) for visible, fields in (data, model))
        moves = drift * (data[1].mean(0) - self.h_offset)
        self.h_offset.add_(moves)
        self.a.add_(self.weights @ moves)
        return gradients(data, model, offsets, sparse=sparse)


def _arrays(*tensors: Tensor) -> Any:
    return tuple([np.ascontiguousarray(tensor.numpy()) for tensor in tensors])
