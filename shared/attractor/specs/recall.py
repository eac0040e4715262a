from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from attractor.records.model import Association
from attractor.specs.base import JobSpec, Spec, field_error
from attractor.specs.damage import AnyDamage, Mask
from attractor.specs.data import AnyData, Data
from attractor.specs.memories import Hopfield
from attractor.specs.models import AnyMemory

ASSOCIATION = (
    "What a cue should recall. With `auto` it is the cue's own pattern, with `pairs` it is that pattern's "
    "row in the data set's `targets`, and with `sequence` it is the next row."
)
SUCCESS = (
    "What counts as a successful recall: `exact`, a number for the lowest final overlap, or a limit on "
    "`mse`, `sse` or `cosine`."
)


class Threshold(Spec):
    """One limit on an answer's error, in scaled units: a picture's values run from 0 to 1."""

    mse: float | None = Field(
        None, ge=0, description="The largest mean squared error that counts as a success."
    )
    sse: float | None = Field(
        None, ge=0, description="The largest summed squared error that counts as a success."
    )
    cosine: float | None = Field(
        None,
        ge=-1,
        le=1,
        description="The smallest cosine between answer and pattern that counts as a success.",
    )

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
        description="Make cues from only this many of those rows. By default, every row gives a cue.",
    )
    trials: int = Field(
        1, ge=1, le=10**6, description="How many cues to make from each row. Each is damaged independently."
    )
    clamp: bool = Field(
        True,
        description="Keep the values that `mask` or `erase` did not hide fixed during recall. It has no "
        "effect with other damage.",
    )
    success: Success = Field("exact", description=SUCCESS)
    start: int = Field(
        0,
        ge=0,
        le=10**9,
        description="For `sequence`: the position, counted from 0, at which the replay starts.",
    )
    explain: bool = Field(True, description="When recall fails, measure why, and try remedies.")
    watch: int = Field(
        4, ge=0, le=32, description="Record every step of this many cues, counted from the first."
    )

    @model_validator(mode="after")
    def _fits_the_association(self) -> Self:
        if self.association != "auto" and self.cues == "test":
            raise field_error("cues", "Test rows have no targets. Use `stored`.")
        if self.start and self.association != "sequence":
            raise field_error("start", "Only a `sequence` is replayed. Leave this out.")
        return self
