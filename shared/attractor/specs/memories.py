"""Memories that store their patterns directly."""

from typing import Any, Literal, get_args

from pydantic import Field, model_validator

from attractor.specs.base import MemorySpec, Sizes

_UPDATE = "`sync` updates all neurons at once. `async` takes them in random order, and cannot cycle."
_STEPS = "The most updates of every neuron that a cue is given."
_USUAL_STEPS = 8
# The bytes at a rule's peak for each value of a pattern, and for each weight.
_RULE_BYTES = {
    "hebb": (14, 5),
    "clipped": (8, 10),
    "storkey": (8, 10),
    "projection": (16, 5),
    "max_margin": (32, 9),
    "denoising": (24, 25),
}


class Hopfield(MemorySpec):
    """Binary neurons, joined by one symmetric matrix with a zero diagonal."""

    type: Literal["hopfield"] = "hopfield"
    rule: Literal["hebb", "clipped", "storkey", "projection", "max_margin", "denoising"] = Field(
        "projection",
        description="How the weights are set. `hebb`, `clipped` (weights of +1 and -1) and `storkey` suit "
        "uncorrelated patterns. `projection` and `max_margin` also hold correlated ones. `denoising` trains "
        "on the job's kind of damage, and recalls the most.",
    )
    update: Literal["sync", "async"] = Field("sync", description=_UPDATE)
    temperature: float = Field(
        0.0,
        ge=0,
        le=1e6,
        description="Above 0, neurons follow Glauber's rule for all of `steps`. Hebb recall ends at 1.",
    )
    steps: int = Field(100, ge=1, le=10_000, description=_STEPS)
    epochs: int = Field(
        1000,
        ge=1,
        le=10**6,
        description="For `max_margin` and `denoising`: the most passes over the patterns.",
    )

    def training_cost(self, sizes: Sizes) -> float:
        p, n = sizes.rows, sizes.features
        match self.rule:
            case "hebb":
                return 2.0 * p * n * n if self.update == "async" or 2 * p >= n else p * n
            case "clipped":
                return (2.0 * p + 500) * n * n
            case "projection":
                return 8.0 * p * n * min(p, n) + 30.0 * min(p, n) ** 3
            case "storkey":
                return (6.0 * p + 300) * n * n + 2e5 * p
            case "max_margin":
                return self.epochs * (min((4.0 * p + 100) * n, 6.0 * p * p) * n + 300.0 * p * n + 5e6)
        return self.epochs * ((12.0 * max(p, 192) + 200) * n * n + 3e7)

    def answer_cost(self, sizes: Sizes) -> float:
        n = sizes.features
        inputs = min(2 * sizes.rows, n) if self.rule in ("hebb", "projection") else n
        if self.temperature:
            return self.steps * (n * (2.0 * n + 500) + 1e7 / sizes.rows)
        return min(self.steps, _USUAL_STEPS) * n * (2.0 * inputs + 50)

    def footprint(self, sizes: Sizes) -> float:
        p, n = sizes.rows, sizes.features
        gram = 24.0 * min(p, n) ** 2 if self.rule in ("projection", "max_margin") else 0
        pattern_bytes, weight_bytes = _RULE_BYTES[self.rule]
        return pattern_bytes * p * n + gram + self._has_matrix(sizes) * weight_bytes * n * n

    def saved_footprint(self, sizes: Sizes) -> float:
        return sizes.features * (8.0 * sizes.rows + 4.0 * self._has_matrix(sizes) * sizes.features)

    def _has_matrix(self, sizes: Sizes) -> bool:
        """Otherwise the weights are kept as the product of two thin matrices."""
        is_product = self.rule in ("hebb", "projection") and self.update == "sync"
        return not (is_product and 2 * sizes.rows < sizes.features)


def by_rule(given: Any) -> Any:
    """Lets a rule's name stand for the Hopfield network with that rule."""
    spelt = {"type": given} if isinstance(given, str) else given
    if isinstance(spelt, dict) and spelt.get("type") in get_args(Hopfield.model_fields["rule"].annotation):
        return {"rule": spelt["type"]} | spelt | {"type": "hopfield"}
    return given


class Dense(MemorySpec):
    """Binary neurons whose energy falls steeply with the overlap, so that far more patterns fit."""

    type: Literal["dense"] = "dense"
    energy: Literal["polynomial", "exponential"] = Field(
        "exponential", description="Each pattern adds -overlap^`degree`, or -exp(`beta` overlap)."
    )
    degree: int = Field(
        3, ge=2, le=500, description="For `polynomial`, which it implies. 2 is the Hebb rule."
    )
    beta: float = Field(4.0, ge=1e-6, le=100, description="For `exponential`. Lower values blend neighbours.")
    update: Literal["sync", "async"] = Field("sync", description=_UPDATE)
    steps: int = Field(100, ge=1, le=10_000, description=_STEPS)

    @model_validator(mode="before")
    @classmethod
    def _degree_implies_polynomial(cls, given: Any) -> Any:
        return {"energy": "polynomial"} | given if isinstance(given, dict) and "degree" in given else given

    def answer_cost(self, sizes: Sizes) -> float:
        per_term = (
            100 if self.update == "async" else 8 if self.energy == "polynomial" else 0.2 / min(self.beta, 1)
        )
        return min(self.steps, 3) * sizes.features * (min(per_term, 100.0) * sizes.rows + 200)

    def footprint(self, sizes: Sizes) -> float:
        return (32.0 if self.energy == "polynomial" else 2.0) * sizes.rows * sizes.features


class Softmax(MemorySpec):
    """Continuous patterns. A step replaces the state by a weighted mean of the patterns most like it."""

    type: Literal["softmax"] = "softmax"
    beta: float | None = Field(
        None,
        ge=1e-12,
        le=1e12,
        description="The sharpness of the weights. By default 100 over the mean variance of a value (over "
        "its root for `manhattan`), and (64 / N)^2 times that for patterns of N < 64 values. This recalls "
        "single patterns in any units.",
    )
    similarity: Literal["euclidean", "dot", "manhattan"] = Field(
        "euclidean",
        description="-|q - x|^2 / 2, q . x or -|q - x|_1, over the known values. `dot` is attention, and "
        "favours patterns with more ink.",
    )
    separation: Literal["softmax", "sparsemax", "max"] = Field(
        "softmax", description="How similarities, times `beta`, become weights."
    )
    steps: int = Field(10, ge=1, le=10_000, description="The most steps that a cue is given.")

    def answer_cost(self, sizes: Sizes) -> float:
        per_term = 40.0 if self.similarity == "manhattan" else 4.0
        return min(self.steps, 2) * sizes.rows * (per_term * sizes.features + 100)

    def footprint(self, sizes: Sizes) -> float:
        return sizes.rows * (8.0 * sizes.features + 1024)

    def cue_footprint(self, sizes: Sizes) -> float:
        return 20.0 * sizes.features


class Nearest(MemorySpec):
    """Answers with the stored pattern that is nearest on the known values: the memory to beat."""

    type: Literal["nearest"] = "nearest"

    def footprint(self, sizes: Sizes) -> float:
        return sizes.rows * (2.0 * sizes.features + 512)
