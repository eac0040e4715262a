"""Rows on their way to a model, and the log of what was chosen about them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from attractor.records.dataset import Column, DatasetRecord, Shape
from attractor.specs.imports import Reading
from attractor_models.run import Array


@dataclass(kw_only=True)
class Examples:
    """Rows of numbers, with NaN for a gap. `x` may have any number of axes until `layout.flatten`."""

    name: str
    x: Array
    labels: Any = None
    shape: Shape | None = None
    pixels: tuple[int, ...] | None = None  # The axes of pictures that were asked for as plain rows.
    scale: tuple[float, float] | None = None
    dtype: str | None = None  # The user's number type, where `x` has another.
    unknown: Array | None = None  # Pixels that the user has marked.
    pictures: bool = False  # From picture files: upright, and from 0 for black to `white`.
    white: float = 255
    planar: bool = False  # The user's rows held one whole channel after another.
    # For pictures that came in another size: from a row to its levels, from 0 to 1, and its unknown pixels.
    originals: Callable[[int], tuple[Array, Array | None]] | None = None
    transposed: bool = False
    columns: list[Column] | None = None

    @property
    def known_values(self) -> Array:
        """With a gap wherever the user has marked a value as unknown."""
        return self.x if self.unknown is None else np.where(self.unknown, np.nan, self.x)

    def place(self, row: int) -> str:
        """Where a user will find a row."""
        return f"data row {row + 1:,}"


@dataclass(kw_only=True)
class Log:
    """What goes with rows through every step: the user's options, and each choice that was made.

    like: the set whose layout test rows and new rows must be brought to.
    warnings: notes about something that is probably wrong.
    """

    options: Reading = field(default_factory=Reading)
    like: DatasetRecord | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
