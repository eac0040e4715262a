"""Which kind of visible unit each column of a data set gets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from attractor.errors import InvalidInput
from attractor.records.dataset import DatasetRecord
from attractor.specs.data import Data
from attractor_models.encoders.rbm.units import BIT, REAL
from attractor_models.preprocessing.coder import Coder
from attractor_models.run import Array

_MOST_CODES = 256  # distinct numbers in a column that is taken for categories


class _Input(NamedTuple):
    """Its kind, and its entry in each of a coder's vectors."""

    kind: int
    source: int
    category: int
    fill: float
    low: float = 0.0
    span: float = 1.0
    offset: float = 0.0
    factor: float = 1.0


def is_table(record: DatasetRecord, data: Data) -> bool:
    """Whether the columns may differ in kind. Pictures and rows that are to be binary do not."""
    if any(column.categories for column in record.columns or ()):
        return True
    return not (record.has_pixels or record.scale or data.binarize)


def table_coder(
    record: DatasetRecord, x: Array, data: Data, *, all_categorical: bool
) -> tuple[Coder, Tensor]:
    """The coder for a table's rows, and the kind of each of its inputs, as `units_of` takes them.

    Every category of the set has an input, so one that the training rows lack is unlikely but possible.
    """
    if all_categorical and record.shape:
        raise InvalidInput(
            "Pictures take `binary` or `gaussian` units. If these rows are not pictures, add them with "
            "`shape` set to `none`.",
            field="model.visible",
        )
    if all_categorical:  # The codes are not grey levels.
        record, data = record.model_copy(update={"scale": None}), Data()
    plain, inputs = Coder.fit(record, x, data, "real"), []
    for at, values in enumerate(x.T):
        column = record.columns[at] if record.columns else None
        if column and column.categories:
            inputs += _categories(at, values, range(len(column.categories)))
        elif all_categorical:
            inputs += _categories(at, values, _codes(values, column.name if column else str(at)))
        else:
            own = np.searchsorted(plain.source, at)
            fill, low, span, offset, factor = (getattr(plain, name)[own] for name in _Input._fields[3:])
            if data.binarize or _has_two_values(values):
                inputs.append(_Input(BIT, at, -1, fill, low, span, low, span))
            else:
                inputs.append(_Input(REAL, at, -1, fill, low, span, offset, factor))
    kinds, *vectors = map(np.array, zip(*inputs, strict=True))
    return Coder(record, "real", plain.binarize, *vectors), torch.from_numpy(kinds)


def _categories(at: int, values: Array, codes: Sequence[int]) -> list[_Input]:
    """A gap is filled with the categories' frequencies."""
    found, counts = np.unique(values[values == values], return_counts=True)
    shares = dict(zip(found.tolist(), counts / max(int(counts.sum()), 1), strict=True))
    return [_Input(at, at, code, shares.get(code, 0.0)) for code in codes]


def _has_two_values(values: Array) -> bool:
    """A constant column counts too: a binary unit suits it, whereas a density would have no width."""
    known = values[values == values]
    return not len(known) or bool(((known == known.min()) | (known == known.max())).all())


def _codes(values: Array, name: str) -> list[int]:
    found = np.unique(values[values == values]).astype(np.float64)
    if len(found) > _MOST_CODES or ((found < 0) | (found > 2**31) | (found != found.round())).any():
        raise InvalidInput(
            f"`categorical` takes text, or up to {_MOST_CODES} different whole numbers from 0. The column "
            f"{name!r} has {len(found):,} values from {found[0]:g} to {found[-1]:g}. Leave this out, and "
            "columns of numbers get Gaussian units.",
            field="model.visible",
        )
    return [int(code) for code in found] or [0]
