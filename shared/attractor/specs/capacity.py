from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from attractor.specs.base import JobSpec, MemorySpec
from attractor.specs.damage import AnyDamage, Flip
from attractor.specs.memories import Hopfield
from attractor.specs.models import AnyMemory


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _flips(given: Any) -> Any:
    """Damage of no stated type is of the default's type, which here is not a mask."""
    return {"type": "flip"} | given if isinstance(given, dict) else given


def _classics() -> list[MemorySpec]:
    return [Hopfield(rule="hebb"), Hopfield(rule="storkey"), Hopfield(rule="projection")]


class Capacity(JobSpec):
    """Measures recall against load on random patterns, beside theory."""

    kind: Literal["capacity"] = "capacity"
    models: Annotated[list[AnyMemory], BeforeValidator(_listed)] = Field(
        default_factory=_classics,
        min_length=1,
        max_length=12,
        description="The memories, or names of Hopfield rules. All get the same patterns and cues.",
    )
    neurons: Annotated[list[Annotated[int, Field(ge=2, le=10**6)]], BeforeValidator(_listed)] = Field(
        [200], min_length=1, max_length=12, description="The sizes of network."
    )
    loads: Annotated[list[Annotated[float, Field(gt=0, le=10**6)]], BeforeValidator(_listed)] = Field(
        [0.02, 0.05, 0.08, 0.11, 0.14, 0.17, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7],
        min_length=1,
        max_length=200,
        description="Patterns for each neuron. Each is rounded to a whole number of patterns, at least one.",
    )
    damage: Annotated[AnyDamage, BeforeValidator(_flips)] = Field(
        default_factory=Flip, description="How a pattern becomes a cue."
    )
    trials: int = Field(10, ge=1, le=10_000, description="Independent networks at each size and load.")
    cued: int = Field(50, ge=1, le=10**6, description="The most patterns that are cued in each network.")
    success: Literal["exact"] | Annotated[float, Field(gt=0, le=1)] = Field(
        0.95, description="A cue succeeds if it ends with at least this overlap, or with `exact` recall."
    )
    clamp: bool = Field(True, description="Hold the values that `mask` or `erase` left known.")

    def counts(self, neurons: int) -> list[int]:
        """The numbers of patterns that are stored in networks of this size."""
        return sorted({max(1, round(load * neurons)) for load in self.loads})
