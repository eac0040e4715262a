"""Feed-forward layers, and what the three networks share in training them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Literal, Protocol, get_args, runtime_checkable

import torch
from torch import Tensor

from attractor_models.accel import tuning
from attractor_models.accel.bernoulli import flip_coins
from attractor_models.accel.products import bfloat16_is_fast, product
from attractor_models.protocols import Coding
from attractor_models.run import Run, State
from attractor_models.training.loop import probe

# Saved models hold places in this list: add to its end only.
Activation = Literal["linear", "sigmoid", "tanh", "relu", "gelu", "sign"]


class _Sign(torch.autograd.Function):
    """A true sign forward. Its derivative is zero, so backward it passes for clip(x, -1, 1)."""

    @staticmethod
    def forward(ctx: Any, fields: Tensor) -> Tensor:
        ctx.save_for_backward(fields)
        return fields.sign().sub_(0.5).sign_()  # a tie goes to -1, the background: 0 is no third state

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        passed: Tensor = torch.ops.aten.hardtanh_backward(gradient, ctx.saved_tensors[0], -1, 1)
        return passed


sign: Callable[[Tensor], Tensor] = _Sign.apply

_FUNCTIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "linear": lambda fields: fields,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "gelu": torch.nn.functional.gelu,
    "sign": sign,
}
# These keep the variance of the fields about the same from layer to layer.
_GAINS = {"sigmoid": 4.0, "relu": math.sqrt(2), "gelu": math.sqrt(2)}


@dataclass(frozen=True)
class Layer:
    """x -> activation(W x + b)."""

    weights: Tensor  # (outputs, inputs)
    bias: Tensor | None
    activation: Activation

    def fields(self, rows: Tensor, *, rough: bool = False) -> Tensor:
        """W x + b. A `rough` product, which is good enough for a gradient, may be in bfloat16."""
        if (
            rough
            and len(rows) * self.weights.numel() >= tuning.BFLOAT16_FROM
            and bfloat16_is_fast(rows.device)
        ):
            bias = None if self.bias is None else self.bias.bfloat16()
            return torch.nn.functional.linear(rows.bfloat16(), self.weights.bfloat16(), bias)
        return product(rows.to(self.weights.dtype), self.weights, self.bias)

    def activate(self, fields: Tensor) -> Tensor:
        return _FUNCTIONS[self.activation](fields)

    def __call__(self, rows: Tensor, *, rough: bool = False) -> Tensor:
        return self.activate(self.fields(rows, rough=rough))

    def copy(self) -> "Layer":
        weights = self.weights.detach().clone(memory_format=torch.contiguous_format)
        return Layer(weights, None if self.bias is None else self.bias.detach().clone(), self.activation)


@runtime_checkable
class Layered(Protocol):
    """A trained model on whose first layers another network can build."""

    @property
    def coding(self) -> Coding: ...

    def first_layers(self) -> list[Layer]:
        """From the input to the model's features."""


def random_layers(
    widths: Sequence[int], activations: Sequence[Activation], run: Run, *, bias: bool = True
) -> list[Layer]:
    """One layer for each neighbouring pair of widths, the first of which is the input's."""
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
    """Through all the layers, some rows at a time."""
    outputs = rows.new_empty(len(rows), len(layers[-1].weights))
    for first in range(0, len(rows), tuning.FORWARD_ROWS):
        if run:
            run.progress(first / len(rows), "Applying the network")
        part = rows[first : first + tuning.FORWARD_ROWS]
        for layer in layers:
            part = layer(part)
        outputs[first : first + tuning.FORWARD_ROWS] = part
    return outputs


def last_fields(layers: Sequence[Layer], rows: Tensor, *, rough: bool) -> Tensor:
    """Through all the layers but for the last activation, since losses are steadier on fields."""
    for layer in layers[:-1]:
        rows = layer(rows, rough=rough)
    return layers[-1].fields(rows, rough=rough).float()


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


# (row indices, generator) -> mean loss. Without a generator it is being measured: no noise, full precision.
Loss = Callable[[Tensor, torch.Generator | None], Tensor]


@dataclass
class Backpropagation:
    """A learner that differentiates a loss by the given layers."""

    layers: Sequence[Layer]
    loss: Loss
    training: Tensor
    validation: Tensor
    memory: State = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.matrices = [layer.weights for layer in self.layers]
        self.biases = [layer.bias for layer in self.layers if layer.bias is not None]

    def backward(self, batch: Tensor, generator: torch.Generator) -> None:
        parameters = self.matrices + self.biases
        with torch.enable_grad():
            for parameter in parameters:
                parameter.requires_grad_(True)
            gradients = torch.autograd.grad(
                self.loss(self.training.index_select(0, batch), generator), parameters
            )
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.requires_grad_(
                False
            ).grad = gradient  # products that need no gradient take a faster route

    def measure(self) -> dict[str, float]:
        return {
            name: sum(float(self.loss(part, None)) * len(part) for part in rows.split(tuning.FORWARD_ROWS))
            / len(rows)
            for name, rows in (("training", probe(self.training)), ("validation", self.validation))
            if len(rows)
        }
