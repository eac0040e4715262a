"""The RBM, the three feed-forward networks, and the RBM's likelihood."""

import math
from itertools import pairwise
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from attractor.errors import InvalidInput
from attractor.specs.base import (
    BoundSpec,
    ClassifierSpec,
    EncoderSpec,
    MemorySpec,
    ModelSpec,
    Name,
    Sizes,
    field_error,
)
from attractor.specs.data import AnyData

Width = Annotated[int, Field(ge=1, le=50_000)]
Epochs = Annotated[int, Field(ge=1, le=1_000_000)]
Share = Annotated[float, Field(ge=0, le=0.9)]
Penalty = Annotated[float, Field(ge=0, le=100)]
Activation = Literal["sigmoid", "tanh", "relu", "gelu"]

_PENALTY = "The L2 penalty: this times half the sum of squared weights."

EXACT_UNITS = 30  # the most whose states `exact` will sum over
_AUTO_EXACT_UNITS, _AUTO_EXACT_TERMS = 25, 2**35
_STEP_OVERHEAD = 3e7  # the Python around one step, in operations
_DEFAULT_STEPS, _DEFAULT_EPOCHS = 2000, 15  # about what the models choose, for estimates of cost


class Descent(ModelSpec):
    """What all models that are trained by gradient share."""

    epochs: Epochs | None = Field(
        None,
        description="Passes over the rows. By default 10 to 20 for a large set, and more for a small one.",
    )
    batch_size: int = Field(128, ge=1, le=100_000, description="The most rows in one step.")
    optimizer: Literal["adam", "sgd"] = Field("adam", description="Adam, or SGD with momentum 0.9.")
    learning_rate: Annotated[float, Field(gt=0, le=1e6)] | None = Field(
        None,
        description="The peak rate: it rises briefly, then falls in a line to zero. By default, one that "
        "suits the model and the optimizer.",
    )

    def weights(self, sizes: Sizes) -> int:
        raise NotImplementedError

    def training_cost(self, sizes: Sizes) -> float:
        batches = math.ceil(sizes.rows / self.batch_size)
        steps = self.epochs * batches if self.epochs else max(_DEFAULT_STEPS, _DEFAULT_EPOCHS * batches)
        return steps * (6.0 * self.weights(sizes) * min(sizes.rows, self.batch_size) + _STEP_OVERHEAD)

    def answer_cost(self, sizes: Sizes) -> float:
        return 10.0 * self.weights(sizes)

    def footprint(self, sizes: Sizes) -> float:
        return 32.0 * self.weights(sizes)  # with gradients, Adam's moments, the best so far and a checkpoint


class RBM(Descent, EncoderSpec, MemorySpec):
    """A restricted Boltzmann machine: a distribution over rows, with one layer of binary hidden units."""

    type: Literal["rbm"] = "rbm"
    hidden: Width = Field(256, description="Hidden units.")
    visible: Literal["binary", "gaussian"] = Field("binary", description="`gaussian` models real values.")
    method: Literal["auto", "cd", "pcd", "tempering"] = Field(
        "auto",
        description="Where the model's samples come from: chains started at the data (contrastive "
        "divergence), persistent chains, or persistent chains under parallel tempering. `auto` is `cd` "
        "for a memory, and otherwise `pcd`.",
    )
    steps: int = Field(5, ge=1, le=1000, description="Gibbs steps for each update: the k of CD-k.")
    batch_size: int = Field(100, ge=1, le=100_000, description="The most rows in one step.")
    weight_decay: Penalty = Field(1e-4, description=_PENALTY)
    centered: bool = Field(True, description="Take the gradient about each layer's mean.")
    chains: Annotated[int, Field(ge=1, le=10_000)] | None = Field(
        None, description="Persistent chains, at each temperature. By default `batch_size`, up to 1,000."
    )
    temperatures: int = Field(10, ge=2, le=100, description="For `tempering`: rungs of the ladder.")
    grey: bool = Field(
        False,
        description="For binary units: take grey levels as probabilities, and draw fresh bits for every "
        "batch, rather than binarising once.",
    )
    sigma: float = Field(
        0.5,
        ge=0.01,
        le=10,
        description="For Gaussian units: their noise, as a share of a column's deviation.",
    )

    @model_validator(mode="after")
    def _grey_is_for_binary_units(self) -> Self:
        if self.grey and self.visible == "gaussian":
            raise field_error("grey", "Gaussian units take grey levels as they are. Leave this out.")
        return self

    def weights(self, sizes: Sizes) -> int:
        return sizes.features * self.hidden

    def training_cost(self, sizes: Sizes) -> float:
        chains = self._chains() / min(sizes.rows, self.batch_size)
        return super().training_cost(sizes) * (1 + self.steps * chains) / 2

    def answer_cost(self, sizes: Sizes) -> float:
        return 150.0 * self.weights(sizes)

    def footprint(self, sizes: Sizes) -> float:
        states = self._chains() + min(sizes.rows, self.batch_size)
        return super().footprint(sizes) + 24.0 * states * (sizes.features + self.hidden)

    def _chains(self) -> int:
        chains = self.chains or min(self.batch_size, 1000)
        return chains * self.temperatures if self.method == "tempering" else chains


class Network(Descent):
    """What the feed-forward networks share."""

    layers: list[Width]
    validation: float = Field(
        0.1,
        ge=0,
        le=0.5,
        description="The share of training rows, up to 5,000, held out to choose the best epoch. "
        "A memory holds none out.",
    )
    patience: Annotated[int, Field(ge=1, le=1000)] | None = Field(
        20,
        description="Stop after so many points of the learning curve without a lower validation loss. "
        "Null never stops early.",
    )

    def widths(self, sizes: Sizes) -> list[int]:
        return [sizes.features, *self.layers, sizes.features]

    def weights(self, sizes: Sizes) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.widths(sizes)))

    def footprint(self, sizes: Sizes) -> float:
        rows = min(sizes.rows, max(2 * self.batch_size, 1024))
        return super().footprint(sizes) + 12.0 * rows * sum(self.widths(sizes))


class SignNetwork(Network, EncoderSpec, MemorySpec):
    """x = sign(W5 sign(W4 ... sign(W1 x))), trained on clean and damaged cues."""

    type: Literal["sign_network"] = "sign_network"
    layers: list[Width] = Field(
        [512, 512, 512, 512], min_length=1, max_length=16, description="Hidden widths: four make five layers."
    )
    feature_layer: Annotated[int, Field(ge=1, le=16)] | None = Field(
        None,
        description="The hidden layer that serves as the code, counting from 1. By default the narrowest "
        "that is nearest the middle.",
    )
    weight_decay: Penalty = Field(1e-4, description=_PENALTY)

    @model_validator(mode="after")
    def _feature_layer_exists(self) -> Self:
        if self.feature_layer and self.feature_layer > len(self.layers):
            raise field_error("feature_layer", f"Choose a hidden layer from 1 to {len(self.layers)}.")
        return self


class Pretrainable(Network):
    """A network that can start from a stack of RBMs."""

    activation: Activation
    pretrain: bool = Field(False, description="Start each hidden layer from an RBM trained on the one below.")
    pretrain_epochs: Epochs | None = Field(
        None, description="Epochs for each RBM. By default 5 for a large set, and more for a small one."
    )
    input_dropout: Share = Field(0, description="The share of the inputs that each step leaves out.")

    @model_validator(mode="after")
    def _rbms_give_sigmoids(self) -> Self:
        if self.pretrain and "activation" not in self.model_fields_set:
            self.activation = "sigmoid"
        if self.pretrain and self.activation != "sigmoid":
            raise field_error(
                "activation", "RBMs give sigmoid units. Leave this out, or turn `pretrain` off."
            )
        return self

    def training_cost(self, sizes: Sizes) -> float:
        stack = self.model_copy(update={"epochs": self.pretrain_epochs})
        return super().training_cost(sizes) + self.pretrain * Descent.training_cost(stack, sizes)

    def footprint(self, sizes: Sizes) -> float:
        return super().footprint(sizes) + self.pretrain * 8.0 * sizes.rows * max(self.layers[:-1], default=0)


class Autoencoder(Pretrainable, EncoderSpec, MemorySpec):
    """Squeezes each row through a few real numbers, and back."""

    type: Literal["autoencoder"] = "autoencoder"
    layers: list[Width] = Field(
        [512, 256, 30],
        min_length=1,
        max_length=16,
        description="The encoder's widths, ending with the code's. The decoder mirrors them.",
    )
    activation: Activation = Field("gelu", description="Of the hidden units; `sigmoid` under `pretrain`.")
    weight_decay: Penalty | None = Field(None, description=f"{_PENALTY} By default 0.001, or 0 in a memory.")

    def widths(self, sizes: Sizes) -> list[int]:
        return [sizes.features, *self.layers, *reversed(self.layers[:-1]), sizes.features]


class MLP(Pretrainable, ClassifierSpec):
    """A multilayer perceptron: sigmoid layers under a softmax."""

    type: Literal["mlp"] = "mlp"
    layers: list[Width] = Field(
        [500, 300],
        max_length=16,
        description="Hidden widths: two make three layers. Under `start_from` they come on top of the "
        "borrowed layers, and by default there are none.",
    )
    activation: Activation = Field("sigmoid", description="Of the hidden units.")
    weight_decay: Penalty = Field(0, description=_PENALTY)
    start_from: Name | None = Field(
        None,
        description="A saved rbm, sign_network, autoencoder or mlp whose first layers this one starts with.",
    )
    start_layers: Annotated[int, Field(ge=1, le=64)] | None = Field(
        None,
        description="How many layers to borrow. By default, all that lead to the saved model's features.",
    )
    freeze: bool = Field(False, description="Leave the borrowed layers as they are.")
    dropout: Share = Field(0, description="The share of hidden units that each step leaves out.")
    label_smoothing: Share = Field(0, description="The share of each label that is spread over all classes.")

    start_types: ClassVar[tuple[str, ...]] = ("rbm", "sign_network", "autoencoder", "mlp")

    @model_validator(mode="after")
    def _borrowing_is_whole(self) -> Self:
        if self.start_from and "layers" not in self.model_fields_set:
            self.layers = []
        for name in ("start_layers", "freeze"):
            if getattr(self, name) and not self.start_from:
                raise field_error(name, "This is about borrowed layers. Name a saved model in `start_from`.")
        if self.pretrain and not self.layers:
            raise field_error("pretrain", "There is no hidden layer to pretrain. List some in `layers`.")
        return self

    def widths(self, sizes: Sizes) -> list[int]:
        borrowed = [1000] if self.start_from else []  # a guess: the saved model is not at hand
        return [sizes.features, *borrowed, *self.layers, max(len(sizes.classes), 2)]


class Likelihood(BoundSpec):
    """The mean log-probability that a saved RBM gives to rows, by way of its partition function Z."""

    type: Literal["likelihood"] = "likelihood"
    model: Name = Field(description="A saved RBM's name or id.")
    data: AnyData = Field(
        description="Its test rows are scored, or all rows of a set that has none, unless `test_rows` holds "
        "some out. Without `binarize`, they are binarised as the model's training rows were."
    )
    method: Literal["auto", "exact", "ais"] = Field(
        "auto",
        description=f"`exact` sums over the states of the smaller binary layer, which may have {EXACT_UNITS} "
        f"units. `ais` is annealed importance sampling. `auto` is exact up to about "
        f"{_AUTO_EXACT_UNITS} units.",
    )
    chains: int = Field(200, ge=2, le=10_000, description="For AIS: independent runs.")
    temperatures: int = Field(14_500, ge=2, le=10_000_000, description="For AIS: steps in each run.")

    model_types: ClassVar[tuple[str, ...]] = ("rbm",)

    def is_exact(self, visible: int, rbm: ModelSpec) -> bool:
        units, others = _summed(visible, rbm)
        affordable = units <= _AUTO_EXACT_UNITS and others << units <= _AUTO_EXACT_TERMS
        return self.method == "exact" or (self.method == "auto" and affordable)

    def check(self, sizes: Sizes | None, model: ModelSpec | None) -> None:
        assert sizes
        units, _ = _summed(sizes.features, model)
        if self.method == "exact" and units > EXACT_UNITS:
            raise InvalidInput(
                f"The exact sum would run over 2^{units} states, and the limit is 2^{EXACT_UNITS}. "
                "Use `ais`.",
                field="method",
            )

    def cost(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        assert sizes and isinstance(model, RBM)
        scoring = 2.0 * model.weights(sizes) * (sizes.rows + sizes.test_rows)
        if self.is_exact(sizes.features, model):
            units, others = _summed(sizes.features, model)
            return scoring + 50.0 * (others << units)
        return scoring + 1.5 * self.temperatures * (
            4.0 * model.weights(sizes) * self.chains + _STEP_OVERHEAD / 5
        )


def _summed(visible: int, rbm: ModelSpec | None) -> tuple[int, int]:
    """Units of the layer whose states an exact sum runs over, and of the other."""
    assert isinstance(rbm, RBM)
    return (
        (visible, rbm.hidden) if rbm.visible == "binary" and visible < rbm.hidden else (rbm.hidden, visible)
    )
