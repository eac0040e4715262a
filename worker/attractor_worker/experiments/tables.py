"""Builds tables of a user's rows and answers. Their cells are too many to validate one by one."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import PrivateAttr

from attractor.records.dataset import DatasetRecord
from attractor.records.table import FIRST_ROWS, Cell, Table
from attractor_worker.data.arrays import Array
from attractor_worker.data.lazy_cells import LazyCells
from attractor_worker.data.origins import Origins
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.output import Output

_BATCH_CELLS = 2**16


class LongTable(Table):
    """`rows` has only the first batch. The others are made from the columns as they are stored."""

    _cells: list[Sequence[Cell]] = PrivateAttr()

    def batches(self) -> Iterator[Sequence[Sequence[Cell]]]:
        step = len(self.rows)
        for start in range(0, step + self.omitted, step):
            yield list(zip(*(cells[start : start + step] for cells in self._cells), strict=True))


def by_columns(title: str, columns: Mapping[str, Sequence[Cell]]) -> Table:
    step, count = max(2 * FIRST_ROWS, _BATCH_CELLS // len(columns)), max(map(len, columns.values()))
    rows = list(map(list, zip(*(cells[:step] for cells in columns.values()), strict=True)))
    if count <= step:
        return Table.model_construct(title=title, columns=list(columns), rows=rows)
    table = LongTable.model_construct(title=title, columns=list(columns), rows=rows, omitted=count - step)
    table._cells = list(columns.values())
    return table


def traced(title: str, columns: Mapping[str, Sequence[Cell]], origins: Origins) -> Table:
    """A table that also has the columns that locate each row in the user's file."""
    return by_columns(title, {**columns, **origins.columns(columns)})


def add_test_rows(output: Output, selection: Selection, **answers: Array) -> None:
    """Each test row's answers, where the rows came from a file. The arrays have them in any case."""
    assert selection.test
    if (origins := selection.origins(selection.test)).is_known:
        columns = {name: LazyCells(each) for name, each in {"row": selection.test.index, **answers}.items()}
        output.tables["test_rows"] = traced("Each test row", columns, origins)


def rows_table(title: str, x: Array, record: DatasetRecord) -> Table:
    """Rows as stored, with their column names and categories."""
    columns: dict[str, Sequence[Cell]] = {}
    for at, values in enumerate(x.T):
        name = record.columns[at].name if record.columns else str(at)
        if categories := record.columns and record.columns[at].categories:
            columns[name] = LazyCells.chosen(categories, values)
        else:
            columns[name] = LazyCells(values, _with_gaps)
    return by_columns(title, columns)


def _with_gaps(values: Array) -> list[Cell]:
    return [value if value == value else None for value in values.tolist()]
