"""The RBM and its likelihood."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from attractor.errors import InvalidInput
from attractor.specs.base import BoundSpec, EncoderSpec, MemorySpec, ModelSpec, Name, Sizes, field_error
from attractor.specs.data import AnyData
from attractor.specs.descent import PENALTY, STEP_OVERHEAD, Descent, Epochs, Penalty, Width

_EXACT_UNITS = 30  # The most units whose states `exact` will sum over.
_AUTO_EXACT_UNITS, _AUTO_EXACT_TERMS = 25, 2**35
_EPOCHS = 20  # Epochs in a search's longest trial, on a large set.
_SEARCH_RUNS = 2.5  # All the trials of a search cost about this many times the longest one.
_SCORING_SHARE = 0.2  # about what a quick likelihood and the test of the samples cost, as a share of training
_HIDDEN, _WIDE_HIDDEN = 256, 512
_SEARCHED_UPDATES, _FULLY_SEARCHED_ROWS = 3200, 1250

STEPS, LAST_RUN_STEPS = 5, 25
NEAR_IDENTITY = 0.9  # The share of equal sites from which two sequences are near copies.


def default_hidden(columns: int, *, is_searched: bool) -> int:
    """A wider layer needs a penalty that is tuned to it, so it is the default only for a search."""
    return _WIDE_HIDDEN if is_searched and columns > _WIDE_HIDDEN else _HIDDEN


def searched_updates(rows: int) -> int:
    """The updates in a search's longest trial. Few rows have less to teach, and overfit sooner."""
    return round(_SEARCHED_UPDATES * min(max(rows / _FULLY_SEARCHED_ROWS, 0.25), 1))


class RBM(Descent, EncoderSpec, MemorySpec):
    """A restricted Boltzmann machine: a distribution over rows, with one layer of binary hidden units."""

    type: Literal["rbm"] = "rbm"
    epochs: Epochs | None = Field(
        None,
        description="Passes over the rows. By default, the number that does best on the `validation` rows. "
        "Where none are held out, 20 for a large set and more for a small one.",
    )
    hidden: Width | None = Field(
        None,
        description=f"Hidden units. By default {_HIDDEN}, or {_WIDE_HIDDEN} where rows have more columns "
        "than that and some are held out for `validation`.",
    )
    visible: Literal["auto", "binary", "gaussian", "categorical"] = Field(
        "auto",
        description="`auto` follows a table's columns: categorical for text, binary for two values, and "
        "Gaussian for other numbers. Pictures are binary. Any other choice holds for every column, and "
        "`categorical` takes whole numbers for categories too.",
    )
    method: Literal["auto", "cd", "pcd", "tempering"] = Field(
        "auto",
        description="Where the model's samples come from: chains started at the data (contrastive "
        "divergence), persistent chains, or persistent chains under parallel tempering. `auto` is `cd` "
        "for a memory, and otherwise `pcd`.",
    )
    steps: Annotated[int, Field(ge=1, le=1000)] | None = Field(
        None,
        description=f"Gibbs steps for each update: the k of CD-k. By default {STEPS}, and "
        f"{LAST_RUN_STEPS} in the last run of a search.",
    )
    batch_size: int = Field(100, ge=1, le=100_000, description="The most rows in one step.")
    weight_decay: Penalty | None = Field(
        None,
        description=f"{PENALTY} By default, the one that does best on the `validation` rows, or 0.0001 where "
        "none are held out.",
    )
    validation: Annotated[float, Field(ge=0, le=0.5)] | None = Field(
        None,
        description="The share of training rows, up to 5,000, held out to choose whichever of `epochs`, "
        "`weight_decay` and `sigma` are not given. By default 0.1, or 0 if `epochs` is given. A small set "
        "holds out 20 rows, or a fifth if that is fewer. A memory holds none out.",
    )
    centered: bool = Field(True, description="Take the gradient about each layer's mean.")
    averaged: float = Field(
        0.4,
        ge=0,
        le=1,
        description="The saved weights are the mean over this last share of training. With 0, they are the "
        "final weights.",
    )
    whitened: bool | None = Field(
        None,
        description="Shrink the gradient along the rows' principal directions, so that fine detail is "
        "learned several times sooner. By default on for Adam with persistent chains, from 65,536 weights.",
    )
    chains: Annotated[int, Field(ge=1, le=10_000)] | None = Field(
        None, description="Persistent chains, at each temperature. By default `batch_size`, up to 1,000."
    )
    temperatures: int = Field(10, ge=2, le=100, description="For `tempering`: rungs of the ladder.")
    grey: bool = Field(
        False,
        description="For binary units: take grey levels as probabilities, and draw fresh bits for every "
        "batch, rather than binarising once.",
    )
    sigma: Annotated[float, Field(ge=0.01, le=10)] | None = Field(
        None,
        description="For Gaussian units: their noise, as a share of a column's deviation. By default 0.5, "
        "or more if the `validation` rows call for it.",
    )
    identity: Annotated[float, Field(ge=0, le=1)] | None = Field(
        None,
        description="Each row weighs one over the number of rows that equal it in at least this share of the "
        f"columns. By default {NEAR_IDENTITY} for sequences, and otherwise 0, which weighs all rows alike.",
    )
    start_from: Name | None = Field(
        None,
        description="A saved RBM that training goes on from, in a `represent` job. Its units, weights, "
        "chains and scaling are taken over.",
    )

    @model_validator(mode="after")
    def _grey_is_for_binary_units(self) -> Self:
        if self.grey and self.visible in ("gaussian", "categorical"):
            raise field_error("grey", "Only binary units take grey levels as probabilities. Leave this out.")
        if self.sigma and self.start_from:
            raise field_error("sigma", "The noise is that of the model in `start_from`. Leave this out.")
        return self

    def check(self, sizes: Sizes) -> None:
        """A job that can go on from a saved RBM checks `as_continued` instead."""
        if self.start_from:
            raise InvalidInput(
                "Only a `represent` job goes on from a saved RBM. Run one, and use the model that it saves.",
                field="start_from",
            )

    def as_continued(self, parent: ModelSpec, sizes: Sizes) -> Self:
        """A spec that costs as much as continuing the `parent`, which learned rows of these sizes."""
        if not isinstance(parent, RBM):
            raise InvalidInput(f"It is of type {parent.type}. Name a saved rbm.", field="start_from")
        if self.hidden and parent.hidden not in (None, self.hidden):
            message = f"The model in `start_from` has {parent.hidden:,} hidden units. Leave this out."
            raise InvalidInput(message, field="hidden")
        return self.model_copy(update={"start_from": None, "hidden": parent.code_size(sizes)})

    def weights(self, sizes: Sizes) -> int:
        return sizes.features * self.code_size(sizes)

    def training_cost(self, sizes: Sizes) -> float:
        return self._run_cost(sizes) * (_SEARCH_RUNS if self._is_searched() else 1)

    def scoring_cost(self, sizes: Sizes) -> float:
        """Of the quick likelihood that a `represent` job reports, which scores every test row."""
        return _SCORING_SHARE * self._run_cost(sizes) + 2.0 * self.weights(sizes) * sizes.test_rows

    def answer_cost(self, sizes: Sizes) -> float:
        return 150.0 * self.weights(sizes)

    def code_size(self, sizes: Sizes) -> int:
        return self.hidden or default_hidden(sizes.features, is_searched=self._is_searched())

    def footprint(self, sizes: Sizes) -> float:
        states = self._chains() + min(sizes.rows, self.batch_size)
        is_scaled = self.visible == "gaussian" or (self.visible == "auto" and not sizes.shape)
        # A search copies the rows to split them, and Gaussian units copy them to scale them.
        copies = 4.0 * (self._is_searched() + is_scaled) * sizes.rows * sizes.features
        snapshots = 100.0 * self._is_searched() * self.weights(sizes)  # for the learning curves of trials
        chains = 24.0 * states * (sizes.features + self.code_size(sizes))
        return super().footprint(sizes) + copies + snapshots + chains

    def _is_searched(self) -> bool:
        return self.validation > 0 if self.validation is not None else not self.epochs

    def _run_cost(self, sizes: Sizes) -> float:
        batches = math.ceil(sizes.rows / self.batch_size)
        updates = searched_updates(sizes.rows) if self._is_searched() else _SEARCHED_UPDATES
        epochs = self.epochs or min(max(round(updates / batches), _EPOCHS), updates // 2)
        chains = self._chains() / min(sizes.rows, self.batch_size)
        return epochs * batches * self.update_cost(sizes) * (1 + (self.steps or STEPS) * chains) / 2

    def _chains(self) -> int:
        chains = self.chains or min(self.batch_size, 1000)
        return chains * self.temperatures if self.method == "tempering" else chains


class Likelihood(BoundSpec):
    """The mean log-probability that a saved RBM gives to rows, by way of its partition function Z."""

    type: Literal["likelihood"] = "likelihood"
    model: Name = Field(description="A saved RBM's name or id.")
    data: AnyData | None = Field(
        None,
        description="By default, the test rows of the job that trained the model. Of a set named here, "
        "the test rows are scored, or all rows if it has none, with a warning if the model was trained on "
        "any of them. Without `binarize`, they are binarised as "
        "the model's training rows were.",
    )
    method: Literal["auto", "exact", "ais"] = Field(
        "auto",
        description=f"`exact` sums over the states of the layer that has fewer, up to 2^{_EXACT_UNITS}. "
        f"`ais` is annealed importance sampling. `auto` is exact up to about 2^{_AUTO_EXACT_UNITS} states.",
    )
    chains: int = Field(200, ge=2, le=10_000, description="For AIS: independent runs.")
    temperatures: int = Field(14_500, ge=2, le=10_000_000, description="For AIS: steps in each run.")

    model_types: ClassVar[tuple[str, ...]] = ("rbm",)

    def is_exact(self, states: float, others: int) -> bool:
        """Whether to sum exactly over this many states of one layer, with `others` units in the other."""
        affordable = states <= 1 << _AUTO_EXACT_UNITS and states * others <= _AUTO_EXACT_TERMS
        return self.method == "exact" or (self.method == "auto" and affordable)

    def check(self, sizes: Sizes | None, model: ModelSpec | None) -> None:
        assert sizes and isinstance(model, RBM)
        if sizes.shape or model.visible in ("binary", "gaussian"):  # Only the worker can count a table's.
            self.check_states(_summed(sizes, model)[0])

    def check_states(self, states: float) -> None:
        if self.method == "exact" and states > 1 << _EXACT_UNITS:
            raise InvalidInput(
                f"The exact sum would run over 2^{math.ceil(math.log2(states))} states, and the limit is "
                f"2^{_EXACT_UNITS}. Use `ais`.",
                field="method",
            )

    def cost(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        assert sizes and isinstance(model, RBM)
        scoring = 2.0 * model.weights(sizes) * (sizes.rows + sizes.test_rows)
        states, others = _summed(sizes, model)
        if self.is_exact(states, others):
            return scoring + 50.0 * others * min(states, 1 << _EXACT_UNITS)
        return scoring + 2.5 * self.temperatures * (
            4.0 * model.weights(sizes) * self.chains + STEP_OVERHEAD / 5
        )

    def footprint(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        assert sizes and isinstance(model, RBM)
        chains = 24.0 * self.chains * (sizes.features + model.code_size(sizes))
        return 5.0 * sizes.rows * sizes.features + chains + 16.0 * model.weights(sizes)


def _summed(sizes: Sizes, rbm: RBM) -> tuple[int, int]:
    """At most how many states an exact sum runs over, and the units of the other layer."""
    visible, hidden = sizes.features, rbm.code_size(sizes)
    return (
        (1 << visible, hidden) if rbm.visible != "gaussian" and visible < hidden else (1 << hidden, visible)
    )
