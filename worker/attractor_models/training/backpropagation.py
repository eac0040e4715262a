"""Backpropagation through a stack of layers, which trains the MLP, the autoencoder and the sign network.

The chain rule is written out, because autograd's bookkeeping takes longer than the products of a small
network, and because it cannot skip the zeros of sparse inputs. A slope is the derivative of the mean loss.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.products import bfloat16_is_fast
from attractor_models.accel.sparse import Matrix, is_sparse
from attractor_models.accel.threads import threads_for
from attractor_models.run import Run, State
from attractor_models.training.layers import Layer, drop
from attractor_models.training.loop import History, Schedule, probe, train

# From row numbers to inputs and targets. It gets a generator in training, to draw noise or damage from.
Examples = Callable[[Tensor, torch.Generator | None], tuple[Tensor, Tensor]]


class Loss(Protocol):
    """Compares a network's (B, N) outputs with the targets of those rows."""

    def of_rows(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(B,): the loss of each row."""

    def slopes(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """(B, N): the derivative of the mean loss by each output."""


class _Pass(NamedTuple):
    """What one layer computed on the way forward, which it needs again on the way back."""

    inputs: Tensor
    weights: Tensor  # in the precision of the product
    gain: Tensor | None
    fields: Tensor
    outputs: Tensor
    kept: Tensor | None  # dropout's factor for each output


@dataclass
class Backpropagation:
    layers: Sequence[Layer]
    examples: Examples
    loss: Loss
    training: Tensor  # the numbers of the rows to learn
    validation: Tensor
    dropout: float = 0.0  # of each hidden layer
    gain: Callable[[Tensor], Tensor] | None = None  # a factor for a hidden layer's fields, held constant

    memory: State = field(default_factory=dict, init=False)
    _has_sparse_inputs: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        first, device = self.layers[0], self.training.device
        self._has_bfloat16 = bfloat16_is_fast(device)
        if device.type == "cpu" and not self._has_bfloat16 and Matrix(first.weights.T).is_large:
            self._has_sparse_inputs = is_sparse(self.examples(probe(self.training), None)[0])
        if self._has_sparse_inputs:  # A sparse product gives its gradient column by column.
            self.layers = [replace(first, weights=first.weights.T.contiguous().T), *self.layers[1:]]
        self.matrices = [layer.weights for layer in self.layers]
        self.biases = [layer.bias for layer in self.layers if layer.bias is not None]

    def fit(self, schedule: Schedule, run: Run) -> tuple[list[Layer], History]:
        """The trained layers, and the losses on the way."""
        with threads_for(schedule.batch_size * sum(matrix.numel() for matrix in self.matrices)):
            history = train(self, len(self.training), schedule, run)
        return [layer.copy() for layer in self.layers], history

    def backward(self, batch: Tensor, generator: torch.Generator) -> None:
        inputs, targets = self.examples(self.training.index_select(0, batch), generator)
        passes = self._forward(inputs, generator)
        slopes = self.loss.slopes(passes[-1].outputs.float(), targets)
        for index in reversed(range(len(passes))):
            layer, (inputs, weights, gain, fields, outputs, kept) = self.layers[index], passes[index]
            slopes = layer.slopes_by_fields(_scaled(slopes.to(outputs.dtype), kept), fields, outputs)
            slopes = _scaled(slopes, gain)
            if layer.bias is not None:
                layer.bias.grad = slopes.sum(0).float()
            if self._has_sparse_inputs and not index:
                layer.weights.grad = Matrix(slopes).times(inputs.T).T
            else:
                layer.weights.grad = slopes.T.mm(inputs).float()
            if index:
                slopes = slopes.mm(weights)

    def measure(self) -> dict[str, Tensor]:
        sets = {"training": probe(self.training), "validation": self.validation}
        return {name: self._losses(rows) for name, rows in sets.items() if len(rows)}

    def _losses(self, rows: Tensor) -> Tensor:
        parts = (self.examples(part, None) for part in rows.split(tuning.FORWARD_ROWS))
        return torch.cat([self.loss.of_rows(self._forward(x, None)[-1].outputs, y) for x, y in parts])

    def _forward(self, values: Tensor, generator: torch.Generator | None) -> list[_Pass]:
        """Without a generator the network is being measured, so it has no dropout and full precision."""
        passes: list[_Pass] = []
        for layer in self.layers:
            weights, bias, is_hidden = layer.weights, layer.bias, layer is not self.layers[-1]
            if generator and self._has_bfloat16 and len(values) * weights.numel() >= tuning.BFLOAT16_FROM:
                weights, bias = weights.bfloat16(), None if bias is None else bias.bfloat16()
            inputs = values.to(weights.dtype)
            if self._has_sparse_inputs and not passes:
                fields = Matrix(weights.T).times(inputs, bias)
            else:
                fields = torch.nn.functional.linear(inputs, weights, bias)
            gain = self.gain(fields) if self.gain and is_hidden else None
            fields = _scaled(fields, gain)
            outputs, kept = layer.activate(fields), None
            if generator and self.dropout and is_hidden:
                kept = drop(torch.ones_like(outputs), self.dropout, generator)
            passes.append(_Pass(inputs, weights, gain, fields, outputs, kept))
            values = _scaled(outputs, kept)
        return passes


def _scaled(values: Tensor, factor: Tensor | None) -> Tensor:
    return values if factor is None else values * factor
