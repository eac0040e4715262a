"""Memories that store their patterns directly."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import Any, ClassVar, Literal, Self, get_args

from pydantic import Field, model_validator

from attractor.specs.base import Change, MemorySpec, Sizes

_UPDATE = "`sync` updates all neurons at once. `async` takes them in random order, and cannot cycle."
_STEPS = "The step limit for a cue. One step updates every neuron once."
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
_ENOUGH_STEPS = 100  # The step limit that a remedy gives to cues that had not settled.
ASYNCHRONOUS = {"model.update": "async"}

Similarity = Literal["euclidean", "dot", "manhattan", "cosine"]
_SIMILARITY = (
    "How a cue q is compared with a pattern x, on the known values. `euclidean` is -|q - x|^2 / 2, `dot` "
    "is q . x, `manhattan` is -|q - x|_1, and `cosine` is q . x / |q| |x|. `dot` is what attention uses, "
    "and it favours patterns with more ink."
)
_SEPARATION_OF = {"alpha": "entmax", "k": "topk", "degree": "polynomial"}


def _asynchronous(update: str, causes: Collection[str]) -> Iterator[Change]:
    if "cycle" in causes and update == "sync":
        yield "asynchronous updates", ASYNCHRONOUS


def _more_steps(steps: int, causes: Collection[str]) -> Iterator[Change]:
    if "step_limit" in causes and steps < _ENOUGH_STEPS:
        yield f"up to {_ENOUGH_STEPS} steps", {"model.steps": _ENOUGH_STEPS}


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
        description="The thermal noise. Above 0, neurons flip at random by Glauber's rule, and every cue "
        "takes all of `steps`. With the Hebb rule, nothing is recalled above a temperature of 1.",
    )
    steps: int = Field(100, ge=1, le=10_000, description=_STEPS)
    epochs: int = Field(
        1000,
        ge=1,
        le=10**6,
        description="For `max_margin` and `denoising`: the most passes over the patterns.",
    )

    recall_settings: ClassVar[tuple[str, ...]] = ("update", "temperature", "steps")

    def gpu_helps(self) -> bool:
        return True

    def short_name(self) -> str:
        return self.rule

    def usual_steps(self) -> int:
        """At a temperature, a cue takes every step that it is allowed."""
        return self.steps if self.temperature else super().usual_steps()

    def stores_directly(self) -> bool:
        return self.rule != "denoising"

    def ignores_copies(self) -> bool:
        return self.rule == "projection"

    def must_retrain(self, *, forgets: bool) -> bool:
        return self.rule not in ("hebb", "projection") and (forgets or self.rule != "storkey")

    def for_pairs(self) -> MemorySpec:
        """The textbook's one step: sign(Y'X q) for the Hebb rule, and least squares for projection."""
        if self.temperature or self.update == "async":
            return self
        if self.rule == "projection":
            return Linear()
        return self.model_copy(update={"steps": 1}) if self.rule in ("hebb", "clipped") else self

    def cooled(self) -> Self:
        return self.model_copy(update={"temperature": 0.0})

    def other_settings(self, causes: Collection[str]) -> Iterator[Change]:
        yield from _asynchronous(self.update, causes)
        if set(causes) != {"ambiguous"}:
            if self.temperature:
                yield "zero temperature", {"model.temperature": 0.0}
            yield from _more_steps(self.steps, causes)
            if self.rule not in ("projection", "max_margin", "denoising"):
                yield "the projection rule", self._with_rule("projection")

    def stronger_memories(self, causes: Collection[str], binarize: str | None) -> Iterator[Change]:
        yield from islice(super().stronger_memories(causes, binarize), 1)
        if self.rule != "denoising" and "separability" not in causes:
            yield "the denoising rule", self._with_rule("denoising")

    def _with_rule(self, rule: str) -> dict[str, Any]:
        """A plug-in's rule takes its own fields with it."""
        if type(self) is Hopfield:
            return {"model.rule": rule}
        return {
            "model": {"type": "hopfield", "rule": rule} | self.model_dump(include={*self.recall_settings})
        }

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
            case "denoising":
                return self.epochs * ((12.0 * max(p, 192) + 200) * n * n + 3e7)
        return (20.0 * p + 500) * n * n  # A guess, for a plug-in's rule.

    def answer_cost(self, sizes: Sizes) -> float:
        n = sizes.features
        inputs = min(2 * sizes.rows, n) if self.rule in ("hebb", "projection") else n
        if self.temperature:
            return self.steps * (n * (2.0 * n + 500) + 1e7 / sizes.rows)
        return min(self.steps, _USUAL_STEPS) * n * (2.0 * inputs + 50)

    def footprint(self, sizes: Sizes) -> float:
        p, n = sizes.rows, sizes.features
        gram = 24.0 * min(p, n) ** 2 if self.rule in ("projection", "max_margin") else 0
        pattern_bytes, weight_bytes = _RULE_BYTES.get(self.rule, _RULE_BYTES["denoising"])
        return pattern_bytes * p * n + gram + self._has_matrix(sizes) * weight_bytes * n * n

    def saved_footprint(self, sizes: Sizes) -> float:
        return sizes.features * (8.0 * sizes.rows + 4.0 * self._has_matrix(sizes) * sizes.features)

    def _has_matrix(self, sizes: Sizes) -> bool:
        """Otherwise the weights are kept as the product of two thin matrices."""
        is_product = self.rule in ("hebb", "projection") and self.update == "sync"
        return not (is_product and 2 * sizes.rows < sizes.features)


class Dense(MemorySpec):
    """Binary neurons whose energy falls steeply with the overlap, so that far more patterns fit."""

    type: Literal["dense"] = "dense"
    energy: Literal["polynomial", "exponential"] = Field(
        "exponential",
        description="What each stored pattern adds to the energy: -overlap^`degree` for `polynomial`, "
        "and -exp(`beta` overlap) for `exponential`.",
    )
    degree: int = Field(
        3,
        ge=2,
        le=500,
        description="The power in the `polynomial` energy. Giving it selects that energy. A degree of "
        "2 is the Hebb rule.",
    )
    beta: float = Field(
        4.0,
        ge=1e-6,
        le=100,
        description="The sharpness of the `exponential` energy. Lower values blend similar patterns.",
    )
    update: Literal["sync", "async"] = Field("sync", description=_UPDATE)
    steps: int = Field(100, ge=1, le=10_000, description=_STEPS)

    recall_settings: ClassVar[tuple[str, ...]] = ("update", "steps")

    @model_validator(mode="before")
    @classmethod
    def _degree_implies_polynomial(cls, given: Any) -> Any:
        return {"energy": "polynomial"} | given if isinstance(given, dict) and "degree" in given else given

    def gpu_helps(self) -> bool:
        """Asynchronous updates need one kernel launch for each neuron, which a GPU does slowly."""
        return self.update == "sync"

    def short_name(self) -> str:
        return self.type if type(self) is Dense else self.energy

    def must_retrain(self, *, forgets: bool) -> bool:
        return False

    def for_pairs(self) -> MemorySpec:
        return self.model_copy(update={"steps": 1}) if self.update == "sync" else self

    def stores_directly(self) -> bool:
        return True

    def other_settings(self, causes: Collection[str]) -> Iterator[Change]:
        yield from _asynchronous(self.update, causes)
        yield from _more_steps(self.steps, causes)

    def stronger_memories(self, causes: Collection[str], binarize: str | None) -> Iterator[Change]:
        if self != Dense():
            yield from islice(super().stronger_memories(causes, binarize), 1)
        else:  # Even its energy can lose a pattern that lies within a flip or two of several others.
            yield "the nearest stored pattern", {"model": {"type": "nearest"}, "data.binarize": binarize}

    def answer_cost(self, sizes: Sizes) -> float:
        per_term = (
            100 if self.update == "async" else 0.2 / min(self.beta, 1) if self.energy == "exponential" else 8
        )
        return min(self.steps, 3) * sizes.features * (min(per_term, 100.0) * sizes.rows + 200)

    def footprint(self, sizes: Sizes) -> float:
        return (2.0 if self.energy == "exponential" else 32.0) * sizes.rows * sizes.features


class Softmax(MemorySpec):
    """Continuous patterns. A step replaces the state by a weighted mean of the patterns most like it."""

    type: Literal["softmax"] = "softmax"
    beta: float | None = Field(
        None,
        ge=1e-12,
        le=1e12,
        description="The inverse temperature. Higher values give the best match more of the weight. The "
        "default recalls single patterns in any units: it is 100 divided by the mean variance of a value "
        "(by its square root for `manhattan`), times (64 / N)^2 if a pattern has N < 64 values. Under "
        "`euclidean`, it is raised further where a pattern would still blend with its nearest neighbour.",
    )
    similarity: Similarity = Field("euclidean", description=_SIMILARITY)
    separation: Literal["softmax", "sparsemax", "entmax", "topk", "polynomial", "max"] = Field(
        "softmax",
        description="How similarities, times `beta`, become weights. `topk` is a softmax over the `k` best. "
        "`polynomial` takes no `beta`: it raises a positive similarity, or 1 / distance, to `degree`.",
    )
    alpha: float = Field(
        1.5,
        ge=1.01,
        le=2,
        description="The exponent of `entmax`. Giving it selects that separation. Near 1 it acts as "
        "softmax, and at 2 it is sparsemax.",
    )
    k: int = Field(
        5, ge=1, le=1000, description="How many patterns `topk` keeps. Giving it selects that separation."
    )
    degree: float = Field(
        10.0, gt=0, le=10_000, description="The power of `polynomial`. Giving it selects that separation."
    )
    steps: int = Field(10, ge=1, le=10_000, description="The step limit for a cue.")

    recall_settings: ClassVar[tuple[str, ...]] = ("steps",)

    @model_validator(mode="before")
    @classmethod
    def _field_implies_separation(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("similarity", "dot") not in get_args(Similarity):
            return given  # The field may be an argument of a plug-in's similarity.
        implied = [name for field, name in _SEPARATION_OF.items() if field in given]
        return {"separation": implied[0]} | given if len(implied) == 1 else given

    def must_retrain(self, *, forgets: bool) -> bool:
        return False

    def needs_directions(self) -> bool:
        return self.similarity == "cosine"

    def gpu_helps(self) -> bool:
        return True

    def stores_directly(self) -> bool:
        return True

    def other_settings(self, causes: Collection[str]) -> Iterator[Change]:
        return _more_steps(self.steps, causes)

    def stronger_memories(self, causes: Collection[str], binarize: str | None) -> Iterator[Change]:
        return iter(()) if self == Softmax() else super().stronger_memories(causes, binarize)

    def answer_cost(self, sizes: Sizes) -> float:
        per_term = 40.0 if self.similarity == "manhattan" else 4.0
        return min(self.steps, 2) * sizes.rows * (per_term * sizes.features + 100)

    def footprint(self, sizes: Sizes) -> float:
        return sizes.rows * (8.0 * sizes.features + 1024)

    def cue_footprint(self, sizes: Sizes) -> float:
        return 20.0 * sizes.features


class Linear(MemorySpec):
    """One real-valued matrix: the projection rule for grey and colour patterns.

    It completes a cue by least squares, which is exact while there are fewer patterns than known values.
    """

    type: Literal["linear"] = "linear"
    ridge: float = Field(
        0.0,
        ge=0,
        le=1e12,
        description="A penalty on the squared coefficients with which the patterns are blended. Above 0, "
        "recall is no longer exact, but noisy or unseen cues get steadier answers.",
    )

    def answers_linearly(self) -> bool:
        return True

    def gpu_helps(self) -> bool:
        return True

    def stores_directly(self) -> bool:
        return True

    def must_retrain(self, *, forgets: bool) -> bool:
        return False

    def training_cost(self, sizes: Sizes) -> float:
        """This includes the factorisation that one mask needs."""
        side = min(sizes.rows, sizes.features)
        return 4.0 * sizes.rows * sizes.features * side + side**3

    def answer_cost(self, sizes: Sizes) -> float:
        return 12.0 * min(sizes.rows, sizes.features) * sizes.features

    def footprint(self, sizes: Sizes) -> float:
        side = min(sizes.rows, sizes.features)
        return 16.0 * side * (sizes.features + side)

    def saved_footprint(self, sizes: Sizes) -> float:
        return self.footprint(sizes) + 4.0 * sizes.rows * sizes.features

    def cue_footprint(self, sizes: Sizes) -> float:
        return 20.0 * sizes.features


class Nearest(MemorySpec):
    """Answers with the stored pattern that is nearest on the known values. It is the baseline memory."""

    type: Literal["nearest"] = "nearest"
    similarity: Similarity = Field("euclidean", description=_SIMILARITY)

    def must_retrain(self, *, forgets: bool) -> bool:
        return False

    def needs_directions(self) -> bool:
        return self.similarity == "cosine"

    def gpu_helps(self) -> bool:
        return True

    def stores_directly(self) -> bool:
        return True

    def ignores_copies(self) -> bool:
        return True

    def stronger_memories(self, causes: Collection[str], binarize: str | None) -> Iterator[Change]:
        return iter(())

    def footprint(self, sizes: Sizes) -> float:
        return sizes.rows * (2.0 * sizes.features + 512)
