"""Where a replay of a saved sequence starts, how long it runs, and the form of its answer."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from torch import Tensor

from attractor.errors import InvalidInput
from attractor_models.preprocessing.conform import Conversion
from attractor_models.run import Array, Cues, Run
from attractor_models.trained import Trained
from attractor_models.versions import stored_patterns


def cue_at(trained: Trained, element: int) -> Cues:
    """Elements count from 0, in the order of the sequence."""
    patterns = stored_patterns(trained)
    if not 0 <= element < len(patterns):
        raise InvalidInput(f"The sequence has the elements 0 to {len(patterns) - 1:,}.", field="start")
    return Cues(patterns[element : element + 1])


def steps_left(trained: Trained, cues: Cues, run: Run) -> int:
    """To the end, from the earliest of the elements that are nearest to the cues. It is at least 1."""
    assert trained.search
    return max(1, trained.rows - 1 - int(trained.search.nearest(cues, run).min()))


def as_given(frames: Tensor, decode: Callable[[Tensor], Array], conversion: Conversion | None) -> Array:
    """(C, length, N) coded frames, each in the form that its cue came in."""
    rows = decode(frames.flatten(0, 1))
    if conversion:
        inverted = np.broadcast_to(conversion.inverted, len(frames)).repeat(frames.shape[1])
        rows = replace(conversion, inverted=inverted).undo(rows)
    return rows.reshape(*frames.shape[:2], -1)
