"""Figures as data. Experiments describe them, and the API draws them on request."""

from typing import Annotated, Literal

from pydantic import Field

from attractor.records.base import Record


class Strip(Record):
    """A row of pictures, of `height * width * channels` bytes each: 0 for background and 255 for full ink."""

    label: str = ""
    pixels: bytes
    unknown: bytes | None = Field(None, description="As `pixels`, and not zero where a value is unknown.")
    captions: list[str] = []


class Images(Record):
    type: Literal["images"] = "images"
    title: str
    height: int
    width: int
    channels: Literal[1, 3] = 1
    strips: list[Strip]
    signed: bool = Field(False, description="The pictures are weights, with zero at 128.")
    dark_ink: bool = Field(False, description="The data is dark on light, and is drawn so.")
    stacked: bool = Field(False, description="The strips show the same things, so a column belongs together.")


class Series(Record):
    label: str
    x: list[float]
    y: list[float]
    low: list[float] | None = None
    high: list[float] | None = None
    style: Literal["line", "points", "dashed"] = Field("line", description="Theory is dashed.")
    group: str | None = Field(None, description="Series of one group share a colour.")


class Mark(Record):
    """A labelled rule across the plot, such as a baseline or a critical load."""

    axis: Literal["x", "y"]
    value: float
    label: str
    group: str | None = None


class Lines(Record):
    type: Literal["lines"] = "lines"
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    marks: list[Mark] = []
    log_x: bool = False
    log_y: bool = False


class HeatMap(Record):
    type: Literal["heat_map"] = "heat_map"
    title: str
    x_label: str
    y_label: str
    value_label: str
    values: list[list[float | None]]
    columns: list[str] = []
    rows: list[str] = []
    signed: bool = False


class Bars(Record):
    type: Literal["bars"] = "bars"
    title: str
    value_label: str
    labels: list[str]
    values: list[float]
    low: list[float] | None = None
    high: list[float] | None = None


class Logo(Record):
    label: str
    sites: list[int] = Field(description="Those that are shown, counted from 1.")
    heights: list[list[float]] = Field(description="For each of these sites, a weight for each letter.")


class Logos(Record):
    """Sequence logos, one above the other. A negative weight hangs below the line."""

    type: Literal["logos"] = "logos"
    title: str
    letters: list[str]
    logos: list[Logo]


class Boundary(Record):
    """A classifier's answers over a plane, and its training rows. The grids are indexed [y][x]."""

    type: Literal["boundary"] = "boundary"
    title: str
    x_label: str
    y_label: str
    classes: list[str]
    grid_x: list[float]
    grid_y: list[float]
    regions: list[list[int]] = Field(
        description="The answer at each point of the grid. It indexes `classes`."
    )
    scores: list[list[float]] | None = Field(None, description="For two classes: the score at each point.")
    threshold: float = Field(0, description="The score on the boundary.")
    margins: list[float] = Field([], description="The scores on an SVM's margins.")
    x: list[float]
    y: list[float]
    labels: list[int]
    support: list[int] = Field([], description="Which of the rows are support vectors.")


Figure = Annotated[Images | Lines | HeatMap | Bars | Boundary | Logos, Field(discriminator="type")]
