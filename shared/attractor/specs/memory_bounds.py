"""Theory about what memories can hold."""

import math
from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from attractor.errors import InvalidInput
from attractor.specs.base import BoundSpec, ModelSpec, Name, Sizes, field_error
from attractor.specs.data import AnyData

MOST_PROGRAM_VALUES = 2_000_000
MOST_CERTIFIED_NEURONS = 16_384
_OWN_FIELDS = {
    "degree": "polynomial",
    "flipped": "exponential",
    "beta": "softmax",
    "radius": "softmax",
    "failure": "softmax",
}


class RandomPatternBound(BoundSpec):
    """A theory of random patterns."""

    data: AnyData | None = Field(
        None, description="Patterns of your own, to check whether the theory applies."
    )

    usual_sizes: ClassVar[dict[str, int]] = {}  # For the fields that otherwise take their size from `data`.

    @model_validator(mode="after")
    def _sized_without_data(self) -> Self:
        for field, usual in () if self.data else self.usual_sizes.items():
            setattr(self, field, getattr(self, field) or usual)
        return self

    def cost(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        return 1e3 * min(sizes.rows, 1000) * sizes.features if sizes else 0.0


class CapacityBound(RandomPatternBound):
    """How many random patterns a rule can hold."""

    type: Literal["capacity"] = "capacity"
    rule: Literal["hebb", "clipped", "storkey", "projection", "polynomial", "exponential", "softmax"] = Field(
        "hebb", description="A Hopfield rule, the energy of a dense memory, or the continuous memory."
    )
    neurons: int | None = Field(
        None, ge=2, le=10**9, description="The length of a pattern. By default that of `data`, or else 784."
    )
    degree: int = Field(3, ge=2, le=500, description="For `polynomial`: the power in the energy.")
    flipped: float = Field(
        0.0, ge=0, lt=0.5, description="For `exponential`: the share of flips that one step must repair."
    )
    beta: float = Field(1.0, ge=1e-12, le=1e12, description="For `softmax`: the inverse temperature.")
    radius: float = Field(
        1.0,
        ge=1e-6,
        le=1e6,
        description="For `softmax`: the length of the patterns, divided by sqrt(neurons - 1).",
    )
    failure: float = Field(
        0.001,
        ge=1e-100,
        le=1,
        description="For `softmax`: the allowed chance that some pattern is not stored.",
    )

    usual_sizes: ClassVar[dict[str, int]] = {"neurons": 784}

    @model_validator(mode="after")
    def _within_range(self) -> Self:
        for field, rule in _OWN_FIELDS.items():
            if rule != self.rule and getattr(self, field) != type(self).model_fields[field].default:
                raise field_error(field, f"Only the rule `{rule}` takes this. Leave it out.")
        if self.rule == "polynomial" and self.neurons and 2 * self.degree > self.neurons:
            raise field_error("degree", "The formula needs a degree far below `neurons`. Use at most half.")
        if self.rule == "softmax" and self.neurons and not self._softmax_theorem_holds(self.neurons):
            message = "The theorem says nothing here. Raise `neurons`, `beta` or `radius`."
            raise field_error("neurons", message)
        return self

    def _softmax_theorem_holds(self, neurons: int) -> bool:
        """Its condition c >= c0, where c = b / W0(b exp(a)), is the same as b / c0 - ln c0 >= a."""
        d, sharpness = neurons - 1, 2 * self.beta * self.radius**2
        log_c0 = 4 / d * math.log(2 / math.sqrt(self.failure))
        return (
            sharpness / 5 * math.exp(-log_c0) - log_c0 >= 2 * (1 + math.log(sharpness * self.failure * d)) / d
        )


class MeanField(RandomPatternBound):
    """The overlap of Hebb recall at a load and temperature, and the boundary where recall ends."""

    type: Literal["mean_field"] = "mean_field"
    load: float = Field(
        0.1, ge=0, le=1e6, description="The number of patterns divided by the number of neurons."
    )
    temperature: float = Field(0.0, ge=0, le=1e6, description="As in the `hopfield` model.")


class BitError(RandomPatternBound):
    """The chance that one step of the Hebb rule breaks a given bit of a stored pattern."""

    type: Literal["bit_error"] = "bit_error"
    neurons: int | None = Field(
        None, ge=2, le=10**7, description="The length of a pattern. By default that of `data`, or else 100."
    )
    patterns: int | None = Field(
        None, ge=1, le=10**7, description="How many are stored. By default the rows of `data`, or else 14."
    )

    usual_sizes: ClassVar[dict[str, int]] = {"neurons": 100, "patterns": 14}


class Gardner(RandomPatternBound):
    """The highest load of random patterns that any weights can hold."""

    type: Literal["gardner"] = "gardner"
    margin: float = Field(
        0.0,
        ge=0,
        le=1e6,
        description="The smallest field that a neuron must have in every pattern, divided by the "
        "length of its weight vector.",
    )


class Cover(RandomPatternBound):
    """The share of all labellings of a set of points that a plane through the origin can separate."""

    type: Literal["cover"] = "cover"
    points: int = Field(
        200, ge=1, le=10**9, description="The number of points, which are in general position."
    )
    dimensions: int = Field(
        100, ge=1, le=10**9, description="The dimension of the points. Add one to allow a bias."
    )


class Separability(BoundSpec):
    """Whether any weights can make these patterns fixed points, with a proof where none can."""

    type: Literal["separability"] = "separability"
    data: AnyData = Field(description="The patterns. They are binarised as for a Hopfield network.")
    bias: bool = Field(True, description="Allow each neuron a bias, as `max_margin` and `denoising` do.")

    def check(self, sizes: Sizes | None, model: ModelSpec | None) -> None:
        if sizes and sizes.rows * sizes.features > MOST_PROGRAM_VALUES:
            raise InvalidInput(
                f"Each neuron's linear program would have {sizes.rows * sizes.features:,} entries, and the "
                f"limit is {MOST_PROGRAM_VALUES:,}. Use fewer rows or smaller images.",
                field="data.rows",
            )

    def cost(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        assert sizes
        p, n = sizes.rows, sizes.features
        return 1e3 * p * n * min(p, n) + (n * (1e8 + 1e5 * p * n) if 2 * p > n else 0)

    def footprint(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        assert sizes
        return 32.0 * sizes.rows * sizes.features


class Basin(BoundSpec):
    """How many flipped bits a stored pattern is certain to survive, and how many it usually survives."""

    type: Literal["basin"] = "basin"
    model_types: ClassVar[tuple[str, ...]] = ("hopfield", "dense")
    model: Name = Field(description="The id or name of a saved memory.")
    certified: int | None = Field(
        None,
        ge=1,
        le=10**9,
        description="Prove a radius for only this many patterns. By default, all are proved.",
    )
    measured: int = Field(
        20, ge=1, le=10_000, description="Measure the radius of this many patterns by experiment."
    )
    trials: int = Field(
        20, ge=1, le=1000, description="How many random cues must all be recalled for a radius to count."
    )

    def check(self, sizes: Sizes | None, model: ModelSpec | None) -> None:
        if sizes and model and model.type == "hopfield" and sizes.features > MOST_CERTIFIED_NEURONS:
            message = f"This needs the whole matrix, and the limit is {MOST_CERTIFIED_NEURONS:,} neurons."
            raise InvalidInput(f"{message} Store smaller patterns.", field="model")

    def cost(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        assert sizes and model
        p, n = sizes.rows, sizes.features
        each = 200.0 * n * n if model.type == "hopfield" else p * (n + 1000.0)
        cues = min(p, self.measured) * self.trials * math.log2(n + 1)
        return min(p, self.certified or p) * each + cues * model.answer_cost(sizes)

    def footprint(self, sizes: Sizes | None, model: ModelSpec | None) -> float:
        assert sizes and model
        cues = min(sizes.rows, self.measured) * self.trials * model.cue_footprint(sizes)
        return cues + (16.0 * sizes.features**2 if model.type == "hopfield" else 0)
