import csv
import io
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from pydantic import Field

from attractor.display import notebook
from attractor.records.base import Label, Record

Cell = Label | None
FIRST_ROWS = 100  # How many rows of a table a job's record holds, and a page shows.


class Table(Record):
    title: str = ""
    columns: list[str]
    rows: list[list[Cell]]
    omitted: int = Field(0, description="Further rows, which only the table's own download has.")

    def head(self, count: int) -> "Table":
        omitted = self.omitted + max(0, len(self.rows) - count)
        return self.model_copy(update={"rows": self.rows[:count], "omitted": omitted})

    def batches(self) -> Iterator[Sequence[Sequence[Cell]]]:
        """The rows to store, in parts."""
        yield self.rows

    def without_empty_columns(self) -> "Table":
        used = [i for i in range(len(self.columns)) if any(row[i] is not None for row in self.rows)]
        columns, rows = [self.columns[i] for i in used], [[row[i] for i in used] for row in self.rows]
        return self.model_copy(update={"columns": columns, "rows": rows}) if used else self

    def column(self, name: str) -> list[Cell]:
        index = self.columns.index(name)
        return [row[index] for row in self.rows]

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def to_frame(self) -> Any:
        """A pandas data frame. For polars, pass it `records()`."""
        import pandas

        return pandas.DataFrame(self.rows, columns=self.columns)

    def to_csv(self) -> str:
        return csv_lines([self.columns, *self.rows])

    def _repr_html_(self) -> str:
        return notebook.html(tables={"table": self.head(FIRST_ROWS)})


def csv_lines(rows: Sequence[Sequence[Cell]]) -> str:
    # Each distinct text is looked at once, which spares most tables a call for every cell.
    texts = set(filter(str.__instancecheck__, chain.from_iterable(rows)))
    text = io.StringIO()
    is_inert = all(_inert(each) is each for each in texts)
    csv.writer(text).writerows(rows if is_inert else (map(_inert, row) for row in rows))
    return text.getvalue()


def _inert(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula; a leading apostrophe keeps it text."""
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula and cell != "-" else cell  # A lone dash, as in a sequence, is no formula.
