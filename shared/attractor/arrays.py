"""Tensors, data frames and lists of rows as NumPy arrays, for the SDK and the library alike."""

from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any

from attractor.errors import InvalidInput

if TYPE_CHECKING:
    import numpy.typing as npt

_KINDS = "Give a path, an array, a tensor or a data frame."


def as_array(source: Any, field: str = "file") -> "npt.NDArray[Any]":
    """A table becomes an array of records, which keeps its column names."""
    import numpy as np

    if hasattr(source, "to_dense"):  # A tensor. NumPy has no bfloat16.
        source = source.detach().cpu().to_dense()
        return np.asarray(
            source.float() if source.is_floating_point() and source.element_size() < 4 else source
        )
    if hasattr(source, "toarray"):
        return np.asarray(source.toarray())
    if hasattr(source, "columns") and hasattr(source, "to_numpy"):
        if len(set(map(str, source.columns))) < len(source.columns):
            raise InvalidInput("The data frame has two columns of one name. Rename one.", field=field)
        columns, index = {str(name): source[name].to_numpy() for name in source.columns}, _index_of(source)
        return _records(columns | index, field, titled=index)
    if field == "file" and hasattr(source, "to_dict") and all(isinstance(key, str) for key in source.index):
        source = [source.to_dict()]  # One row of a pandas data frame.
    if isinstance(source, list | tuple) and source and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        return _records({str(name): [row.get(name) for row in source] for name in names}, field)
    if isinstance(source, Mapping):
        return _records({str(name): np.atleast_1d(values) for name, values in source.items()}, field)
    if np.ma.isMaskedArray(source):
        return np.asarray(np.ma.filled(source.astype(float), np.nan))
    try:
        array = np.asarray(source)
    except ValueError:
        raise InvalidInput(
            "The rows have different lengths. Give each the same number of values.", field=field
        ) from None
    if array.dtype.kind == "O" and not array.ndim:
        raise InvalidInput(f"A {type(source).__name__} cannot be read as rows. {_KINDS}", field=field)
    return _plain(array)


def _index_of(frame: Any) -> dict[str, Any]:
    """The levels of a pandas index that may name rows or subjects: those with a name, text or repeats."""
    index = getattr(frame, "index", None)
    if not hasattr(index, "nlevels") or not any(isinstance(name, str) for name in frame.columns):
        return {}
    levels = map(frame.index.get_level_values, range(frame.index.nlevels))
    return {
        name: level.to_numpy()
        for at, level in enumerate(levels)
        if (level.name or level.dtype.kind == "O" or not level.is_unique)
        and (name := str(level.name or ("index" if at == 0 else f"level_{at}"))) not in frame.columns
    }


def _plain(array: "npt.NDArray[Any]") -> "npt.NDArray[Any]":
    """Python objects as numbers or as text, since they could travel only as a pickle."""
    import numpy as np

    if array.dtype.kind not in "OMmT":
        return array
    cells = [None if _is_gap(cell) else cell for cell in array.ravel()]
    if all(cell is None or _is_number(cell) for cell in cells):
        return np.array(cells, np.float64).reshape(array.shape)
    return np.array(["" if cell is None else str(cell) for cell in cells]).reshape(array.shape)


def _is_number(cell: Any) -> bool:
    import numpy as np

    return isinstance(cell, int | float | np.number) and not isinstance(cell, bool | np.timedelta64)


def _is_gap(cell: Any) -> bool:
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT"))


def _records(columns: dict[str, Any], field: str, titled: Container[str] = ()) -> "npt.NDArray[Any]":
    """A field of NumPy's records can have a title beside its name, which here marks a level of the index."""
    import numpy as np

    arrays = {name or " ": _plain(np.asarray(values)) for name, values in columns.items()}
    if len({array.shape for array in arrays.values()}) != 1 or next(iter(arrays.values())).ndim != 1:
        raise InvalidInput("A table needs columns of one length, with one value in each cell.", field=field)
    fields = [((f"index\t{name}", name) if name in titled else name, a.dtype) for name, a in arrays.items()]
    return np.rec.fromarrays(list(arrays.values()), dtype=np.dtype(fields))


def as_list(rows: Any) -> list[Any]:
    """One row number or name, or any collection of them, as plain Python values."""
    listed = (
        [rows]
        if isinstance(rows, str) or getattr(rows, "ndim", 1) == 0 or not hasattr(rows, "__iter__")
        else rows
    )
    plain = [each.item() if hasattr(each, "item") else each for each in listed]
    if strange := [each for each in plain if type(each) not in (int, str)]:
        raise InvalidInput(
            f"{strange[0]!r} is neither a row number nor an id. Give whole numbers or text.", field="forget"
        )
    return plain
