from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from attractor.records.model import Association
from attractor.specs.base import JobSpec, Spec, field_error
from attractor.specs.damage import AnyDamage, Mask
from attractor.specs.data import AnyData, Data
from attractor.specs.memories import Hopfield
from attractor.specs.models import AnyMemory

ASSOCIATION = (
    "What a stored pattern recalls: `auto` itself, `pairs` its row of the data set's `targets`, and "
    "`sequence` the next row."
)
SUCCESS = (
    "When a cue succeeds: with `exact` recall, with at least this final overlap, or within a limit on `mse`, "
    "`sse` or `cosine`."
)


class Threshold(Spec):
    """One limit on an answer's error, in scaled units: a picture's values run from 0 to 1."""

    mse: float | None = Field(None, ge=0, description="The most mean squared error of a value.")
    sse: float | None = Field(None, ge=0, description="The most squared error, summed over the values.")
    cosine: float | None = Field(None, ge=-1, le=1, description="The least cosine of answer and pattern.")

    @model_validator(mode="after")
    def _is_one_limit(self) -> Self:
        if [self.mse, self.sse, self.cosine].count(None) != 2:
            raise ValueError("Give one of `mse`, `sse` and `cosine`")
        return self


Success = Literal["exact"] | Annotated[float, Field(gt=0, le=1)] | Threshold


class Recall(JobSpec):
    """Stores patterns, damages them and recalls them."""

    kind: Literal["recall"] = "recall"
    data: AnyData = Field(default_factory=lambda: Data(rows=10), description="The patterns to store.")
    model: AnyMemory = Field(
        default_factory=Hopfield, description="The memory. A rule's name, such as `hebb`, means `hopfield`."
    )
    damage: AnyDamage = Field(default_factory=Mask, description="How a pattern becomes a cue.")
    association: Association = Field("auto", description=ASSOCIATION)
    cues: Literal["stored", "test"] = Field(
        "stored", description="Make the cues from the stored patterns, or from unseen test rows."
    )
    cued: int | None = Field(
        None,
        ge=1,
        le=10**9,
        description="Make cues from only the first n of those rows. By default, from all.",
    )
    trials: int = Field(1, ge=1, le=10**6, description="Cues from each row, each damaged afresh.")
    clamp: bool = Field(
        True,
        description="Hold the values that `mask` or `erase` left known. Does nothing under other damage.",
    )
    success: Success = Field("exact", description=SUCCESS)
    start: int = Field(
        0,
        ge=0,
        le=10**9,
        description="For `sequence`: the element, from 0, whose cue the replay starts from.",
    )
    explain: bool = Field(True, description="When recall fails, measure why, and try remedies.")
    watch: int = Field(4, ge=0, le=32, description="Keep every step of the first n cues.")

    @model_validator(mode="after")
    def _fits_the_association(self) -> Self:
        if self.association != "auto" and self.cues == "test":
            raise field_error("cues", "Test rows have no targets. Use `stored`.")
        if self.start and self.association != "sequence":
            raise field_error("start", "Only a `sequence` is replayed. Leave this out.")
        return self
