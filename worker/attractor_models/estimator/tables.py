"""Tables and sequences, for a model that gives each kind of column its own kind of unit."""

from typing import Any

import numpy as np

from attractor.arrays import as_array
from attractor.records.dataset import Column, DatasetRecord
from attractor_models.calls import Refused
from attractor_models.preprocessing import layout
from attractor_models.preprocessing.columns import GAPS, NUMBER_GAPS
from attractor_models.preprocessing.examples import Examples, Log
from attractor_models.preprocessing.new_rows import from_table, spellings
from attractor_models.preprocessing.sequences import are_sequences, as_sequences
from attractor_models.run import Array

Values = dict[int, dict[float, Any]]


def training_table(X: Any, *, all_categorical: bool) -> tuple[Examples, DatasetRecord] | None:
    """The rows and their layout. None for numbers in no data frame, or that are all bits or shares."""
    is_frame = hasattr(X, "columns")
    if not (is_frame or all_categorical or isinstance(X, list | tuple) or np.asarray(X).dtype.kind in "OUST"):
        return None
    table = as_array(X, field="X")
    if not (is_frame or all_categorical or table.dtype.kind in "US") or not table.size:
        return None
    is_aligned = table.ndim == 1 and table.dtype.kind in "US"
    table = _letters(table) if is_aligned else table
    if table.dtype.names and is_frame:
        cells = {str(name): table[str(name) or " "] for name in X.columns}
        marked = {str(name) for name in X.columns if str(X[name].dtype).lower().startswith("categor")}
    elif table.ndim == 2:
        cells, marked = {str(at): values for at, values in enumerate(table.T)}, set()
    else:
        raise Refused("Give rows of values, a data frame, or a list of aligned sequences.", field="X")

    alphabet = _categories(table.ravel()) if is_aligned else None
    columns = [
        Column(name=f"site {at + 1}", categories=alphabet)
        if alphabet
        else Column(name=name, categories=_categories(values) if name in marked or _is_text(values) else None)
        for at, (name, values) in enumerate(cells.items())
    ]
    record = DatasetRecord(
        id="unknown",
        name="training rows",
        rows=len(table),
        features=len(columns),
        columns=columns,
        header=is_frame and list(cells) != [str(at) for at in range(len(cells))],
        source="fasta" if is_aligned else None,
        dtype="float64",
    )
    rows = from_table(table, record, Log())
    rows.x = rows.x.astype(np.float64)
    low, high = layout.value_range(rows.x)
    if not -layout.LARGEST <= low <= high <= layout.LARGEST:
        raise Refused(f"X holds infinity, or a value beyond ±{layout.LARGEST:g}.")
    has_categories = all_categorical or any(column.categories for column in columns)
    if not has_categories and ((low >= 0 and high <= 1) or layout.is_two_valued(rows.x, low, high)):
        return None
    return rows, record


def by_sites(X: Any, record: DatasetRecord) -> Any:
    """New rows, with each sequence that is one string parted into its letters."""
    if not are_sequences(record) or hasattr(X, "columns"):
        return X
    table = np.atleast_1d(as_array(X, field="X"))
    if table.ndim != 1 or table.dtype.kind not in "US" or not table.size:
        return X
    letters = _letters(table)
    if letters.shape[1] != record.features:
        raise Refused(
            f"These sequences have {letters.shape[1]:,} sites, and the model's have {record.features:,}. "
            "Give sequences that are aligned with the training sequences."
        )
    return letters


def discrete_values(X: Any, x: Array, columns: Array) -> Values:
    """For each of these columns, the user's own value for each number that it has in `x`."""
    found = {}
    for at in np.unique(columns).tolist():
        numbers, first = np.unique(x[:, at], return_index=True)
        cells = (
            np.asarray(X[X.columns[at]], object)[first]
            if hasattr(X, "columns")
            else [X[row][at] for row in first]
        )
        found[at] = {number: cell for number, cell in zip(numbers, cells, strict=True) if number == number}
    return found


def as_given(x: Array, record: DatasetRecord, values: Values | None) -> Array:
    """Rows as the user gave them: with categories in place of their positions, and a sequence as one string.

    The `values` of the training rows also keep their types, so that True does not come back as 1.0.
    """
    if not record.columns:
        return x
    if are_sequences(record):
        return np.array(as_sequences(x, record))
    columns = []
    for at, (numbers, column) in enumerate(zip(x.T.tolist(), record.columns, strict=True)):
        own = dict(enumerate(column.categories or ())) | (values or {}).get(at, {})
        if column.categories:
            columns.append(np.array([own.get(number) for number in numbers], object))
        else:
            columns.append(np.array([own.get(number, number) for number in numbers]))
    return np.column_stack(columns)


def _letters(sequences: Array) -> Array:
    texts = [text.strip().upper().replace(".", "-") for text in sequences.astype(str).tolist()]
    if odd := next((at for at, text in enumerate(texts) if len(text) != len(texts[0])), None):
        raise Refused(
            f"The sequences are not aligned: the first has {len(texts[0]):,} letters, and the one at {odd:,} "
            f"has {len(texts[odd]):,}. Align them first. For one column of words, give X the shape (n, 1)."
        )
    return np.array([list(text) for text in texts])


def _is_text(values: Array) -> bool:
    """Rows of mixed types arrive as text, so a column is text only if it cannot be read as numbers."""
    if values.dtype.kind not in "US":
        return False
    texts = [text for text in np.unique(values).astype(str) if text.strip().lower() not in {"", *NUMBER_GAPS}]
    try:
        np.array(texts, np.float64)
    except ValueError:
        return True
    return False


def _categories(values: Array) -> list[str] | None:
    texts = set(spellings(np.unique(values)))
    return sorted(text for text in texts if text.lower() not in {"", *GAPS}) or None
