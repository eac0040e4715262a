"""A user's rows and answers as tables. Their cells are sound, and too many to validate."""

from collections.abc import Mapping, Sequence

from attractor.records.dataset import DatasetRecord
from attractor.records.table import Cell, Table
from attractor_worker.data.arrays import Array
from attractor_worker.data.origins import Origins
from attractor_worker.data.selection import Selection
from attractor_worker.experiments.output import Output


def by_columns(title: str, columns: Mapping[str, Sequence[Cell]]) -> Table:
    rows = list(map(list, zip(*columns.values(), strict=True)))
    return Table.model_construct(title=title, columns=list(columns), rows=rows)


def traced(title: str, columns: Mapping[str, Sequence[Cell]], origins: Origins) -> Table:
    """With the columns that find each row in the user's file."""
    return by_columns(title, {**columns, **origins.columns(columns)})


def add_test_rows(output: Output, selection: Selection, **answers: Array) -> None:
    """Each test row's answers, where the rows came from a file. The arrays have them in any case."""
    assert selection.test
    if (origins := selection.origins(selection.test)).is_known:
        columns = {name: each.tolist() for name, each in {"row": selection.test.index, **answers}.items()}
        output.tables["test_rows"] = traced("Each test row", columns, origins)


def rows_table(title: str, x: Array, record: DatasetRecord) -> Table:
    """Rows as stored, with their column names and categories."""
    columns: dict[str, Sequence[Cell]] = {}
    for at, values in enumerate(x.T.tolist()):
        name = record.columns[at].name if record.columns else str(at)
        if categories := record.columns and record.columns[at].categories:
            columns[name] = [categories[int(code)] if code >= 0 else None for code in values]
        else:
            columns[name] = [value if value == value else None for value in values]
    return by_columns(title, columns)
