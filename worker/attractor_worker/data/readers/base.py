"""What each format's `read` takes and gives."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from attractor.display.words import counted, some
from attractor.errors import InvalidInput
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.run import Run
from attractor_worker.data.arrays import Array

CHUNK = 2**20


@dataclass(frozen=True)
class File:
    """`name` is the user's text: it is shown, and never used as a path."""

    name: str
    path: Path

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    def head(self, count: int) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(count)

    def tail(self, count: int) -> bytes:
        return b"".join(self.chunks(max(0, self.size - count)))

    def chunks(self, start: int = 0, size: int | None = None) -> Iterator[bytes]:
        left = self.size - start if size is None else size
        with self.path.open("rb", buffering=0) as stream:
            stream.seek(start)
            while left and (chunk := stream.read(min(left, CHUNK))):
                left -= len(chunk)
                yield chunk


@dataclass(frozen=True)
class Variable:
    """An array that was taken out of a file. `column_major` says how a picture lies in one of its rows."""

    name: str
    array: Array
    column_major: bool = False


class Member(NamedTuple):
    name: str
    chunks: Callable[[], Iterator[bytes]]


@dataclass(frozen=True)
class Folder:
    """An uploaded folder, or an archive."""

    name: str
    members: list[Member]

    @classmethod
    def of(cls, file: File) -> "Folder":
        return cls(file.name, [Member(file.name, file.chunks)])


@dataclass(kw_only=True)
class Sheet:
    """A table's cells. A text column may yet turn out to hold numbers.

    Without a header, the columns are named by position from 0.
    """

    name: str
    frame: pl.DataFrame
    header: bool
    label: str | None = None  # The column that the format itself marks as the label.
    weights: str | None = None  # And the one that it marks as the rows' weights.
    nominal: Sequence[str] = ()  # Those that it declares to be categories.
    decimal: str | None = None  # The mark that is likely where the numbers themselves leave it open.
    typed: bool = False  # A program made the table, so every row is data, even a blank one.
    lines: Array | None = None  # The line on which each row starts in a text file or a sheet, from 1.
    nameless: Sequence[str] = ()  # The columns whose cell in the header is empty.
    index: Sequence[str] = ()  # The columns that were a data frame's index, which is not among its features.
    has_na_numbers: bool = False  # Its reader has already turned an `NA` among numbers into a gap.


@dataclass(kw_only=True)
class Block(Examples):
    """Rows of numbers, with what a file says about them."""

    labels: pl.Series | None = None
    names: list[str] | None = None  # The name of each row's file.
    lines: Array | None = None  # The line on which each row starts, from 1.
    positions: Array | None = None  # The rows' positions in a source without lines, if some were left out.
    ids: pl.Series | None = None  # The left-out column that tells rows apart.
    groups: pl.Series | None = None
    times: pl.Series | None = None
    weights: pl.Series | None = None
    index_base: int | None = None
    column_major: bool = False  # If its rows turn out to be pictures, they list them column by column.
    header: bool = False
    label: str | None = None
    left_out: dict[str, int] = field(default_factory=dict)

    @property
    def has_categories(self) -> bool:
        return any(column.categories for column in self.columns or ())

    def keep(self, rows: Array) -> None:
        """Leaves out all the other rows."""
        self.x, self.names = self.x[rows], self.names and [self.names[row] for row in rows]
        self.labels, self.ids, self.groups, self.times, self.weights = (
            None if column is None else column.gather(rows)
            for column in (self.labels, self.ids, self.groups, self.times, self.weights)
        )
        if self.lines is not None:
            self.lines = self.lines[rows]
        elif not self.pictures:
            self.positions = rows

    def place(self, row: int) -> str:
        return f"the file {self.names[row]!r}" if self.names else place(row, self.lines)


@dataclass(kw_only=True)
class Reader(Log):
    """What goes with a user's files through every step: the user's options, and a log of each choice.

    of_labels: the file in hand lists labels, not rows.
    of_test_rows: it holds a new set's test rows, which may add categories to those of `like`.
    source: the format that the first rows turned out to have.
    skipped: each file's name, and why.
    """

    scratch: Path = Path()
    run: Run = field(default_factory=Run)
    of_labels: bool = False
    of_test_rows: bool = False
    source: str | None = None
    skipped: list[tuple[str, str]] = field(default_factory=list)

    def choices(self) -> list[str]:
        """The notes, and one about the skipped files."""
        names = [name for name, _ in self.skipped]
        skipped = [f"Skipped {counted(len(names), 'file')}: {some(names)}."] if names else []
        return self.notes + skipped

    def new_file(self, name: str) -> File:
        return File(name, self.scratch / secrets.token_hex(8))


def place(row: int, lines: Array | None) -> str:
    """Where a user will find a row."""
    return f"data row {row + 1:,}" if lines is None else f"line {lines[row]:,}"


def failed_download(name: str, sign: str) -> InvalidInput:
    return InvalidInput(f"{name!r} {sign}: probably a failed download or export. Fetch it again.")


def unreadable(name: str, kind: str, error: BaseException) -> InvalidInput:
    cause = (str(error).splitlines() or [type(error).__name__])[0][:200]
    return failed_download(name, f"is cut short or damaged, as {kind} ({cause})")
