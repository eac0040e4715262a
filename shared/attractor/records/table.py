import csv
import io
from typing import Any

from pydantic import Field

from attractor.records.base import Label, Record

Cell = Label | None


class Table(Record):
    title: str = ""
    columns: list[str]
    rows: list[list[Cell]]
    omitted: int = Field(0, description="Further rows, which only the table's own download has.")

    def head(self, count: int) -> "Table":
        omitted = self.omitted + max(0, len(self.rows) - count)
        return self.model_copy(update={"rows": self.rows[:count], "omitted": omitted})

    def column(self, name: str) -> list[Cell]:
        index = self.columns.index(name)
        return [row[index] for row in self.rows]

    def records(self) -> list[dict[str, Cell]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def to_frame(self) -> Any:
        """A pandas data frame. For polars, pass it `records()`."""
        import pandas

        return pandas.DataFrame(self.rows, columns=self.columns)

    def _repr_html_(self) -> str:
        from attractor.display.notebook import table_html

        return table_html(self)

    def to_csv(self) -> str:
        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(map(_inert, self.columns))
        writer.writerows(map(_inert, row) for row in self.rows)
        return text.getvalue()


def _inert(cell: Cell) -> Cell:
    """A spreadsheet would run text that starts like a formula; a leading apostrophe keeps it text."""
    formula = isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if formula else cell
