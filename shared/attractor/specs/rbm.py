"""The RBM and its likelihood."""

import math
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from attractor.errors import InvalidInput
from attractor.specs.base import BoundSpec, EncoderSpec, MemorySpec, ModelSpec, Name, Sizes, field_error
from attractor.specs.data import AnyData
from attractor.specs.descent import PENALTY, STEP_OVERHEAD, Descent, Epochs, Penalty, Width

_EXACT_UNITS = 30  # the most whose states `exact` will sum over
_AUTO_EXACT_UNITS, _AUTO_EXACT_TERMS = 25, 2**35
_UPDATES, _EPOCHS = 3200, 20  # the longest run that the model chooses, on a small set and on a large one
_SEARCH_RUNS = 2  # about what all the trials of a search cost, in longest runs
_SCORING_SHARE = 0.1  # about what a quick likelihood costs, as a share of training


class RBM(Descent, EncoderSpec, MemorySpec):
    """A restricted Boltzmann machine: a distribution over rows, with one layer of binary hidden units."""

    type: Literal["rbm"] = "rbm"
    epochs: Epochs | None = Field(
        None,
        description="Passes over the rows. By default, the number that does best on the `validation` rows. "
        "Where none are held out, 20 for a large set and more for a small one.",
    )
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

    @model_validator(mode="after")
    def _grey_is_for_binary_units(self) -> Self:
        if self.grey and self.visible == "gaussian":
            raise field_error("grey", "Gaussian units take grey levels as they are. Leave this out.")
        return self

    def weights(self, sizes: Sizes) -> int:
        return sizes.features * self.hidden

    def training_cost(self, sizes: Sizes) -> float:
        return self._run_cost(sizes) * (_SEARCH_RUNS if self._is_searched() else 1)

    def scoring_cost(self, sizes: Sizes) -> float:
        """Of the quick likelihood that a `represent` job reports, which scores every test row."""
        return _SCORING_SHARE * self._run_cost(sizes) + 2.0 * self.weights(sizes) * sizes.test_rows

    def answer_cost(self, sizes: Sizes) -> float:
        return 150.0 * self.weights(sizes)

    def code_size(self, sizes: Sizes) -> int:
        return self.hidden

    def footprint(self, sizes: Sizes) -> float:
        states = self._chains() + min(sizes.rows, self.batch_size)
        # of the rows, as a search splits them and Gaussian units scale them
        copies = 4.0 * (self._is_searched() + (self.visible == "gaussian")) * sizes.rows * sizes.features
        return super().footprint(sizes) + copies + 24.0 * states * (sizes.features + self.hidden)

    def _is_searched(self) -> bool:
        return self.validation > 0 if self.validation is not None else not self.epochs

    def _run_cost(self, sizes: Sizes) -> float:
        batches = math.ceil(sizes.rows / self.batch_size)
        epochs = self.epochs or min(max(round(_UPDATES / batches), _EPOCHS), _UPDATES // 2)
        chains = self._chains() / min(sizes.rows, self.batch_size)
        return epochs * batches * self.update_cost(sizes) * (1 + self.steps * chains) / 2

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
        description=f"`exact` sums over the states of the smaller binary layer, which may have "
        f"{_EXACT_UNITS} units. `ais` is annealed importance sampling. `auto` is exact up to about "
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
        if self.method == "exact" and units > _EXACT_UNITS:
            raise InvalidInput(
                f"The exact sum would run over 2^{units} states, and the limit is 2^{_EXACT_UNITS}. "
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
            4.0 * model.weights(sizes) * self.chains + STEP_OVERHEAD / 5
        )

    def footprint(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        assert sizes and isinstance(model, RBM)
        chains = 24.0 * self.chains * (sizes.features + model.hidden)
        return 5.0 * sizes.rows * sizes.features + chains + 16.0 * model.weights(sizes)


def _summed(visible: int, rbm: ModelSpec | None) -> tuple[int, int]:
    """Units of the layer whose states an exact sum runs over, and of the other."""
    assert isinstance(rbm, RBM)
    return (
        (visible, rbm.hidden) if rbm.visible == "binary" and visible < rbm.hidden else (rbm.hidden, visible)
    )
