"""Feed-forward layers: their activation functions, random starts, dropout and saved form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Protocol, get_args, runtime_checkable

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.bernoulli import flip_coins
from attractor_models.accel.products import product
from attractor_models.protocols import Coding
from attractor_models.run import Run, State

# A saved model names an activation by its position in this list, so add new ones only at the end.
Activation = Literal["linear", "sigmoid", "tanh", "relu", "gelu", "sign"]


_ATEN = torch.ops.aten


def sign(fields: Tensor) -> Tensor:
    """A tie goes to -1, the background, so that 0 is not a third state."""
    return fields.sign().sub_(0.5).sign_()


_FUNCTIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "linear": lambda fields: fields,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "gelu": torch.nn.functional.gelu,
    "sign": sign,
}
# Each multiplies slopes by the function's derivative, which it finds from the fields or from the outputs.
_DERIVATIVES: dict[Activation, Callable[[Tensor, Tensor, Tensor], Tensor]] = {
    "linear": lambda slopes, fields, outputs: slopes,
    "sigmoid": lambda slopes, fields, outputs: _ATEN.sigmoid_backward.default(slopes, outputs),
    "tanh": lambda slopes, fields, outputs: _ATEN.tanh_backward.default(slopes, outputs),
    "relu": lambda slopes, fields, outputs: _ATEN.threshold_backward.default(slopes, fields, 0),
    "gelu": lambda slopes, fields, outputs: _ATEN.gelu_backward.default(slopes, fields),
    # The true derivative is zero, so that of clip(x, -1, 1) stands in: the straight-through estimator.
    "sign": lambda slopes, fields, outputs: _ATEN.hardtanh_backward.default(slopes, fields, -1, 1),
}
# The starting weights after these functions are scaled up, which keeps the variance of the fields steady.
_GAINS = {"sigmoid": 4.0, "relu": math.sqrt(2), "gelu": math.sqrt(2)}


@dataclass(frozen=True)
class Layer:
    """x -> activation(W x + b)."""

    weights: Tensor  # (outputs, inputs)
    bias: Tensor | None
    activation: Activation

    def fields(self, rows: Tensor) -> Tensor:
        """W x + b."""
        return product(rows.to(self.weights.dtype), self.weights, self.bias)

    def activate(self, fields: Tensor) -> Tensor:
        return _FUNCTIONS[self.activation](fields)

    def __call__(self, rows: Tensor) -> Tensor:
        return self.activate(self.fields(rows))

    def slopes_by_fields(self, slopes: Tensor, fields: Tensor, outputs: Tensor) -> Tensor:
        """The chain rule: from the derivatives of a loss by the outputs, those by the fields."""
        return _DERIVATIVES[self.activation](slopes, fields, outputs)

    def copy(self) -> "Layer":
        weights = self.weights.clone(memory_format=torch.contiguous_format)
        return Layer(weights, None if self.bias is None else self.bias.clone(), self.activation)


@runtime_checkable
class Layered(Protocol):
    """A trained model on whose first layers another network can build."""

    @property
    def coding(self) -> Coding: ...

    def first_layers(self) -> list[Layer]:
        """The layers that lead from the input to the model's features."""


def random_layers(
    widths: Sequence[int], activations: Sequence[Activation], run: Run, *, bias: bool = True
) -> list[Layer]:
    """Untrained layers. `widths` has the number of inputs, and then the number of units in each layer."""
    generator = run.generator()
    layers, before = [], "linear"
    for (inputs, outputs), activation in zip(pairwise(widths), activations, strict=True):
        weights = torch.randn(outputs, inputs, generator=generator, device=run.device)
        weights *= _GAINS.get(before, 1.0) / math.sqrt(inputs)
        offsets = -weights.sum(1) / 2 if before == "sigmoid" else weights.new_zeros(outputs)
        layers.append(Layer(weights, offsets if bias else None, activation))
        before = activation
    return layers


def forward(layers: Sequence[Layer], rows: Tensor, run: Run | None = None) -> Tensor:
    """Pass the rows through all the layers, a block of rows at a time."""
    outputs = rows.new_empty(len(rows), len(layers[-1].weights))
    for first in range(0, len(rows), tuning.FORWARD_ROWS):
        if run:
            run.progress(first / len(rows), "Applying the network")
        part = rows[first : first + tuning.FORWARD_ROWS]
        for layer in layers:
            part = layer(part)
        outputs[first : first + tuning.FORWARD_ROWS] = part
    return outputs


def drop(values: Tensor, share: float, generator: torch.Generator | None) -> Tensor:
    """Dropout: zero this share of the values, and scale up the rest. Without a generator, do nothing."""
    if not share or generator is None:
        return values
    odds = torch.full(values.shape, math.log((1 - share) / share), device=values.device)
    return values * flip_coins(odds, generator).div_(1 - share).to(values.dtype)


def save_layers(layers: Sequence[Layer]) -> State:
    state = {"activations": torch.tensor([get_args(Activation).index(layer.activation) for layer in layers])}
    for index, layer in enumerate(layers):
        state[f"weights.{index}"] = layer.weights
        if layer.bias is not None:
            state[f"bias.{index}"] = layer.bias
    return state


def load_layers(state: State) -> list[Layer]:
    return [
        Layer(state[f"weights.{index}"], state.get(f"bias.{index}"), get_args(Activation)[code])
        for index, code in enumerate(state["activations"].tolist())
    ]
