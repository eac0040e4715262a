"""The column that says how much each row counts."""

import numpy as np
import polars as pl

from attractor.display.words import counted
from attractor.errors import InvalidInput
from attractor.specs.classifiers import MOST_WEIGHT
from attractor_worker.data.arrays import Array
from attractor_worker.data.readers.base import Block, Reader


def weights_of(block: Block | None) -> Array | None:
    if block is None or block.weights is None:
        return None
    return block.weights.cast(pl.Float64).to_numpy(writable=True)


def keep_weighty(block: Block, reader: Reader) -> None:
    """Checks the weights, and leaves out the rows that count for nothing."""
    if block.weights is None or (weights := weights_of(block)) is None:
        return
    name = repr(block.weights.name)
    if len(unsound := np.flatnonzero(~((weights >= 0) & (weights <= MOST_WEIGHT)))):
        raise InvalidInput(
            f"The weight in the column {name} of {block.name!r} is empty, negative or over {MOST_WEIGHT:g} "
            f"in {counted(len(unsound), 'row')}, first in {block.place(int(unsound[0]))}. Correct those "
            "cells.",
            field="weights",
        )
    if not weights.any():
        raise InvalidInput(f"Every weight in the column {name} of {block.name!r} is zero.", field="weights")
    if not weights.all():
        reader.note(f"Left out {counted(int((weights == 0).sum()), 'row')} of {block.name!r} with weight 0.")
        block.keep(np.flatnonzero(weights))
    if not reader.like:
        reader.note(f"Classifiers learn each row with its weight in the column {name}. Other models do not.")
