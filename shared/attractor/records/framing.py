"""How a model's training pictures are framed. Levels run from 0 for black to 1 for white."""

from pydantic import Field

from attractor.records.base import Record


class Usual(Record):
    """The values that one measure takes among the training pictures."""

    least: float
    typical: float
    most: float
    is_shared: bool = Field(description="The pictures agree on it, so it is framing and not content.")


class Drawings(Record):
    """Pictures of one thing on a plain background. Places and sizes are shares of the frame."""

    paper: list[float] = Field(min_length=1, max_length=3, description="The background, in each channel.")
    ground: Usual = Field(description="How far the cleanest quarter of the edge is from the background.")
    speckle: Usual = Field(description="The mean step between neighbouring pixels along the edge.")
    contrast: Usual = Field(description="How far the strongest ink is from the background.")
    size: Usual = Field(description="The ink's height or its width, whichever fills more of the frame.")
    stroke: Usual = Field(description="The mean width of a stroke, as a share of the ink's longer side.")
    centre: tuple[Usual, Usual] = Field(description="Down, and then across.")
    by_mass: bool = Field(description="The centre is the ink's centre of mass, and not that of its box.")
    reach: tuple[float, float, float, float] = Field(
        description="The top, bottom, left and right of all ink."
    )


class Framing(Record):
    has_blanks: bool = Field(description="Some training pictures are of one colour all over.")
    drawings: Drawings | None = Field(None, description="Photographs and textures have none.")
