"""An RBM's settings, and the defaults for those that were left out."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from attractor.records.dataset import DatasetRecord
from attractor.specs.data import Data
from attractor.specs.rbm import NEAR_IDENTITY, STEPS, default_hidden
from attractor_models.encoders.rbm import columns
from attractor_models.encoders.rbm.machine import Machine
from attractor_models.encoders.rbm.units import BINARY, GAUSSIAN, Units, is_discrete, units_of
from attractor_models.preprocessing.coder import Coder
from attractor_models.preprocessing.sequences import are_sequences
from attractor_models.protocols import Coding, ModelError
from attractor_models.run import Array
from attractor_models.training.loop import Schedule, epochs_for

SIGMA, _VALIDATION, _WEIGHT_DECAY = 0.5, 0.1, 1e-4  # These hold unless given or searched for.
_UPDATES = 4000  # A run on a small set takes about this many, if no rows are held out.
# With Adam's usual 1e-8, the weights of rare pixels wander until they make a mode that no chain ever visits.
# On MNIST without weight decay, that cost 2,000 nats.
_EPSILON = 1e-3
_TUNED_WEIGHTS = 784 * 500  # the size that these rates suit; smaller machines take larger steps
_RATES = {"adam": 0.005, "sgd": 0.03}
_GAUSSIAN_RATE = 0.003
_WHITENED_FROM = 1 << 16  # A machine with fewer weights is not whitened by default.
_CONTINUED_RATE = 0.25  # A run from a trained machine gets this share of the rate, so as not to undo it.


@dataclass(kw_only=True)
class Options:
    """The fields of the spec `rbm`, which describes each of them."""

    hidden: int | None = None
    visible: Literal["auto", "binary", "gaussian", "categorical"] = "auto"
    method: Literal["auto", "cd", "pcd", "tempering"] = "auto"
    steps: int | None = None
    epochs: int | None = None
    batch_size: int = 100
    learning_rate: float | None = None
    optimizer: Literal["adam", "sgd"] = "adam"
    weight_decay: float | None = None
    validation: float | None = None
    centered: bool = True
    averaged: float = 0.4
    whitened: bool | None = None
    chains: int | None = None
    temperatures: int = 10
    grey: bool = False
    sigma: float | None = None
    identity: float | None = None
    start_from: object = None
    kinds: Tensor | None = None  # of a table's inputs, as `units_of` takes them. `fit_coder` sets it

    @property
    def coding(self) -> Coding:
        is_real = self.visible == "gaussian" or self.kinds is not None
        return "real" if is_real else "unit" if self.grey else "bit"

    @property
    def held_out_share(self) -> float:
        """The share of the training rows that a search is judged on. If it is 0, there is no search."""
        if self.validation is not None:
            return self.validation
        return 0.0 if self.epochs else _VALIDATION

    @property
    def penalty(self) -> float:
        return _WEIGHT_DECAY if self.weight_decay is None else self.weight_decay

    def fit_coder(self, record: DatasetRecord, x: Array, data: Data) -> Coder:
        """The coder for these rows. A table's columns also decide the kinds of unit."""
        is_categorical = self.visible == "categorical"
        if not is_categorical and (self.visible != "auto" or self.grey or not columns.is_table(record, data)):
            return Coder.fit(record, x, data, self.coding)
        coder, self.kinds = columns.table_coder(record, x, data, all_categorical=is_categorical)
        if self.identity is None and are_sequences(record):
            self.identity = NEAR_IDENTITY
        return coder

    def settled_fields(self) -> dict[str, object]:
        """The fields that followed from the data or from `start_from`. A saved spec needs them."""
        return {name: getattr(self, name) for name in ("hidden", "visible", "grey", "identity")}

    def units(self, rows: Tensor) -> Units:
        """The visible layer for such rows, on their device."""
        if self.kinds is not None:
            return units_of(self.kinds.to(rows.device))
        if self.visible == "categorical":
            raise ModelError("Categorical units need a table's columns. Set `visible` to `binary` here.")
        return GAUSSIAN if self.visible == "gaussian" else BINARY

    def choose_width(self, rows: Tensor, *, is_searched: bool) -> None:
        count = rows.shape[1]
        if self.kinds is not None:
            count = int((self.kinds < 0).sum()) + len(self.kinds[self.kinds >= 0].unique())
        self.hidden = self.hidden or default_hidden(count, is_searched=is_searched)

    def epochs_for(self, count: int, updates: int) -> int:
        """The given `epochs`, or else enough passes over `count` rows for about so many updates."""
        return self.epochs or epochs_for(count, self.batch_size, steps=updates, least=20, most=updates // 2)

    def terms_an_update(self, rows: Tensor) -> int:
        """Roughly how many multiplications one update takes."""
        rungs = self.temperatures if self.method == "tempering" else 1
        states = 3 * self.batch_size + (self.chains or self.batch_size) * rungs * (self.steps or STEPS)
        return rows.shape[1] * (self.hidden or 0) * states

    def is_whitened(self, start: Machine) -> bool:
        if self.whitened is not None:
            return self.whitened
        return self.optimizer == "adam" and self.method != "cd" and start.weights.numel() >= _WHITENED_FROM

    def schedule(self, start: Machine, rows: int, snapshots: int) -> Schedule:
        boldness = min((_TUNED_WEIGHTS / start.weights.numel()) ** 0.25, 4)
        rate = boldness * (_RATES[self.optimizer] if is_discrete(start.visible) else _GAUSSIAN_RATE)
        return Schedule(
            epochs=self.epochs_for(rows, _UPDATES),
            batch_size=self.batch_size,
            learning_rate=self.learning_rate or rate * (_CONTINUED_RATE if self.start_from else 1),
            weight_decay=0.0 if self.is_whitened(start) else self.penalty,  # Whitening adds it itself.
            optimizer=self.optimizer,
            epsilon=_EPSILON,
            checks=snapshots or Schedule.checks,
        )
