"""How a pattern becomes a cue."""

from typing import TYPE_CHECKING, Literal

from pydantic import Field

from attractor.errors import InvalidInput
from attractor.specs.base import Sizes, Spec, one_of

_FILL = (
    "Replace the hidden values with this one, and do not tell the memory which they are. The value is in "
    "scaled units. In a picture, 0 is the background and 1 is full ink. In a standardised column, 0 is the "
    "mean."
)


class DamageSpec(Spec):
    type: str

    def check(self, sizes: Sizes) -> None:
        """Raise InvalidInput, naming a field of this spec, if such data cannot be damaged so."""


class Mask(DamageSpec):
    """Hides one side of an image, or the first or last columns of a table."""

    type: Literal["mask"] = "mask"
    side: Literal["bottom", "top", "left", "right"] = Field(
        "bottom", description="The side to hide. In a table, `bottom` and `right` mean the last columns."
    )
    fraction: float = Field(
        0.5,
        ge=0,
        le=1,
        description="The share of each cue that is hidden, rounded to whole lines or columns.",
    )
    fill: float | None = Field(None, ge=-1e6, le=1e6, description=_FILL)


class Erase(DamageSpec):
    """Hides values at random places. A pixel is hidden in all its channels."""

    type: Literal["erase"] = "erase"
    fraction: float = Field(0.5, ge=0, le=1, description="The share of each cue that is hidden.")
    fill: float | None = Field(None, ge=-1e6, le=1e6, description=_FILL)


class Flip(DamageSpec):
    """Inverts values, or whole pixels, at random places. The memory is not told which."""

    type: Literal["flip"] = "flip"
    fraction: float = Field(0.1, ge=0, le=1, description="The share of each cue that is inverted.")


class Noise(DamageSpec):
    """Adds Gaussian noise. Binary patterns are then thresholded again."""

    type: Literal["noise"] = "noise"
    sigma: float = Field(
        0.3,
        ge=0,
        le=100,
        description="The standard deviation of the noise, as a share of the values' full range.",
    )
    clip: bool = Field(True, description="Clip the noisy images to their range.")


class Downscale(DamageSpec):
    """Replaces each square block of an image by its mean."""

    type: Literal["downscale"] = "downscale"
    factor: int = Field(2, ge=1, le=4096, description="The side of a block, in pixels.")

    def check(self, sizes: Sizes) -> None:
        if sizes.shape is None:
            raise InvalidInput("Only images can be downscaled. Use `noise` or `erase`.", field="type")
        if self.factor > (side := max(sizes.shape[:2])):
            message = f"The images are {sizes.shape[0]} by {sizes.shape[1]}. Use at most {side}."
            raise InvalidInput(message, field="factor")


class NoDamage(DamageSpec):
    """Leaves each pattern as it is."""

    type: Literal["none"] = "none"


if TYPE_CHECKING:
    AnyDamage = DamageSpec
else:
    AnyDamage = one_of(DamageSpec, "mask")
