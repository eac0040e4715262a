"""The multilayer perceptron: sigmoid layers under a softmax."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

import torch
from torch import Tensor

from attractor_models.classifiers.answering import Answering, as_scores
from attractor_models.encoders.pretraining import pretrained_layers
from attractor_models.protocols import Answers, Coding, Gallery, ModelError, Report
from attractor_models.run import Run, State
from attractor_models.training.backpropagation import Backpropagation
from attractor_models.training.layers import (
    Activation,
    Layer,
    Layered,
    drop,
    forward,
    load_layers,
    random_layers,
    save_layers,
)
from attractor_models.training.loop import Schedule, epochs_for, hold_out
from attractor_models.training.losses import CrossEntropy

_SHOWN = 40


@dataclass(kw_only=True)
class MLP(Answering):
    layers: Sequence[int] = (500, 300)
    activation: Activation = "sigmoid"
    pretrain: bool = False
    pretrain_epochs: int | None = None
    start_from: Layered | None = None
    start_layers: int | None = None
    freeze: bool = False
    epochs: int | None = None
    batch_size: int = 128
    learning_rate: float | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    weight_decay: float = 0.0
    dropout: float = 0.0
    input_dropout: float = 0.0
    label_smoothing: float = 0.0
    validation: float = 0.1
    patience: int | None = 20

    network: list[Layer] = field(init=False, repr=False)
    _coding: Coding | None = field(default=None, init=False, repr=False)
    _report: Report = field(default_factory=Report, init=False, repr=False)

    @property
    def coding(self) -> Coding:
        """Layers that come from another model need the rows coded as that model had them."""
        return self._coding or (self.start_from.coding if self.start_from else "real")

    def fit(self, rows: Tensor, labels: Tensor, run: Run) -> None:
        training, validation = hold_out(len(rows), self.validation, run, labels)
        borrowed = self._borrow(rows.shape[1])
        frozen, layers = (borrowed, []) if self.freeze else ([], borrowed)
        rows = forward(frozen, rows, run.part("frozen", 0, 0)) if frozen else rows

        pretraining = 0.3 if self.pretrain and self.layers else 0.0
        if pretraining:
            stage = run.part("pretraining", 0, pretraining)
            inputs = forward(layers, rows[training], run.part("borrowed", 0, 0)) if layers else rows[training]
            layers = layers + pretrained_layers(inputs, self.layers, self.pretrain_epochs, stage)[0]
        fresh = [] if pretraining else list(self.layers)
        widths = [len(layers[-1].weights) if layers else rows.shape[1], *fresh, int(labels.max()) + 1]
        layers += random_layers(widths, [*[self.activation] * len(fresh), "linear"], run.part("start"))
        weights = None if run.weights is None else (run.weights / run.weights.mean()).float()

        def examples(batch: Tensor, noise: torch.Generator | None) -> tuple[Tensor, Tensor]:
            return drop(rows.index_select(0, batch), self.input_dropout, noise), batch

        loss = CrossEntropy(labels, weights, self.label_smoothing)
        learner = Backpropagation(layers, examples, loss, training, validation, self.dropout)
        layers, history = learner.fit(self._schedule(len(training)), run.part("mlp", pretraining, 1))
        self.network, self._coding = frozen + layers, self.coding
        self._report = history.report("cross-entropy")
        if len(validation):
            right = forward(layers, rows[validation]).argmax(1) == labels[validation]
            self._report.metrics["validation_accuracy"] = float(right.double().mean())
        self._report.galleries["filters"] = Gallery(
            "First layer", self.network[0].weights[:_SHOWN], signed=True
        )

    def predict(self, rows: Tensor, run: Run) -> Tensor:
        return forward(self.network, rows, run).argmax(1)

    @property
    def gives_probabilities(self) -> bool:
        return True

    def answer(self, rows: Tensor, run: Run) -> Answers:
        """The scores are the logits."""
        logits = forward(self.network, rows, run)
        return Answers(logits.argmax(1), as_scores(logits), logits.double().softmax(1))

    def first_layers(self) -> list[Layer]:
        return self.network[:-1]

    def state(self) -> State:
        return save_layers(self.network) | {"coding": torch.tensor(get_args(Coding).index(self.coding))}

    def load(self, state: State) -> None:
        self.network, self._coding = load_layers(state), get_args(Coding)[int(state["coding"])]

    def report(self) -> Report:
        return self._report

    def _borrow(self, inputs: int) -> list[Layer]:
        if self.start_from is None:
            return []
        if not isinstance(self.start_from, Layered) or not (offered := self.start_from.first_layers()):
            raise ModelError(
                "The model in `start_from` has no hidden layers to start from. Name a saved rbm, "
                "sign_network, autoencoder or mlp."
            )
        if offered[0].weights.shape[1] != inputs:
            raise ModelError(
                f"The model in `start_from` takes {offered[0].weights.shape[1]} values a row, but this data "
                f"has {inputs}. Start from a model of the same data."
            )
        if self.start_layers and self.start_layers > len(offered):
            raise ModelError(
                f"`start_layers` is {self.start_layers}, but the model in `start_from` has only "
                f"{len(offered)} up to its features. Ask for fewer, or leave it out to take them all."
            )
        return [layer.copy() for layer in offered[: self.start_layers]]

    def _schedule(self, count: int) -> Schedule:
        return Schedule(
            epochs=self.epochs or epochs_for(count, self.batch_size, steps=600, least=15, most=200),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate or (0.1 if self.optimizer == "sgd" else 0.01),
            weight_decay=self.weight_decay,
            optimizer=self.optimizer,
            patience=self.patience,
        )
