"""The RBM and its likelihood."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from attractor.errors import InvalidInput
from attractor.specs.base import BoundSpec, EncoderSpec, MemorySpec, ModelSpec, Name, Sizes, field_error
from attractor.specs.data import AnyData
from attractor.specs.descent import PENALTY, STEP_OVERHEAD, Descent, Penalty, Width

_EXACT_UNITS = 30  # the most whose states `exact` will sum over
_AUTO_EXACT_UNITS, _AUTO_EXACT_TERMS = 25, 2**35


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
    weight_decay: Penalty = Field(1e-4, description=PENALTY)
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


class Likelihood(BoundSpec):
    """The mean log-probability that a saved RBM gives to rows, by way of its partition function Z."""

    type: Literal["likelihood"] = "likelihood"
    model: Name = Field(description="A saved RBM's name or id.")
    data: AnyData | None = Field(
        None,
        description="By default, the test rows of the job that trained the model. Of a set named here, "
        "the test rows are scored, or all rows if it has none. Without `binarize`, they are binarised as "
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


def _summed(visible: int, rbm: ModelSpec | None) -> tuple[int, int]:
    """Units of the layer whose states an exact sum runs over, and of the other."""
    assert isinstance(rbm, RBM)
    return (
        (visible, rbm.hidden) if rbm.visible == "binary" and visible < rbm.hidden else (rbm.hidden, visible)
    )
