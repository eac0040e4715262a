from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from attractor.records.model import Association
from attractor.specs.base import JobSpec, MemorySpec, field_error
from attractor.specs.damage import AnyDamage, DamageSpec, Flip
from attractor.specs.data import AnyData
from attractor.specs.memories import Hopfield
from attractor.specs.models import AnyMemory
from attractor.specs.recall import ASSOCIATION, SUCCESS, Success

_COUNTS = (2, 5, 10, 20, 50, 100, 200, 500, 1000)  # The default numbers of a data set's rows to store.


def _listed(given: Any) -> Any:
    return given if isinstance(given, list | tuple) else [given]


def _flips(given: Any) -> Any:
    """Damage without a `type` is `flip` here, where a recall job's would be `mask`."""
    return {"type": "flip"} | given if isinstance(given, dict) else given


def _classics() -> list[MemorySpec]:
    return [Hopfield(rule="hebb"), Hopfield(rule="storkey"), Hopfield(rule="projection")]


class Capacity(JobSpec):
    """Measures how recall falls as more patterns are stored, on random patterns or on a data set."""

    kind: Literal["capacity"] = "capacity"
    models: Annotated[list[AnyMemory], BeforeValidator(_listed)] = Field(
        default_factory=_classics,
        min_length=1,
        max_length=12,
        description="The memories to compare, or the names of Hopfield rules. All of them get the same "
        "patterns and cues. With `data`, the default is `hopfield`, `linear` and `softmax`.",
    )
    data: AnyData | None = Field(
        None,
        description="A data set from which each trial draws its patterns. Without it, the patterns are "
        "random.",
    )
    counts: Annotated[list[Annotated[int, Field(ge=1, le=10**9)]], BeforeValidator(_listed)] | None = Field(
        None,
        min_length=1,
        max_length=200,
        description="The numbers of patterns to store, in place of `loads`. With `data`, the default is "
        "2, 5, 10 and so on up to 1,000, or only 100 with `levels`.",
    )
    neurons: Annotated[list[Annotated[int, Field(ge=2, le=10**6)]], BeforeValidator(_listed)] = Field(
        [200], min_length=1, max_length=12, description="The numbers of neurons to try, for random patterns."
    )
    loads: Annotated[list[Annotated[float, Field(gt=0, le=10**6)]], BeforeValidator(_listed)] = Field(
        [0.02, 0.05, 0.08, 0.11, 0.14, 0.17, 0.2, 0.25, 0.3, 0.35, 0.4, 0.5, 0.6, 0.7],
        min_length=1,
        max_length=200,
        description="The loads to try. A load is the number of patterns divided by the number of neurons, "
        "and is rounded to give a whole number of patterns.",
    )
    damage: Annotated[AnyDamage, BeforeValidator(_flips)] = Field(
        default_factory=Flip, description="How a pattern becomes a cue."
    )
    levels: Annotated[list[float], BeforeValidator(_listed)] | None = Field(
        None,
        min_length=1,
        max_length=200,
        description="Strengths of damage to try, as values of its `fraction`, `sigma` or `factor`. The "
        "figure then shows success against damage, with one curve for each number of patterns.",
    )
    association: Association = Field("auto", description=ASSOCIATION)
    trials: int = Field(
        10, ge=1, le=10_000, description="How many independent networks to build at each size and load."
    )
    cued: int = Field(
        50, ge=1, le=10**6, description="How many of each network's patterns are tested with a cue, at most."
    )
    success: Success = Field(0.95, description=SUCCESS)
    clamp: bool = Field(
        True, description="Keep the values that `mask` or `erase` did not hide fixed during recall."
    )

    @model_validator(mode="before")
    @classmethod
    def _memories_for_real_data(cls, given: Any) -> Any:
        has_data = isinstance(given, dict) and given.get("data")
        return {"models": ["hopfield", "linear", "softmax"]} | given if has_data else given

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.data and self.neurons != Capacity.model_fields["neurons"].default:
            raise field_error("neurons", "A data set has its own size. Leave this out.")
        if self.counts and self._has_own_loads:
            raise field_error("loads", "Give `counts` or `loads`, and not both.")
        if self.levels and not self.strength:
            raise field_error("levels", "This damage has no levels. Choose another `damage`.")
        try:
            self.damages()
        except ValidationError as error:
            raise field_error(
                "levels", f"Each level is a value of `{self.strength}`. {error.errors()[0]['msg']}."
            ) from None
        return self

    @property
    def _has_own_loads(self) -> bool:
        return bool(self.loads != Capacity.model_fields["loads"].default)

    @property
    def strength(self) -> str | None:
        """The field of the damage that `levels` sets."""
        return next((name for name in ("fraction", "sigma", "factor") if hasattr(self.damage, name)), None)

    def damages(self) -> list[DamageSpec]:
        """One for each level, rising."""
        given, levels = self.damage.model_dump(), sorted(set(self.levels or ()))
        return [self.damage.model_validate(given | {self.strength: each}) for each in levels] or [self.damage]

    def stored(self, neurons: int, rows: int | None = None) -> list[int]:
        """The numbers of patterns that are stored in networks of this size, from a set of so many rows."""
        if self.counts:
            return sorted(set(self.counts))
        if rows and not self._has_own_loads:
            return sorted({min(count, rows) for count in ((100,) if self.levels else _COUNTS)})
        loads = self.loads if self._has_own_loads or not self.levels else [0.1]
        return sorted({max(1 + (self.association == "sequence"), round(load * neurons)) for load in loads})
