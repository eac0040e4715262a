"""Some rows of a data set."""

from dataclasses import dataclass

import numpy as np

from attractor_worker.data.arrays import Array


@dataclass(frozen=True)
class Rows:
    """x: as stored, and never to be written to. y: indexes the selection's classes. index: in the set.

    groups: rows with one number belong together, as those of one subject do. times: higher for later rows.
    """

    x: Array
    y: Array | None
    index: Array
    groups: Array | None = None
    times: Array | None = None
    weights: Array | None = None

    def __len__(self) -> int:
        return len(self.x)

    def take(self, which: Array) -> "Rows":
        run = len(which) > 0 and bool((np.diff(which) == 1).all())
        rows = slice(which[0], which[-1] + 1) if run else which  # A slice copies nothing.
        return Rows(**{name: part[rows] if part is not None else None for name, part in vars(self).items()})  # type: ignore[arg-type]
