import hashlib
import math
from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from attractor.records.base import ADMIN, FORMAT, Label, Owned, Record, stored_name
from attractor.records.framing import Framing

UNIDENTIFIED = "unidentified"
MOST_PIXELS = 150_000_000  # The limit for one picture in a file.
Shape = tuple[int, ...]  # Of a picture: height and width, and then 3 if it is in colour.


def entry_of(set_id: str, name: str, account: str = ADMIN) -> str:
    if not set_id.startswith("data_"):  # A built-in set.
        return set_id
    digest = hashlib.sha1(stored_name(name, account).encode(), usedforsecurity=False).hexdigest()
    return f"{set_id}.{digest[: 8 if account == ADMIN else 20]}"  # Too long for one user to match another's.


class Column(Record):
    name: str
    categories: list[str] | None = Field(None, description="For text: the stored values index this list.")


class Places(Record):
    """Where the rows stand in the user's file. It is not part of the set's content, or of its id."""

    file: str
    unit: Literal["line", "position"] = Field(description="Lines count from 1, and positions from 0.")
    jumps: bytes = Field(description="The rows that do not follow the one before, compressed.")


class DatasetRecord(Owned):
    format: int = FORMAT
    id: str = Field(description="A hash of the content.")
    name: str
    rows: int = Field(description="Training rows.")
    test_rows: int = 0
    features: int = Field(description="Pixels, or kept columns.")
    shape: Annotated[Shape, Field(min_length=2, max_length=3)] | None = Field(
        None, description="Where rows are images: height and width, and then 3 if they are in colour."
    )
    pixels: tuple[int, ...] | None = Field(
        None, description="The axes of each picture, where `shape: none` made pictures into plain rows."
    )
    columns: list[Column] | None = None
    label: str | None = Field(None, description="The name of the label column.")
    classes: list[Label] = Field([], description="Stored labels index this list.")
    counts: list[int] = Field([], description="Training rows of each class.")
    scale: tuple[float, float] | None = Field(
        None, description="Background and full ink, for images and for data of two values."
    )
    dtype: str = Field(description="The user's own number type, in which patterns are answered.")
    source: str | None = Field(None, description="The format that it was read from.")
    header: bool = Field(False, description="The columns have names of their own, not just positions.")
    left_out: dict[str, int] = Field({}, description="The label and unused columns, with their positions.")
    identifier: str | None = Field(None, description="The left-out column that tells rows apart.")
    groups: str | None = Field(None, description="The column whose rows stay together in splits and folds.")
    time: str | None = Field(None, description="The column whose later rows are held out.")
    weights: str | None = Field(
        None, description="The column of the rows' weights.", exclude_if=lambda weights: not weights
    )
    targets: "DatasetRecord | None" = Field(
        None, description="What the training rows recall, as pairs.", exclude_if=lambda targets: not targets
    )
    places: Places | None = None
    test_places: Places | None = None
    missing: list[str] | None = Field(None, description="What marks a gap, where the user has said.")
    index_base: int | None = Field(None, description="LIBSVM text: the index of the first feature.")
    transposed: bool = Field(False, description="The file held its images column by column.")
    planar: bool = Field(False, description="The file held one whole channel after another.")
    white: float | None = Field(None, description="The level of white in picture files, where it is not 255.")
    border: float = Field(0, description="Ink at the images' edges, from 0 to 1. It shows their polarity.")
    framing: Framing | None = Field(None, description="In a model's record: how its pictures were framed.")
    skipped: list[str] = Field([], description="The first files that were skipped.")
    warnings: list[str] = Field([], description="What is probably wrong with the data.")
    notes: list[str] = Field([], description="The warnings, and then the choices that the reader made.")
    job: str | None = Field(None, description="The import job. Built-in sets have none.")
    created: datetime | None = None

    @property
    def has_pixels(self) -> bool:
        return bool(self.shape or self.pixels)

    @property
    def channels(self) -> int:
        return math.prod((self.shape or ())[2:])

    @property
    def picture_size(self) -> str:
        """Such as `28x28`, or `32x32 colour`."""
        assert self.shape
        return f"{self.shape[0]}x{self.shape[1]}" + " colour" * (self.channels > 1)

    @property
    def width(self) -> int:
        """The most inputs that a model gets, with one for each category."""
        if not self.columns:
            return self.features
        return sum(len(column.categories or [None]) for column in self.columns)

    @property
    def is_unidentified(self) -> bool:
        """Its record was lost, and this one was made up from its file."""
        return self.source == UNIDENTIFIED

    @property
    def entry(self) -> str:
        """The identifier of this entry. Equal data under another name has the same id but another entry."""
        return entry_of(self.id, self.name, self.account)

    @property
    def key(self) -> str:
        """Each entry has its own file, which carries its record. In format 1, equal data had one file."""
        if self.format > 1 and self.job:
            return f"datasets/{self.id}.{self.job}.safetensors"
        return f"datasets/{self.id}.safetensors"
