"""The lecture's deep memory: x = sign(W5 sign(W4 ... sign(W1 x)))."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor

from attractor_models.memories.settle import settle
from attractor_models.protocols import Coding, Gallery, Recall, Report
from attractor_models.run import Corrupt, Cues, Run, State
from attractor_models.training.backpropagation import Backpropagation
from attractor_models.training.layers import (
    Activation,
    Layer,
    forward,
    load_layers,
    random_layers,
    save_layers,
)
from attractor_models.training.loop import Schedule, epochs_for, hold_out
from attractor_models.training.losses import Logistic

_RECALL_STEPS = 100
_SHOWN = 40
_ERASED = 0.25
# Scaling a field does not change its sign, so these three numbers matter only to training.
_SHARPNESS = 16.0  # The loss multiplies the output fields by this, so that small weights suffice.
_FIELD_SCALE = 2.0  # Hidden fields get this root mean square. Only those from -1 to 1 pass a gradient.
_COMMON = 0.05  # The part of an input that lies along the mean pattern is shrunk to this share.


@dataclass(kw_only=True)
class SignNetwork:
    layers: Sequence[int] = (512, 512, 512, 512)
    feature_layer: int | None = None
    epochs: int | None = None
    batch_size: int = 128
    learning_rate: float | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    weight_decay: float = 1e-4
    validation: float = 0.1
    patience: int | None = 20

    network: list[Layer] = field(init=False, repr=False)
    _report: Report = field(default_factory=Report, init=False, repr=False)

    @property
    def coding(self) -> Coding:
        return "spin"

    def learn(self, rows: Tensor, run: Run) -> None:
        self._train(rows, self.validation, run)

    def store(self, patterns: Tensor, run: Run) -> None:
        self._train(patterns, 0.0, run)

    def encode(self, rows: Tensor) -> Tensor:
        return forward(self.first_layers(), rows)

    def decode(self, codes: Tensor) -> Tensor:
        return forward(self.network[len(self.first_layers()) :], codes)

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        def update(now: Cues, _: Tensor | None) -> Tensor:
            return forward(self.network, now.values)

        return settle(update, cues, run, clamp=clamp, limit=_RECALL_STEPS, watch=watch)

    def first_layers(self) -> list[Layer]:
        """The layers up to `feature_layer`. By default, that is the narrowest one nearest the middle."""
        hidden = range(1, len(self.layers) + 1)
        narrowest = min(hidden, key=lambda n: (self.layers[n - 1], abs(2 * n - len(self.layers) - 1)))
        return self.network[: self.feature_layer or narrowest]

    def state(self) -> State:
        return save_layers(self.network)

    def load(self, state: State) -> None:
        self.network = load_layers(state)

    def report(self) -> Report:
        return self._report

    def _train(self, rows: Tensor, held_out: float, run: Run) -> None:
        training, validation = hold_out(len(rows), held_out, run)
        corrupt: Corrupt = run.corrupt or _erase
        widths = [rows.shape[1], *self.layers, rows.shape[1]]
        # The loss is taken on the last layer's fields, so that layer gets its sign only after training.
        hidden: list[Activation] = ["sign"] * len(self.layers)
        network = random_layers(widths, [*hidden, "linear"], run.part("start"), bias=False)
        network[-1].weights.zero_()
        common = torch.nn.functional.normalize(rows.mean(0), dim=0)

        def examples(batch: Tensor, noise: torch.Generator | None) -> tuple[Tensor, Tensor]:
            cues = targets = rows.index_select(0, batch)
            if noise:
                cues, targets = torch.cat([targets, corrupt(targets, noise).values]), targets.repeat(2, 1)
            return _quieten(cues, common), targets

        learner = Backpropagation(network, examples, Logistic(_SHARPNESS), training, validation, gain=_gain)
        network, history = learner.fit(self._schedule(len(training)), run.part("network"))
        network[0].weights.copy_(_quieten(network[0].weights, common))
        self.network = [Layer(_summable(layer.weights), None, "sign") for layer in network]
        self._report = history.report("logistic loss")
        self._report.galleries["filters"] = Gallery(
            "First layer", self.network[0].weights[:_SHOWN], signed=True
        )

    def _schedule(self, count: int) -> Schedule:
        return Schedule(
            epochs=self.epochs or epochs_for(count, self.batch_size, steps=1500, least=10, most=500),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate or (0.0005 if self.optimizer == "sgd" else 0.002),
            weight_decay=self.weight_decay,
            optimizer=self.optimizer,
            patience=self.patience,
        )


def _erase(patterns: Tensor, generator: torch.Generator) -> Cues:
    """The damage to train on when the job names none."""
    known = torch.empty_like(patterns).uniform_(generator=generator) >= _ERASED
    return Cues(patterns * known, known)


def _quieten(rows: Tensor, common: Tensor) -> Tensor:
    """Shrink the part along a unit vector. It is a symmetric linear map, so it can be folded into W1.

    Digits share most of their pixels. With no biases, that part would soon give them all the same code.
    """
    return torch.addr(rows, rows @ common, common, alpha=_COMMON - 1)


def _gain(fields: Tensor) -> Tensor:
    """The factor that gives the fields a fixed size, so that growing weights do not block the gradient."""
    size: Tensor = fields.float().norm() / math.sqrt(fields.numel())
    return _FIELD_SCALE / size.clamp(min=1e-6)


def _summable(weights: Tensor) -> Tensor:
    """Round the weights so that float32 sums each row exactly. No sign then depends on the order of a sum."""
    grid = torch.exp2(weights.abs().sum(1, keepdim=True).clamp(min=1e-20).log2().ceil() - 23)
    return (weights / grid).round() * grid
