from typing import Literal

from pydantic import Field

from attractor.specs.base import JobSpec
from attractor.specs.damage import AnyDamage, Mask
from attractor.specs.data import AnyData, Data
from attractor.specs.memories import Hopfield
from attractor.specs.models import AnyMemory


class Recall(JobSpec):
    """Stores patterns, damages them and recalls them."""

    kind: Literal["recall"] = "recall"
    data: AnyData = Field(default_factory=lambda: Data(rows=10), description="The patterns to store.")
    model: AnyMemory = Field(
        default_factory=Hopfield, description="The memory. A rule's name, such as `hebb`, means `hopfield`."
    )
    damage: AnyDamage = Field(default_factory=Mask, description="How a pattern becomes a cue.")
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
    explain: bool = Field(True, description="When recall fails, measure why, and try remedies.")
    watch: int = Field(4, ge=0, le=32, description="Keep every step of the first n cues.")
