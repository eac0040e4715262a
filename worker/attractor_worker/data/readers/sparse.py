"""SciPy's sparse matrices, which become ordinary rows."""

from typing import Any

import numpy as np
import scipy.sparse

from attractor.errors import InvalidInput
from attractor.plan.imports import check_size
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.base import File, Variable, unreadable


def variable(file: File) -> Variable:
    """What `scipy.sparse.save_npz` wrote."""
    try:
        with file.path.open("rb") as stream:
            return Variable(file.name, dense(scipy.sparse.load_npz(stream), file.name))
    except InvalidInput:
        raise
    except Exception as error:  # SciPy has no one type of error for parts that disagree.
        raise unreadable(file.name, "a sparse matrix", error) from None


def dense(matrix: Any, name: str) -> Array:
    """Whole numbers from 0 to 255, such as counts of words, take a byte each."""
    values = matrix.data
    is_bytes = values.dtype.kind in "iuf" and np.array_equal(
        values, values.astype(float).clip(0, 255).round()
    )
    if hasattr(matrix, "check_format"):
        matrix.check_format()  # An index out of range would be written past the end of the array.
    itemsize = 1 if is_bytes else values.itemsize
    check_size(matrix.shape[0], int(np.prod(matrix.shape[1:], dtype=object)), itemsize, name)
    matrix = matrix.tocoo()
    matrix.sum_duplicates()
    fits = is_bytes and matrix.data.max(initial=0) <= 255
    return np.asarray((matrix.astype(np.uint8) if fits else matrix).toarray())
