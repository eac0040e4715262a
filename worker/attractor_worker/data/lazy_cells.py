"""A table's column that stays an array until a part of it is read."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from attractor.records.table import Cell
from attractor_worker.data.arrays import Array

_BATCH = 2**14


class LazyCells(Sequence[Cell]):
    """Millions of Python objects would fill the memory, and the collection of their garbage would hold the
    GIL for longer than a lease. `convert` gives the cells of a slice of the array.
    """

    def __init__(self, array: Array, convert: Callable[[Array], Sequence[Cell]] = np.ndarray.tolist):
        self._array, self._convert = array, convert

    @classmethod
    def chosen(cls, choices: Sequence[Cell], positions: Array) -> "LazyCells":
        """A position that is negative, or NaN, gives an empty cell."""
        return cls(positions, lambda part: [choices[int(at)] if at >= 0 else None for at in part.tolist()])

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, at: int | slice) -> Any:
        return (
            self._convert(self._array[at]) if isinstance(at, slice) else self._convert(self._array[[at]])[0]
        )

    def __iter__(self) -> Iterator[Cell]:
        for start in range(0, len(self), _BATCH):
            yield from self[start : start + _BATCH]
