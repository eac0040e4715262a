"""The three feed-forward networks."""

from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from attractor.specs.base import ClassifierSpec, EncoderSpec, MemorySpec, Name, Sizes, field_error
from attractor.specs.descent import PENALTY, Descent, Epochs, Penalty, Width

Share = Annotated[float, Field(ge=0, le=0.9)]
Activation = Literal["sigmoid", "tanh", "relu", "gelu"]


class Network(Descent):
    """What the feed-forward networks share."""

    layers: list[Width] | None
    validation: float = Field(
        0.1,
        ge=0,
        le=0.5,
        description="The share of the training rows that is held out to choose the best epoch, up to 5,000 "
        "rows. A network that serves as a memory holds none out.",
    )
    patience: Annotated[int, Field(ge=1, le=1000)] | None = Field(
        20,
        description="Stop early once this many points of the learning curve in a row have a validation loss "
        "clearly above the least. With null, training never stops early.",
    )

    def widths(self, sizes: Sizes) -> list[int]:
        return [sizes.features, *(self.layers or ()), sizes.features]

    def weights(self, sizes: Sizes) -> int:
        return sum(inputs * outputs for inputs, outputs in pairwise(self.widths(sizes)))

    def code_size(self, sizes: Sizes) -> int:
        return min(self.widths(sizes)[1:-1], default=sizes.features)

    def footprint(self, sizes: Sizes) -> float:
        rows = min(sizes.rows, max(2 * self.batch_size, 1024))
        return super().footprint(sizes) + 12.0 * rows * sum(self.widths(sizes))


class SignNetwork(Network, EncoderSpec, MemorySpec):
    """x = sign(W5 sign(W4 ... sign(W1 x))), trained on clean and damaged cues."""

    type: Literal["sign_network"] = "sign_network"
    layers: list[Width] = Field(
        [512, 512, 512, 512],
        min_length=1,
        max_length=16,
        description="The widths of the hidden layers. Four hidden layers give five weight matrices.",
    )
    feature_layer: Annotated[int, Field(ge=1, le=16)] | None = Field(
        None,
        description="The hidden layer that serves as the code, counted from 1. The default is the "
        "narrowest layer, and among equally narrow ones the most central.",
    )
    weight_decay: Penalty = Field(1e-4, description=PENALTY)

    @model_validator(mode="after")
    def _feature_layer_exists(self) -> Self:
        if self.feature_layer and self.feature_layer > len(self.layers):
            raise field_error("feature_layer", f"Choose a hidden layer from 1 to {len(self.layers)}.")
        return self

    def code_size(self, sizes: Sizes) -> int:
        return self.layers[self.feature_layer - 1] if self.feature_layer else min(self.layers)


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
        widest = max(self.widths(sizes)[1:-1], default=0)
        return super().footprint(sizes) + self.pretrain * 8.0 * sizes.rows * widest


class Autoencoder(Pretrainable, EncoderSpec, MemorySpec):
    """Compresses each row to a short code of real numbers, and reconstructs the row from it."""

    type: Literal["autoencoder"] = "autoencoder"
    layers: list[Width] | None = Field(
        None,
        min_length=1,
        max_length=16,
        description="The widths of the encoder's layers, of which the last is the code. The decoder "
        "mirrors them. The default is [512, 256, 30]. A row of 30 values or fewer gets a code of half its "
        "length instead, unless the network serves as a memory.",
    )
    activation: Activation = Field(
        "gelu", description="The activation of the hidden units. With `pretrain` it is `sigmoid`."
    )
    weight_decay: Penalty | None = Field(None, description=f"{PENALTY} By default 0.001, or 0 in a memory.")

    def widths(self, sizes: Sizes) -> list[int]:
        layers = self.layers or [512, 256, 30]
        return [sizes.features, *layers, *reversed(layers[:-1]), sizes.features]


class MLP(Pretrainable, ClassifierSpec):
    """A multilayer perceptron: sigmoid layers under a softmax."""

    type: Literal["mlp"] = "mlp"
    layers: list[Width] = Field(
        [500, 300],
        max_length=16,
        description="The widths of the hidden layers. With `start_from` they are added on top of the "
        "borrowed layers, and by default none is added.",
    )
    activation: Activation = Field("sigmoid", description="The activation of the hidden units.")
    weight_decay: Penalty = Field(0, description=PENALTY)
    start_from: Name | None = Field(
        None,
        description="A saved rbm, sign_network, autoencoder or mlp whose first layers this one starts with.",
    )
    start_layers: Annotated[int, Field(ge=1, le=64)] | None = Field(
        None,
        description="How many layers to borrow. The default is all of those that compute the saved model's "
        "features.",
    )
    freeze: bool = Field(False, description="Do not train the borrowed layers.")
    dropout: Share = Field(0, description="The share of hidden units that each step leaves out.")
    label_smoothing: Share = Field(0, description="The share of each label that is spread over all classes.")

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

    takes_weights: ClassVar[bool] = True

    def search_range(self, sizes: Sizes, scale: float, weigh_classes: bool) -> dict[str, list[Any]]:
        return {"model.dropout": [0.0, 0.2], "model.learning_rate": [0.001, 0.003, 0.01]}

    def borrows_from(self) -> str | None:
        return self.start_from

    def widths(self, sizes: Sizes) -> list[int]:
        borrowed = [1000] if self.start_from else []  # a guess: the saved model is not at hand
        return [sizes.features, *borrowed, *self.layers, max(len(sizes.classes), 2)]
