"""A deep autoencoder: f(g(x)) is close to x, although g(x) is only a few real numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch
from torch import Tensor

from attractor_models.encoders.pretraining import pretrained_layers, within_unit_range
from attractor_models.memories.settle import settle
from attractor_models.protocols import Coding, Recall, Report
from attractor_models.run import Cues, Run, State
from attractor_models.training.backpropagation import Backpropagation
from attractor_models.training.layers import (
    Activation,
    Layer,
    drop,
    forward,
    load_layers,
    random_layers,
    save_layers,
)
from attractor_models.training.loop import Schedule, epochs_for, hold_out, probe
from attractor_models.training.losses import SquaredError

_RECALL_STEPS = 20
_SETTLED = 0.01


@dataclass(kw_only=True)
class Autoencoder:
    layers: Sequence[int] | None = None
    activation: Activation = "gelu"
    pretrain: bool = False
    pretrain_epochs: int | None = None
    epochs: int | None = None
    batch_size: int = 128
    learning_rate: float | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    weight_decay: float | None = None
    input_dropout: float = 0.0
    validation: float = 0.1
    patience: int | None = 20

    network: list[Layer] = field(init=False, repr=False)
    mean: Tensor = field(init=False, repr=False)  # stands in for a cue's unknown values
    _report: Report = field(default_factory=Report, init=False, repr=False)

    @property
    def coding(self) -> Coding:
        return "real"

    def learn(self, rows: Tensor, run: Run) -> None:
        self._train(rows, run, memorize=False)

    def store(self, patterns: Tensor, run: Run) -> None:
        """Learn every pattern, none held out, from clean and damaged cues."""
        self._train(patterns, run, memorize=True)

    def encode(self, rows: Tensor) -> Tensor:
        return forward(self.first_layers(), rows)

    def decode(self, codes: Tensor) -> Tensor:
        return forward(self.network[len(self.network) // 2 :], codes)

    def recall(self, cues: Cues, run: Run, *, clamp: bool, watch: int = 0) -> Recall:
        def update(now: Cues, _: Tensor | None) -> Tensor:
            return forward(self.network, self._filled(now))

        return settle(update, cues, run, clamp=clamp, limit=_RECALL_STEPS, watch=watch, tolerance=_SETTLED)

    def first_layers(self) -> list[Layer]:
        return self.network[: len(self.network) // 2]

    def state(self) -> State:
        return save_layers(self.network) | {"mean": self.mean}

    def load(self, state: State) -> None:
        self.network, self.mean = load_layers(state), state["mean"]

    def report(self) -> Report:
        return self._report

    def _filled(self, cues: Cues) -> Tensor:
        return cues.values if cues.known is None else cues.values.where(cues.known, self.mean)

    def _train(self, rows: Tensor, run: Run, *, memorize: bool) -> None:
        widths = self._widths(rows.shape[1], memorize)
        training, validation = hold_out(len(rows), 0.0 if memorize else self.validation, run)
        self.mean, bounded = rows.mean(0), within_unit_range(rows)
        pretraining = 0.2 if self.pretrain else 0.0
        if self.pretrain:
            stage = run.part("pretraining", 0, pretraining)
            up, down = pretrained_layers(rows[training], widths, self.pretrain_epochs, stage, linear_top=True)
            self.network = up + down
        else:
            self.network = self._random_network(rows.shape[1], widths, bounded, run.part("start"))

        def examples(batch: Tensor, noise: torch.Generator | None) -> tuple[Tensor, Tensor]:
            inputs = targets = rows.index_select(0, batch)
            if noise and memorize and run.corrupt:
                inputs = torch.cat([targets, self._filled(run.corrupt(targets, noise))])
                targets = targets.repeat(2, 1)
            return drop(inputs, self.input_dropout, noise), targets

        learner = Backpropagation(self.network, examples, SquaredError(), training, validation)
        schedule = self._schedule(rows, len(training), memorize)
        self.network, history = learner.fit(schedule, run.part("network", pretraining, 1))
        self._report = history.report("squared error")
        if widths[-1] >= rows.shape[1]:
            # A memory is judged on damaged cues, where copying earns nothing.
            (self._report.notes if memorize else self._report.warnings).append(
                f"The code has {widths[-1]} numbers and a row only {rows.shape[1]}, so the network can "
                "simply copy its input. End `layers` with a smaller width."
            )

    def _widths(self, inputs: int, memorize: bool) -> Sequence[int]:
        """The default code is shorter than a row, or it would only copy it. A memory always gets 30."""
        return self.layers or (512, 256, 30 if inputs > 30 or memorize else -(-inputs // 2))

    def _random_network(self, inputs: int, layers: Sequence[int], bounded: bool, run: Run) -> list[Layer]:
        inner = [self.activation] * (len(layers) - 1)
        widths = [inputs, *layers, *reversed(layers[:-1]), inputs]
        network = random_layers(widths, [*inner, "linear", *inner, "sigmoid" if bounded else "linear"], run)
        # The untrained network answers with the mean row, so that no steps are spent on learning that.
        last = network.pop()
        start = self.mean.logit(0.01) if bounded else self.mean.clone()
        return [*network, Layer(last.weights / 10, start, last.activation)]

    def _schedule(self, rows: Tensor, count: int, memorize: bool) -> Schedule:
        penalty = 0.0 if memorize else 1e-3  # it helps on unseen rows, and blurs the stored ones
        # Unlike Adam's, the steps of SGD grow with the error, which starts at the rows' variance.
        sgd_rate = 0.1 / max(float(probe(rows).var(0, correction=0).sum()), 30)
        return Schedule(
            epochs=self.epochs or epochs_for(count, self.batch_size, steps=1000, least=15, most=1000),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate or (sgd_rate if self.optimizer == "sgd" else 0.002),
            weight_decay=penalty if self.weight_decay is None else self.weight_decay,
            optimizer=self.optimizer,
            patience=self.patience,
        )
