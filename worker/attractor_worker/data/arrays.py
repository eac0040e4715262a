"""A data set's content, and its stored form."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy.typing as npt
import safetensors.numpy
import safetensors.torch

from attractor.records.base import FORMAT

Array = npt.NDArray[Any]


@dataclass(frozen=True)
class Arrays:
    """Rows as they were read: not scaled, NaN for a gap, a category as its index, a label as its index.

    x: (rows, features). y: (rows,) int64.
    """

    x: Array
    y: Array | None = None
    test_x: Array | None = None
    test_y: Array | None = None

    def save(self, path: Path) -> None:
        present = {name: array for name, array in vars(self).items() if array is not None}
        safetensors.numpy.save_file(present, path, metadata={"format": str(FORMAT)})

    @classmethod
    def load(cls, path: Path) -> "Arrays":
        """Maps the file, so that a job that selects ten rows reads ten."""
        return cls(**{name: tensor.numpy() for name, tensor in safetensors.torch.load_file(path).items()})
