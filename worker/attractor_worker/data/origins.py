"""Where each row stands in the user's file, so that a row in a result can be found there."""

import zlib
from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np
import torch

from attractor.records.dataset import DatasetRecord, Places
from attractor.records.table import Cell
from attractor_models.run import State
from attractor_worker.data.arrays import Array, Arrays, unpack_names
from attractor_worker.data.lazy_cells import LazyCells

Columns = dict[str, Sequence[Cell]]

_SAVED = ("row_lines", "row_positions", "row_ids", "row_names")


class Origins(NamedTuple):
    """What is known of some rows.

    lines: of a text file or a sheet, from 1. positions: in an array or a frame from which rows were left out.
    ids: from the column `identifier`, as whole numbers or as `pack_names` has them. files: of pictures.
    """

    lines: Array | None = None
    positions: Array | None = None
    ids: Array | None = None
    files: Array | None = None
    identifier: str | None = None

    @classmethod
    def of(cls, record: DatasetRecord, arrays: Arrays, *, test: bool = False) -> "Origins":
        """The origins of all of a set's training rows, or of all its test rows."""
        places = record.test_places if test else record.places
        numbers = _unpacked(places, record.test_rows if test else record.rows) if places else None
        ids, files = (arrays.test_ids, arrays.test_names) if test else (arrays.ids, arrays.names)
        if places and places.unit == "line":
            return cls(numbers, None, ids, files, record.identifier)
        return cls(None, numbers, ids, files, record.identifier)

    @classmethod
    def restore(cls, state: State) -> "Origins":
        kept = (state.get(name) for name in _SAVED)
        lines, positions, ids, files = (None if each is None else each.cpu().numpy() for each in kept)
        return cls(lines, positions, ids, files)

    @property
    def is_known(self) -> bool:
        return any(part is not None for part in self[:4])

    def state(self) -> State:
        """The tensors that a memory saves, so that it can name its matches after the data set is deleted."""
        return {
            name: torch.tensor(part) for name, part in zip(_SAVED, self[:4], strict=True) if part is not None
        }

    def take(self, index: Array) -> "Origins":
        lines, positions, ids, files = (None if part is None else part[index] for part in self[:4])
        return Origins(lines, positions, ids, files, self.identifier)

    def columns(self, taken: Container[str] = (), prefix: str = "") -> Columns:
        """Columns to add to a table that already has `taken`.

        The ids keep their column's name if it is free.
        """
        columns: Columns = {}
        if self.files is not None:
            columns["file"] = LazyCells(self.files, unpack_names)
        if self.ids is not None:
            name = self.identifier or "0"
            is_free = not (prefix or name in taken or name in ("0", "line", "position", "file"))
            columns[name if is_free else "id"] = LazyCells(self.ids, _id_texts)
        for name, numbers in ("line", self.lines), ("position", self.positions):
            if numbers is not None:
                columns[name] = LazyCells(numbers)
        return {prefix + name: cells for name, cells in columns.items()}

    def packed(self, file: str) -> Places | None:
        """Rows mostly follow each other, so only the jumps are kept."""
        numbers = self.positions if self.lines is None else self.lines
        if numbers is None:
            return None
        steps = np.diff(numbers, prepend=-1)
        rows = np.flatnonzero(steps != 1)
        jumps = zlib.compress(np.stack([np.diff(rows, prepend=0), steps[rows]]).astype("<u4").tobytes())
        return Places(file=file, unit="position" if self.lines is None else "line", jumps=jumps)


def _id_texts(ids: Array) -> list[str]:
    return list(map(str, ids.tolist())) if ids.ndim == 1 else unpack_names(ids)


def _unpacked(places: Places, rows: int) -> Array:
    gaps, jumps = np.frombuffer(zlib.decompress(places.jumps), "<u4").reshape(2, -1)
    steps = np.ones(rows, np.int64)
    steps[gaps.cumsum()] = jumps
    return np.asarray(steps.cumsum() - 1)
